package machine

import (
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/ring"
	"github.com/charmgo-hpc/charmgo/mempool"
)

// A receiver offers a ring to a peer that sends it many packets. The peer writes
// small packets there while it has room, and learns of room from the consumed
// count. To stop polling a ring, the receiver asks for a pause and reads up to the
// position in the answer. The memory stays, for when the peer is busy again.

// A ringMode says how a sender reaches the ring.
type ringMode uint8

const (
	mapped   ringMode = iota + 1 // by its own stores
	polled                       // by writes that land in order; they cannot wake the receiver
	signaled                     // by writes that raise an event
)

type ringOut struct {
	ring.Writer     // on the ring, or on a mirror that writes are posted from
	limit       int // the longest body that may be written now, or -1
	direct      int // likewise for a message that needs nothing but Put
	mode        ringMode
	fits        int
	number      uint64 // of the receiver's last request

	local, addr uint64
	key         []byte
}

type ringIn struct {
	ring.Reader
	mode     ringMode // 0 before the offer
	heat     int      // packets lately
	number   uint64   // of the last request: odd is a pause
	listed   bool     // in l.rings
	lastPoll uint32   // the last that found a record
	ending   bool     // the pause is confirmed
	endPos   uint64

	local, creditAddr uint64
	creditKey         []byte
}

// rankings tracks who is busy.
type rankings struct {
	due     bool // reviewRings has work
	packets int  // that came without a ring, since heat was last halved
}

const coolEvery = 1024

// writeRing sends a packet by ring, if there is room.
func (c *conn) writeRing(b label, head []uint64, data []byte, size int) bool {
	o := &c.out
	end, ok := o.Reserve(size)
	if !ok {
		c.l.count.ringFull++
		return false
	}
	if o.mode != mapped && !c.hasToken(false) {
		return false
	}
	c.encode(o.Body(o.Pos, size), b, head, data)
	o.Seal(o.Pos, uint32(b), size)
	if o.mode == mapped {
		c.link.mapper.Nudge(c.peer)
	} else if !c.postRecord(size) {
		return false
	}
	o.Pos = end
	c.l.count.ringSent++
	return true
}

func (c *conn) postRecord(size int) bool {
	o := &c.out
	mem, offset := o.Record(o.Pos, size)
	op := OpWrite
	if o.mode == signaled {
		op = OpWriteSignal
	}
	c.link.work = Work{Op: op, Data: mem, Local: o.local, Addr: o.addr + uint64(offset), Key: o.key, Lazy: c.mayBeLazy()}
	return c.post(flight{}) != Busy
}

// readRing takes up to count records, of which one is Ready.
func (c *conn) readRing(count int) (found bool) {
	in := &c.in
	for ; count > 0; count-- {
		b, body, whole, valid := in.Peek()
		if !valid {
			c.broken(errShort)
		}
		if !whole || !valid {
			break
		}
		c.dispatch(label(b), body)
		in.Skip(len(body))
		in.heat++
		c.l.count.ringReceived++
		if found = true; count == 1 || !in.Ready() {
			break
		}
	}
	if in.Owes() {
		if in.mode == mapped {
			in.Publish()
		} else {
			c.list()
		}
	}
	if in.ending || c.state == dead {
		c.l.rankings.due = true
	}
	return found
}

func (c *conn) onSignal() {
	if c.in.mode != signaled || !c.in.Ready() {
		c.broken(errUnknown)
		return
	}
	c.readRing(1)
}

// owes reports whether the consumed count should be written to the sender.
func (in *ringIn) owes() bool { return in.creditAddr != 0 && in.Owes() }

func (c *conn) writeCredit() {
	if !c.hasToken(true) {
		return
	}
	in := &c.in
	before := in.Reader
	c.link.work = Work{Op: OpWrite, Data: in.Publish(), Local: in.local, Addr: in.creditAddr, Key: in.creditKey, Lazy: c.mayBeLazy()}
	if c.post(flight{}) == Busy {
		in.Reader = before
	}
}

// warm counts a packet that came without a ring.
func (c *conn) warm() {
	if c.can&(CanMap|CanSignal|CanPoll) == 0 {
		return
	}
	r := &c.l.rankings
	c.in.heat++
	if r.packets++; r.packets >= coolEvery || c.in.heat == c.link.tune.RingAfter {
		r.due = true
	}
}

// open reports whether the peer may use its ring, as far as the receiver has said.
func (in *ringIn) open() bool { return in.mode != 0 && in.number%2 == 0 }

// reviewRings gives rings to the busiest peers. One loses its ring to another that
// is twice as busy.
func (l *Layer) reviewRings() {
	l.rankings.due = false
	l.rings = slices.DeleteFunc(l.rings, func(c *conn) bool {
		in := &c.in
		if in.ending && in.Pos == in.endPos || c.state == dead {
			in.listed, in.ending = false, false
		}
		return !in.listed
	})
	for _, k := range l.links {
		for k.reviewRings() {
		}
	}
	if l.rankings.packets >= coolEvery {
		l.rankings.packets = 0
		for _, c := range l.active {
			c.in.heat /= 2
		}
	}
}

