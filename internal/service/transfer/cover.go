package transfer

import (
	"container/list"

	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/base/spans"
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
	uses  int
	among *covers
	place *list.Element // in among.recent, or nil
}

// covers is those of one chare.
type covers struct {
	byID      map[uint64]*cover
	byAddress spans.Index[*cover]
	recent    list.List // every idle one, the last used first, and some that are in use again
}

func (c *cover) drop() {
	if c == nil {
		return
	}
	c.uses--
	if c.place == nil {
		c.place = c.among.recent.PushFront(c)
	} else {
		c.among.recent.MoveToFront(c.place)
	}
}

// cover returns where mem is in a region of ch. Unless the program made that
// region, it also returns a cover, which the caller must drop.
func (t *Service) cover(ch *object.Chare, mem []byte) (Window, *cover) {
	h := t.holdings.Make(ch)
	if r := h.regions.containing(mem); r != nil {
		at, _ := r.Locate(mem)
		return Window{Region: r.Handle, Offset: int64(at), Bytes: int64(len(mem))}, nil
	}
	all := &h.covers
	c := all.byAddress.Containing(spans.Of(mem))
	if c == nil {
		t.trimCovers(all)
		c = &cover{Region: t.memory.ExposeSource(mem), among: all}
		mapx.Put(&all.byID, c.ID, c)
		all.byAddress.Add(spans.Of(mem), c.ID, c)
	}
	c.uses++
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
func (t *Service) trimCovers(all *covers) {
	var idle, bytes int64
	for next := all.recent.Front(); next != nil; {
		c := next.Value.(*cover)
		next = next.Next()
		if c.uses == 0 {
			idle++
			bytes += c.Bytes
			if idle <= 2 || idle <= idleCovers && bytes <= idleCoverBytes {
				continue
			}
			_, err := t.memory.Withdraw(c.Handle)
			t.pe.Port().Must(err)
			delete(all.byID, c.ID)
			all.byAddress.Remove(spans.Of(c.Mem), c.ID)
		}
		all.recent.Remove(c.place)
		c.place = nil
	}
}
