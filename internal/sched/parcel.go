package sched

import (
	"github.com/charmgo-hpc/charmgo/internal/base/poolhook"
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/mempool"
)

const (
	// ParcelFront is the most payload that a message can have in front of a parcel.
	ParcelFront = parcelRoom - rootRecordBytes - (3+MaxScopeDepth)*wordBytes - 3*wordBytes // a mark; a header, a priority and a stamp

	parcelRoom = 8 * lineBytes
)

// A Parcel is large data with one count of the buffer that it lies in, so that it is kept or sent
// without a copy. The collector does not free it: its holder must call [PE.Drop].
type Parcel struct {
	Data []byte
	buf  *mempool.Buffer
}

// Large reports whether n bytes are worth a Parcel: a message of so many is never batched.
func (p *PE) Large(n int) bool { return n > p.out.smallBytes }

// PieceBytes returns how much large data a message should have, if more follows it.
func (p *PE) PieceBytes() int { return p.node.cfg.Sizes.PieceBytes }

// InPieces reports whether a multicast of n bytes is large enough to be cut up on its way.
func (p *PE) InPieces(n int) bool { return p.node.cfg.Sizes.inPieces(n) }

// NewParcel returns n bytes of any content, which the caller may write until it sends them.
func (p *PE) NewParcel(n int) Parcel {
	buf := p.Cache().Get(parcelRoom + padded(n))
	return Parcel{buf.Bytes()[parcelRoom:][:n:n], buf}
}

// Keep lets part of the running message outlive its handler, read-only. It reports false, and the
// caller must copy, unless data is large and fills most of the buffer that the message came in.
func (p *PE) Keep(data []byte) (Parcel, bool) {
	if p.Large(len(data)) {
		for _, buf := range [...]*mempool.Buffer{p.queue.batchBuf, p.step.buf} {
			if buf != nil && fillsMost(data, buf.Bytes()) {
				return Parcel{data, buf}.Share(), true
			}
		}
	}
	return Parcel{}, false
}

func fillsMost(part, whole []byte) bool {
	return raw.Address(part)-raw.Address(whole) < uintptr(len(whole)) && 2*len(part) >= len(whole)
}

// Share returns x with a count of its own.
func (x Parcel) Share() Parcel {
	x.buf.Retain()
	return x
}

// Is reports whether data is the very memory of x, which may be zero.
func (x Parcel) Is(data []byte) bool {
	return len(data) == len(x.Data) && len(data) > 0 && &data[0] == &x.Data[0]
}

// Drop gives up x, which may be zero, and makes it so.
func (p *PE) Drop(x *Parcel) {
	if x.buf != nil {
		p.Cache().Put(x.buf)
		*x = Parcel{}
	}
}

// ReserveBefore is ReserveAt, or with -1 for to ReserveAll, for a message that ends with x. It
// returns the n bytes in front of that: whole words, and at most ParcelFront. It takes the count
// of x, which must come from NewParcel and can be sent this way only once.
func (p *PE) ReserveBefore(x Parcel, to int, h Header, n int, priority int64) []byte {
	if to == everyPE && p.audience != nil && p.audience.reorders { // there is no room for that in front
		b := p.ReserveAll(h, n+len(x.Data), priority)
		copy(b[n:], x.Data)
		p.Drop(&x)
		return b[:n]
	}
	extra := p.prefix(to, h, n+len(x.Data), priority)
	n += extra.bytes
	var w *Writer
	if to == everyPE {
		poolhook.Skip(raw.PointerTo(x.buf), parcelRoom-rootRecordBytes-extra.mark-span(n))
		w = p.startToAll(x.buf, nil, priority, extra.mark > 0)
	} else {
		poolhook.Skip(raw.PointerTo(x.buf), parcelRoom-extra.mark-span(n))
		w = p.lone.start(x.buf, toOnePE, to, priority)
	}
	return extra.write(p.beginWith(w, &extra, n+len(x.Data))[:n])
}
