package object

import (
	"fmt"
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/onesided"
)

const (
	// A chare keeps so many covers that are out of use, and beyond the newest
	// two, so many bytes of them. They keep their memory from the collector.
	idleCovers     = 16
	idleCoverBytes = 64 << 20

	// minCoverBytes is the size below which copying to registered memory costs
	// less than registering.
	minCoverBytes = 16 << 10
)

// cover is a region that the runtime made around a slice of a chare. It stays
// after use, so that a device registers the slice once.
type cover struct {
	*onesided.Region
	uses int
}

func (c *cover) drop() {
	if c != nil {
		c.uses--
	}
}

// cover returns where mem is in a region of ch. Unless the program made that
// region, it also returns a cover, which the caller must drop.
func (t *transfers) cover(ch *Chare, mem []byte) (Window, *cover) {
	h := t.of(ch)
	for _, r := range h.regions {
		if at, ok := r.Locate(mem); ok {
			return Window{Region: r.Handle, Offset: int64(at), Bytes: int64(len(mem))}, nil
		}
	}
	var c *cover
	if i := slices.IndexFunc(h.covers, func(c *cover) bool { _, ok := c.Locate(mem); return ok }); i >= 0 {
		c = h.covers[i]
		h.covers = slices.Delete(h.covers, i, i+1)
	} else {
		t.trimCovers(h)
		c = &cover{Region: t.memory.ExposeSource(mem)}
	}
	c.uses++
	h.covers = append(h.covers, c)
	at, _ := c.Locate(mem)
	return Window{Region: c.Handle, Offset: int64(at), Bytes: int64(len(mem))}, c
}

// coverLocal covers this end of a transfer, if that saves a copy. It may return nil.
func (t *transfers) coverLocal(ch *Chare, mem []byte, other onesided.Handle) *cover {
	if cfg := t.pe.s.Node().Config(); len(mem) < minCoverBytes || int(other.PE)/cfg.PPN == cfg.Rank {
		return nil
	}
	_, c := t.cover(ch, mem)
	return c
}

func (t *transfers) trimCovers(h *holdings) {
	var idle, bytes int64
	for i, c := range slices.Backward(h.covers) {
		if c.uses > 0 {
			continue
		}
		if idle, bytes = idle+1, bytes+c.Bytes; idle > idleCovers || idle > 2 && bytes > idleCoverBytes {
			_, err := t.memory.Withdraw(c.Handle)
			t.pe.must(err)
			h.covers = slices.Delete(h.covers, i, i+1)
		}
	}
}

// loan is a slice that its readers have yet to take.
type loan struct {
	owner          *Chare
	cover          *cover
	bytes, readers int
	free           Callback
}

// Lend lets so many readers take mem, and then sends free. The running chare
// stays put until then.
func (c *Context) Lend(mem []byte, readers int, free Callback) Window {
	t := &c.Check().transfers
	if t.pe.checkCallback(free); readers < 1 {
		t.pe.s.Abortf("Lend was given %d readers", readers)
	}
	w, cover := t.cover(c.chare, mem)
	w.ID = t.memory.NewID()
	put(&t.loans, w.ID, &loan{c.chare, cover, len(mem), readers, free})
	c.chare.more().pins++
	return w
}

// Take fills dst from the start of a loan.
func (c *Context) Take(w Window, dst []byte, done Callback) {
	t, ch := &c.Check().transfers, c.chare
	if w.ID != 0 && int64(len(dst)) > w.Bytes {
		t.tell(ch, done, fmt.Errorf("taking %d bytes of a loan of %d: %w", len(dst), w.Bytes, onesided.ErrBounds))
		return
	}
	cover := t.coverLocal(ch, dst, w.Region)
	op, _, err := t.memory.Start(&onesided.Access{Kind: onesided.Get, To: w.Region, Offset: int(w.Offset), Data: dst})
	t.follow(ch, op, 0, err, func(_ uint64, err error) {
		taken := envelope{to: int(w.Region.PE), kind: kindTransfer, label: labelTaken}
		if cover.drop(); err != nil {
			taken.label = labelNotTaken
		}
		if taken.to < t.pe.pes { // or it is from before a restart
			send(t.pe, taken, w.ID)
		}
		t.tell(ch, done, err)
	})
}

// onTaken counts a reader. One that failed counts too, since it will not return.
func (t *transfers) onTaken(label uint16, body []byte) {
	id, _ := open[uint64](body)
	l := t.loans[id]
	if l == nil {
		if label == labelTaken {
			t.pe.s.Abortf("a Loan of this PE was taken by more readers than Lend was told of")
		}
		return
	}
	if l.readers--; l.readers == 0 {
		delete(t.loans, id)
		l.cover.drop()
		t.pe.fire(l.free, nil, nil)
		t.unpin(l.owner)
	}
}
