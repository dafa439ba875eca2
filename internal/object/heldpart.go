package object

import (
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/object/saved"
)

// heldPart is the Part of held messages. Wherever they arrive, the guards see them afresh.
type heldPart struct{}

func (heldPart) Pack(ch *Chare, wire []byte) []byte {
	if all := ch.held.all(); len(all) > 0 {
		for i := range all {
			all[i].Token = all[i].token.Append(nil)
		}
		return message.Pack(&ch.coll.pe.port, wire, new(all))
	}
	return wire
}

func (heldPart) Unpack(ch *Chare, wire []byte) {
	all := message.Unpack[[]heldMessage](&ch.coll.pe.port, wire)
	for i := range all {
		all[i].token, _ = ch.coll.pe.s.OpenToken(all[i].Token)
		all[i].Token = nil
		ch.holdUnchecked(&all[i])
		ch.coll.pe.s.NoteKept(all[i].size())
	}
}

func (heldPart) Save(ch *Chare, record *saved.Chare, w *saved.Writer) {
	pe := ch.coll.pe
	for _, m := range ch.held.all() {
		head := pe.saveMessage(w, pe.program.entries[m.Label], m.Arg, m.Reply)
		head.Priority = m.Priority
		head.Personal = m.Personal
		record.Held = append(record.Held, head)
		w.List("held message", ch.coll.typ.Plan, 0)
	}
}

func (heldPart) Load(ch *Chare, record *saved.Chare, r *saved.Reader) {
	for i := range record.Held {
		head := &record.Held[i]
		e, arg := ch.coll.pe.loadMessage(r, head)
		if r.Err() == nil {
			ch.holdUnchecked(&heldMessage{Label: e.label, Reply: head.Reply, Priority: head.Priority, Personal: head.Personal, Arg: arg})
		}
	}
}

// End sends the messages again, so that they wait for the next element at the index.
func (heldPart) End(ch *Chare, inheritance []byte) []byte {
	pe := ch.coll.pe
	for _, m := range ch.held.all() {
		e := pe.program.entries[m.Label]
		if ch.IsSingle() {
			pe.s.Abortf("%v was destroyed while it held a message for %s", ch, e.Name())
		}
		outer := pe.s.Swap(m.token)
		if !m.Personal {
			pe.SendWire(ch.Ref, e, m.Arg, &Manner{Priority: m.Priority, Reply: m.Reply})
		}
		pe.s.Resume(outer)
	}
	ch.held = nil
	ch.flags &^= holding
	return inheritance
}
