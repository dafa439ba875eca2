package transfer

import (
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/object"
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
func (t *Service) cover(ch *object.Chare, mem []byte) (Window, *cover) {
	h := t.holdings.Make(ch)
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
func (t *Service) coverLocal(ch *object.Chare, mem []byte, other onesided.Handle) *cover {
	if cfg := t.pe.Sched().Node().Config(); len(mem) < minCoverBytes || int(other.PE)/cfg.PPN == cfg.Rank {
		return nil
	}
	_, c := t.cover(ch, mem)
	return c
}

// trimCovers withdraws the idle covers beyond the limits, the least recently used first.
func (t *Service) trimCovers(h *holdings) {
	var idle, bytes int64
	for i, c := range slices.Backward(h.covers) {
		if c.uses > 0 {
			continue
		}
		idle++
		bytes += c.Bytes
		if idle > idleCovers || idle > 2 && bytes > idleCoverBytes {
			_, err := t.memory.Withdraw(c.Handle)
			t.pe.Port().Must(err)
			h.covers = slices.Delete(h.covers, i, i+1)
		}
	}
}