// reviewRings finds a ring for the busiest peer without one, and reports whether it did.
func (k *link) reviewRings() bool {
	var hottest, coldest *conn
	open := 0
	for _, c := range k.l.active {
		switch in := &c.in; {
		case c.link != k || c.state != connected:
		case in.open():
			if open++; coldest == nil || in.heat < coldest.in.heat {
				coldest = c
			}
		case in.listed || in.heat < k.tune.RingAfter || in.mode == 0 && k.rings >= 4*k.tune.RingPeers:
		case hottest == nil || in.heat > hottest.in.heat:
			hottest = c
		}
	}
	if hottest == nil {
		return false
	}
	if open >= k.tune.RingPeers {
		if coldest == nil || hottest.in.heat <= 2*coldest.in.heat {
			return false
		}
		coldest.pauseRing()
	}
	return hottest.openRing()
}

func (c *conn) openRing() bool {
	in := &c.in
	if in.mode != 0 {
		in.number++
		c.tell(kindRingState, 0, nil, in.number)
	} else if !c.offerRing() {
		c.link.rings = 4 * c.link.tune.RingPeers // memory is short
		return false
	}
	if in.mode != signaled {
		in.listed = true
		c.l.rings = append(c.l.rings, c)
	}
	c.l.count.ringsOpened++
	return true
}

func (c *conn) offerRing() bool {
	k, in, size := c.link, &c.in, c.link.tune.RingBytes
	mode, access := mapped, mempool.Access(0)
	switch {
	case c.can&CanMap != 0:
	case c.can&CanPoll != 0:
		mode, access = polled, mempool.RemoteWrite
	default:
		mode, access = signaled, mempool.RemoteWrite
	}
	b, reg, err := k.dedicated(ring.Bytes(size), access)
	if err != nil {
		return false
	}
	where, ok := ring.Address(b.Bytes()), true
	if mode == mapped {
		where, ok = b.Offset()
	}
	if !ok {
		c.l.cache.Put(b)
		return false
	}
	k.rings++
	in.Ring, in.mode, in.local = ring.Over(b.Bytes(), size, mode != mapped), mode, reg.Local
	c.tell(kindRingOffer, 0, reg.Remote, uint64(size), uint64(mode), where)
	return true
}

func (c *conn) pauseRing() {
	c.in.number++
	c.in.heat = 0
	c.tell(kindRingState, 0, nil, c.in.number)
}

// pauseUnwatchedRings comes before sleep, from which a polled ring cannot wake the
// process. The answer to the pause can. It returns false if records are known to
// be on their way.
func (l *Layer) pauseUnwatchedRings() bool {
	quiet := true
	for _, c := range l.rings {
		if in := &c.in; in.mode == polled {
			if in.heat = 0; in.open() {
				c.pauseRing()
			}
			quiet = quiet && (!in.ending || in.Pos == in.endPos)
		}
	}
	return quiet
}

func (c *conn) onRingOffer(_ int, f fields, key []byte) error {
	if !ring.Valid(f[0]) || f[0] > c.l.maxMessage || f[1] < uint64(mapped) || f[1] > uint64(signaled) || f[2]%8 != 0 {
		return errShort
	}
	j := c.newJob(stepRingOffer)
	j.head, j.key = f, append(j.key, key...)
	c.pushControl(j)
	return nil
}

// acceptRing takes up an offer if it can. Otherwise the ring stays empty, and in
// time goes to another peer.
func (c *conn) acceptRing(j *job) bool {
	o, k := &c.out, c.link
	size, mode, where := int(j.head[0]), ringMode(j.head[1]), j.head[2]
	var mem []byte
	switch {
	case o.mode != 0:
	case mode == mapped && c.can&CanMap != 0:
		mem, _ = k.mapper.Map(c.peer, where, uint64(ring.Bytes(size)), true)
	case mode == polled && c.can&(CanPoll|CanSignal) != 0, mode == signaled && c.can&CanSignal != 0:
		if b, reg, err := k.dedicated(ring.Bytes(size), mempool.RemoteWrite); err == nil {
			mem, o.local, o.addr, o.key = b.Bytes(), reg.Local, where, slices.Clone(j.key)
			c.tell(kindRingAccept, 0, reg.Remote, ring.Address(mem))
		}
	}
	if mem != nil {
		o.Ring, o.mode = ring.Over(mem, size, mode != mapped), mode
		if o.fits = min(k.tune.RingMessage+c.sumBytes, ring.Fits(size)); mode != mapped {
			o.fits = min(o.fits, k.info.MaxTransfer-3*headerBytes)
		}
		c.obey()
	}
	return c.done(j)
}

func (o *ringOut) shut() { o.limit, o.direct = -1, -1 }

// obey opens or shuts the ring, as the receiver last asked.
func (c *conn) obey() {
	o := &c.out
	if o.shut(); o.mode == 0 || o.number%2 == 1 {
		return
	}
	if o.limit = o.fits; o.mode == mapped && c.sumBytes == 0 {
		o.direct = min(o.fits, c.small)
	}
}

func (c *conn) onRingAccept(_ int, f fields, key []byte) error {
	if c.in.mode <= mapped || c.in.creditAddr != 0 {
		return errUnknown
	}
	c.in.creditAddr, c.in.creditKey = f[0], slices.Clone(key)
	c.list()
	return nil
}

func (c *conn) onRingState(_ int, f fields, _ []byte) error {
	if o := &c.out; f[0] > o.number { // requests may overtake each other
		o.number = f[0]
		if c.obey(); o.number%2 == 1 {
			c.tell(kindRingPaused, 0, nil, o.number, o.Pos)
		}
	}
	return nil
}

func (c *conn) onRingPaused(_ int, f fields, _ []byte) error {
	if in := &c.in; in.listed && f[0] == in.number && !in.open() {
		in.ending, in.endPos = true, f[1]
		c.l.rankings.due = true
	}
	return nil
}
