package transfer

import (
	"fmt"

	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/onesided"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// loan is a slice that its readers have yet to take.
type loan struct {
	owner          *object.Chare
	cover          *cover
	bytes, readers int
	free           ident.Callback
	token          sched.Token
}

// Lend lets so many readers take mem, and then sends free. ch stays put until then.
func (t *Service) Lend(ch *object.Chare, mem []byte, readers int, free ident.Callback) Window {
	t.pe.CheckCallback(free)
	if readers < 1 {
		t.abortf("Lend was given %d readers", readers)
	}
	w, cover := t.cover(ch, mem)
	w.ID = t.memory.NewID()
	mapx.Put(&t.loans, w.ID, &loan{ch, cover, len(mem), readers, free, t.pe.Sched().NewToken()})
	ch.Pin()
	return w
}

// Take fills dst, for ch, from the start of a loan.
func (t *Service) Take(ch *object.Chare, w Window, dst []byte, done ident.Callback) {
	if w.ID != 0 && int64(len(dst)) > w.Bytes {
		t.tell(ch, done, fmt.Errorf("taking %d bytes of a loan of %d: %w", len(dst), w.Bytes, onesided.ErrBounds))
		return
	}
	cover := t.coverLocal(ch, dst, w.Region)
	op, _, err := t.memory.Start(&onesided.Access{Kind: onesided.Get, To: w.Region, Offset: int(w.Offset), Data: dst})
	t.whenDone(ch, op, err, func(err error) {
		cover.drop()
		label := labelTaken
		if err != nil {
			label = labelNotTaken
		}
		if t.exists(w.Region.PE) {
			message.Send(t.pe.Port(), t.envelope(w.Region.PE, label), w.ID)
		}
		t.tell(ch, done, err)
	})
}

// onTaken counts a reader. One that failed counts too, since it will not return.
func (t *Service) onTaken(m message.Message) {
	id := raw.Load[uint64](m.Body)
	l := t.loans[id]
	if l == nil {
		if m.Label == labelTaken {
			t.abortf("a Loan of this PE was taken by more readers than Lend was told of")
		}
		return
	}
	l.readers--
	if l.readers > 0 {
		return
	}
	delete(t.loans, id)
	l.cover.drop()
	t.pe.Sched().Within(l.token, func() { t.pe.Fire(l.free, nil) })
	l.owner.Unpin()
	l.owner.FollowUp()
}
