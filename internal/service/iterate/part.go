package iterate

import (
	"reflect"

	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/saved"
)

// part is the [object.Part] of an element's loop. One that is within an iteration here holds its
// step as a message, which goes with it.
type part struct{ *Service }

func (p part) Pack(ch *object.Chare, wire []byte) []byte {
	l := p.loops.Take(ch)
	if l == nil {
		return wire
	}
	l.yielded, l.ticket = 0, 0
	return append(wire, raw.BytesOf(l)...)
}

func (p part) Unpack(ch *object.Chare, wire []byte) { *p.loops.Make(ch) = raw.Load[loop](wire) }

func (p part) Save(ch *object.Chare, record *saved.Chare, w *saved.Writer) {
	switch l := p.loops.Of(ch); {
	case l == nil:
	case l.Phase == ended: // with no step or callback, which a rebuilt program need not have
		record.Loop = &saved.Loop{Begun: l.Begun}
	default:
		record.Loop = &saved.Loop{Step: p.pe.Program().Entry(l.Step).StableName(), Done: l.Done, Begun: l.Begun, Held: l.Phase == within}
		w.List("loop", ch.Collection().Type().Plan, 0)
	}
}

func (p part) Load(ch *object.Chare, record *saved.Chare, r *saved.Reader) {
	was := record.Loop
	if was == nil || !r.Require(ch.InArray() && was.Begun >= 0) {
		return
	}
	l := loop{Done: was.Done, Begun: was.Begun, Phase: ended}
	if was.Step != "" {
		e, err := p.pe.Program().EntryByName(was.Step)
		if !r.Check(err) || !r.Require(e.Callable && e.Type == ch.Collection().Type() && e.Arg.Type == reflect.TypeFor[int]()) {
			return
		}
		l.Step, l.Phase = e.Label(), between
	}
	if was.Held {
		l.Phase = within
	}
	*p.loops.Make(ch) = l
}

func (p part) End(ch *object.Chare, inheritance []byte) []byte {
	p.loops.Take(ch)
	return inheritance
}
