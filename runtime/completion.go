package runtime

import (
	"strings"

	"github.com/charmgo-hpc/charmgo/internal/base/deque"
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/onesided"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

const (
	maxIDText = 64
	// completionBytes is what a queued completion counts against +queue-limit.
	completionBytes = 128
)

// ID names a completion. It means what the program wants; either field may be
// left zero.
type ID struct {
	Number uint64
	Text   string // any bytes, at most 64
}

// Completion reports a put or a get that was given [LocalID] or [RemoteID].
// Completions may come in any order.
type Completion struct {
	ID     ID
	Remote bool  // the access was to a region of this PE, and the ID is its RemoteID
	Peer   int   // the PE at the other end
	Err    error // of a local one; an access that fails has no remote completion
}

// Option asks to be told of a put or a get. One access takes at most one of
// [RemoteID] and [Handler.Long]. A small put travels with it as one transfer.
type Option struct {
	kind optionKind
	id   ID

	label    uint16
	sender   uint64
	priority int64
	args     []byte
}

type optionKind uint8

const (
	optionLocal optionKind = iota + 1
	optionRemote
	optionLong
)

// LocalID has the access deliver a [Completion] to the PE that began it, once it
// has completed and its slice may be used again.
func LocalID(id ID) Option { return Option{kind: optionLocal, id: id} }

// RemoteID has the access deliver a [Completion] to the region's PE, never before
// the data of a put has landed or that of a get has been read.
func RemoteID(id ID) Option { return Option{kind: optionRemote, id: id} }

// remoteID starts a kindCompletion. The text follows.
type remoteID struct {
	from   int64
	number uint64
}

// apply gives a its note, and returns its local completion, or nil. That is valid
// until the next access.
func (pe *PE) apply(a *onesided.Access, opts []Option) (local *Completion) {
	for i := range opts {
		switch o := &opts[i]; {
		case o.kind == 0:
			pe.s.Abortf("a %v was given a zero Option", a.Kind)
		case len(o.id.Text) > maxIDText:
			pe.s.Abortf("the text of an ID has %d bytes, and the limit is %d", len(o.id.Text), maxIDText)
		case o.kind == optionLocal && local != nil:
			pe.s.Abortf("a %v takes only one LocalID", a.Kind)
		case o.kind == optionLocal:
			local = &pe.completions.next
			// Cloned so that the options, and a long message's arguments, stay on the stack.
			*local = Completion{ID: ID{o.id.Number, strings.Clone(o.id.Text)}, Peer: int(a.To.PE)}
		case a.Note.Head != 0:
			pe.s.Abortf("a %v takes only one of RemoteID and Handler.Long", a.Kind)
		case o.kind == optionRemote:
			pe.scratch = append(append(pe.scratch[:0], raw.BytesOf(&remoteID{int64(pe.ID()), o.id.Number})...), o.id.Text...)
			a.Note = onesided.Note{Head: sched.Head(kindCompletion, 0), Payload: pe.scratch}
		case a.Kind != onesided.Put:
			pe.s.Abortf("Handler.Long does not apply to a %v", a.Kind)
		default:
			b := append(pe.scratch[:0], raw.BytesOf(&landing{a.To.ID, int64(a.Offset), int64(len(a.Data))})...)
			pe.scratch = append(append(b, raw.BytesOf(&o.sender)...), o.args...)
			a.Note = onesided.Note{Head: sched.Head(kindLong, o.label), Priority: o.priority, Payload: pe.scratch}
		}
	}
	return local
}

type completions struct {
	queue    deque.Deque[Completion]
	callback func(Completion)
	due      bool // the PE has a task to run the callback
	next     Completion
}

func (pe *PE) onCompletion(_ uint16, body []byte) {
	h, text := raw.Open[remoteID](body)
	pe.deliver(Completion{ID: ID{h.number, string(text)}, Remote: true, Peer: int(h.from)})
	pe.progress()
}

func (pe *PE) deliver(c Completion) {
	q := &pe.completions.queue
	q.PushBack(c)
	if pe.overLimit(int64(q.Len()) * completionBytes) {
		pe.s.Abortf("%d completions have not been probed, which is over +queue-limit", q.Len())
	}
	pe.scheduleCallback()
}

// Probe returns the oldest completion that this PE has not been told of, if there
// is one. In the body it first yields if need be, so that a loop around it makes
// progress. To sleep until one comes, call it in the condition of [PE.Until].
func (pe *PE) Probe() (Completion, bool) {
	q := &pe.completions.queue
	if q.Len() == 0 && pe.canWait() {
		pe.Yield()
	}
	if q.Len() == 0 {
		return Completion{}, false
	}
	return q.PopFront(), true
}

// OnCompletion has this PE's completions go to callback, which runs like a
// handler. After nil, they wait for [PE.Probe] again.
func (pe *PE) OnCompletion(callback func(Completion)) {
	pe.completions.callback = callback
	pe.scheduleCallback()
}

func (pe *PE) scheduleCallback() {
	if c := &pe.completions; c.callback != nil && !c.due && c.queue.Len() > 0 {
		c.due = true
		pe.s.Defer((*callbackTask)(pe))
	}
}

// callbackTask is a PE as the task that passes on its oldest completion.
type callbackTask PE

func (t *callbackTask) Run() {
	pe, c := (*PE)(t), &t.completions
	c.due = false
	if c.callback != nil && c.queue.Len() > 0 {
		pe.enter(kindCompletion, 0)
		c.callback(c.queue.PopFront())
		pe.leave()
		pe.scheduleCallback()
		pe.progress()
	}
}
