package object

import (
	"bytes"
	"fmt"

	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// A PE that lacks a collection has either not heard of it yet, or forgotten it after its end. It keeps
// no record that would tell which, so it asks the collection's keeper, which answers only in the second
// case. Until one collection has ended there is no need to ask.

// Known returns the collection that m is about, with its first elements made. If news of it
// has not come yet, Known returns nil, and m is handled again when it has. If it has been destroyed,
// Known returns nil too: a message for one of the program's entries then aborts, and any other is dropped.
func (pe *PE) Known(id ident.ID, m message.Message) *Collection {
	c := pe.Collection(id)
	if c == nil {
		pe.requeueWhenKnown(id, m)
	} else if c.unbuilt != nil || c.leader != nil {
		c.Build()
	}
	return c
}

// toCollection returns the handler of a message that starts with the ID of a collection.
func (pe *PE) toCollection(handle func(*Collection, message.Message)) message.Handler {
	return func(m message.Message) {
		c := pe.Known(raw.Load[ident.ID](m.Body), m)
		if c != nil {
			handle(c, m)
		}
	}
}

func (pe *PE) requeueWhenKnown(id ident.ID, m message.Message) {
	if pe.sharing.takingIn {
		pe.keepUntilAnyKnows(id, m, func(kept message.Message) { pe.Undeliverable(id, kept) })
		return
	}
	kept := pe.port.Keep(m)
	pe.WhenSettled(id, func(ended bool) {
		if ended {
			pe.Undeliverable(id, kept)
			pe.s.Retire(kept.Token)
		} else {
			pe.port.Requeue(kept)
		}
	})
}

// WhenKnown calls f when news comes of a collection that the PE does not have yet, and never if that has
// been destroyed.
func (pe *PE) WhenKnown(id ident.ID, f func()) {
	pe.WhenSettled(id, func(ended bool) {
		if !ended {
			f()
		}
	})
}

// WhenSettled calls f, perhaps at once, when the PE learns why it lacks a collection: either news of
// that has come, or it has been destroyed and forgotten.
func (pe *PE) WhenSettled(id ident.ID, f func(ended bool)) {
	all := &pe.collections
	mayHaveEnded := all.someEnded && id>>ident.IDBits == 0 // those above stand for something else
	if mayHaveEnded && pe.keeper(id) == pe.id && pe.isForgotten(id) {
		f(true)
		return
	}
	if mayHaveEnded && len(all.awaited[id]) == 0 {
		// Around the port, here and in onLacked, since the collection may be a group that holds messages up.
		pe.s.Aside(func() { pe.s.SendWords(pe.keeper(id), sched.Head(kindControl, labelLacked), uint64(id), uint64(pe.id)) })
	}
	token := pe.s.NewToken()
	mapx.Put(&all.awaited, id, append(all.awaited[id], func(ended bool) { pe.s.Within(token, func() { f(ended) }) }))
}

// isForgotten reports, on a collection's keeper, whether a PE that lacks it now has forgotten it.
func (pe *PE) isForgotten(id ident.ID) bool {
	if c := pe.Collection(id); c != nil {
		return c.ending != nil && c.ending.everywhere
	}
	return !pe.serialsOf(id.Creator()).Lives(id.Serial())
}

func (pe *PE) onLacked(m message.Message) {
	if id := ident.ID(sched.Word(m.Body, 0)); pe.isForgotten(id) {
		pe.s.SendWords(int(sched.Word(m.Body, 1)), sched.Head(kindControl, labelForgotten), uint64(id))
	}
}

func (pe *PE) onForgotten(m message.Message) {
	if id := ident.ID(sched.Word(m.Body, 0)); pe.Collection(id) == nil { // or else news of it came after the question
		pe.settle(id, true)
	}
}

func (pe *PE) nowKnown(id ident.ID) { pe.settle(id, false) }

func (pe *PE) settle(id ident.ID, ended bool) {
	awaited := pe.collections.awaited[id]
	delete(pe.collections.awaited, id)
	for _, f := range awaited {
		f(ended)
	}
}

// WithCollection calls f with a collection and arg now, or with a copy of arg once it is known. If it
// has been destroyed, the job aborts.
func (pe *PE) WithCollection(id ident.ID, use Use, arg []byte, f func(c *Collection, arg []byte)) {
	if c := pe.Collection(id); c != nil {
		f(c, arg)
		return
	}
	kept := bytes.Clone(arg)
	pe.WhenSettled(id, func(ended bool) {
		if ended {
			pe.refuseLate(id, use)
		}
		f(pe.Collection(id), kept)
	})
}

// Use names what the program wanted of a collection, for the error if that has been destroyed.
type Use struct {
	What  string
	Entry *Entry // may be nil
}

func (u Use) String() string {
	if u.Entry == nil {
		return u.What
	}
	return fmt.Sprintf("%s for %s", u.What, u.Entry.Name())
}

func (pe *PE) refuseLate(id ident.ID, use Use) {
	pe.s.Abortf("%v came after its %v was destroyed", use, id.Class())
}

// Undeliverable takes a message about a collection that has been destroyed. It aborts unless the message
// is one of the runtime's own.
func (pe *PE) Undeliverable(id ident.ID, m message.Message) {
	switch {
	case m.Kind == kindSubmit:
		_, s := pe.openSubmission(m)
		pe.refuseLate(id, s.use(pe))
	case pe.offerAbsent(nil, m):
	case pe.mustArrive(m):
		pe.refuseLate(id, Use{"a message", pe.program.entries[m.Label]})
	}
}

func (pe *PE) mustArrive(m message.Message) bool {
	return m.Kind < message.FirstControlKind && m.Label != noEntry && !pe.builtins[pe.program.entries[m.Label]].Expendable
}

func (s *submission) use(pe *PE) Use {
	switch s.kind {
	case logEnd:
		return Use{What: "a second Destroy"}
	case logClosing:
		return Use{What: "DoneInserting"}
	}
	return Use{"a broadcast", pe.program.entries[s.label]}
}
