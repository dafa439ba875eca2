// Package message sends and receives the runtime's own messages, on top of the
// scheduler's records. The core and every service use it.
package message

import (
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// Kind picks the handler of a message.
type Kind = sched.Kind

// Kinds come in two ranges. The label of an entry kind is the number of an entry, so
// traces and warnings can name the method. The label of a control kind says which
// of its owner's messages it is, so one kind is enough for most owners.
const (
	FirstEntryKind   Kind = sched.FirstObjectKind
	FirstControlKind Kind = FirstEntryKind + 20
	EndKind          Kind = sched.FirstRuntimeKind

	// The last kind of each range wraps a message that must wait for a new group.
	kindAfterGroupsEntry   = FirstControlKind - 1
	kindAfterGroupsControl = EndKind - 1

	// EndEntryKinds and EndControlKinds end the kinds that others may use.
	EndEntryKinds   = kindAfterGroupsEntry
	EndControlKinds = kindAfterGroupsControl
)

// Message is one that has arrived. Its body is aligned to 8 bytes, read-only, and
// valid until the handler returns.
type Message struct {
	Kind     Kind
	Label    uint16
	Priority int64
	Body     []byte
	Token    sched.Token // of one from [Port.Keep]
}

// Handler runs a message, on the PE's goroutine and outside any method.
type Handler func(Message)

// ByLabel returns the handler of a control kind, given one for each label.
func ByLabel(handlers []Handler) Handler {
	return func(m Message) { handlers[m.Label](m) }
}

// EveryPE is the destination of a message that every PE gets, its sender too.
const EveryPE = -1

// Toward returns the priority for a message of the runtime's own on which work of some priority
// waits. It must not starve, so it is either the default or ahead of all others.
func Toward(priority int64) int64 {
	if priority < 0 {
		return sched.Ahead
	}
	return 0
}

// Envelope says where a message goes and what handles it.
type Envelope struct {
	To       int // a PE, or EveryPE
	Kind     Kind
	Label    uint16
	Priority int64
}
