package chare

import (
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/onesided"
	"github.com/charmgo-hpc/charmgo/internal/service/transfer"
)

// Direct is a persistent channel from one chare's buffer to another's. The
// receiver makes it and sends it to the sender, which names its own buffer with
// [Direct.From]. Any value may be in the data.
//
// A channel closes with its region, so it does when the receiver moves. A put
// that had landed by then moves with the buffer, and its callback follows. The
// channel that the receiver next makes into that buffer waits for Ready, as the
// old one did. The same holds across a restart.
type Direct[T any] struct{ raw transfer.Direct }

// NewDirect makes a channel into elements lo to hi-1 of a region of the running
// chare. Each put sends landed once its data is there. The channel starts ready,
// unless the chare has moved or restarted with a put unread in the same buffer.
func NewDirect[T any](c *Ctx, r Region[T], lo, hi int, landed Callback[None]) Direct[T] {
	return Direct[T]{c.services().Transfers.NewDirect(c.chare(), r.handle, onesided.Offset[T](lo), onesided.Offset[T](hi-lo), landed.raw)}
}

// Ready says that the receiver, which calls it, has finished with the last put, so
// that the next may land. It does nothing if the channel is ready. After a move
// or a restart, the buffer's old channel serves as well as its new one.
func (d Direct[T]) Ready(c *Ctx) { c.services().Transfers.Ready(c.chare(), &d.raw) }

// From makes the running chare the channel's one sender, and src what it sends.
// src may be shorter than the receiver's buffer. A later call replaces the source,
// and is needed after the sender has moved.
func (d Direct[T]) From(c *Ctx, src []T) Source {
	return Source{c.services().Transfers.NewSource(c.chare(), &d.raw, raw.Bytes(src))}
}

// Source is the sender's end of a [Direct] channel.
type Source struct{ id uint64 }

// Put copies the source to the receiver as soon as the channel is ready. It does
// not wait. The source must not change, nor be put again, until done is sent. done
// may be zero, and then an error aborts.
//
// A put that waits for Ready is like a held message: it does not prevent
// quiescence. It fails with [ErrStale] if either chare moves first.
func (s Source) Put(c *Ctx, done Callback[error]) {
	c.services().Transfers.Put(c.chare(), s.id, done.raw)
}
