package message

import "github.com/charmgo-hpc/charmgo/internal/sched"

// A large value passes through several hands as a plain slice before it is in a message. Whoever
// has it in a parcel offers that, and the first that would have copied the slice claims the
// parcel instead.

// Offer lets one Claim take x, which comes from NewParcel and has not been sent. The caller
// keeps its count, and must give that up by [Port.Drop].
func (p *Port) Offer(x sched.Parcel) { p.offered = x }

// Claim returns a count of the parcel on offer, if data is that.
func (p *Port) Claim(data []byte) (x sched.Parcel, ok bool) {
	if !p.offered.Is(data) {
		return x, false
	}
	x = p.offered.Share()
	p.offered = sched.Parcel{}
	return x, true
}

// Drop gives up x, which may be zero, and ends any offer of it.
func (p *Port) Drop(x *sched.Parcel) {
	if p.offered.Is(x.Data) {
		p.offered = sched.Parcel{}
	}
	p.s.Drop(x)
}

// reserveBefore is Reserve for a message of n bytes that ends with last. If that is on offer, it
// is sent from where it lies, and only the bytes in front of it are returned.
func (p *Port) reserveBefore(last []byte, to Envelope, n int) []byte {
	if front := n - len(last); front <= sched.ParcelFront && !p.HasNewGroups() {
		if x, ok := p.Claim(last); ok {
			return p.s.ReserveBefore(x, to.To, sched.Head(to.Kind, to.Label), front, to.Priority)
		}
	}
	return p.Reserve(to, n)
}
