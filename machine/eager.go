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

// ringOut is the sender's side of a ring.
type ringOut struct {
	ring.Writer          // on the ring itself if it is mapped, or else on a local mirror that writes are posted from
	limit       int      // the longest body that may be written now; -1 while the ring is shut
	direct      int      // the longest message that Writer.Put alone can send now; -1 if none, as with +checksum
	mode        ringMode // 0 until an offer is accepted
	fits        int      // what limit is while the ring is open
	number      uint64   // of the receiver's latest request; an odd one is a pause

	// Where writes from the mirror go.
	local, addr uint64
	key         []byte
}

// ringIn is the receiver's side of a ring.
type ringIn struct {
	ring.Reader
	mode       ringMode // 0 before the offer
	heat       int      // how busy the peer is: its packets, halved every halveHeatEvery
	number     uint64   // of the latest request to the sender; an odd one is a pause
	inPollList bool     // in Layer.rings
	lastPoll   uint32   // Layer.polls when a record was last found
	ending     bool     // the sender has confirmed a pause, and stopped at endPos
	endPos     uint64

	// Where the consumed count is written, if the ring is not mapped.
	local, creditAddr uint64
	creditKey         []byte
}

// ringReview says when to reconsider which peers have rings.
type ringReview struct {
	due     bool // reviewRings has work
	packets int  // those that came without a ring, since heat was last halved
}

// halveHeatEvery is in packets that came without a ring.
const halveHeatEvery = 1024

// maxRings bounds the rings that a link ever makes. Paused ones keep their memory.
func (k *link) maxRings() int { return 4 * k.tune.RingPeers }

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

// postRecord has the device copy the newest record from the mirror to the ring.
func (c *conn) postRecord(size int) bool {
	o := &c.out
	mem, offset := o.Record(o.Pos, size)
	op := OpWrite
	if o.mode == signaled {
		op = OpWriteSignal
	}
	c.link.work = Work{Op: op, Data: mem, Local: o.local, Addr: o.addr + uint64(offset), Key: o.key, Lazy: c.mayBeLazy()}
	return c.post(postedWork{}) != Busy
}

// readRing takes up to count records. The caller has seen that the first is Ready.
func (c *conn) readRing(count int) (found bool) {
	in := &c.in
	for ; count > 0; count-- {
		b, body, whole, valid := in.Peek()
		if !valid {
			c.protocolError(errMalformed)
		}
		if !whole || !valid {
			break
		}
		c.dispatch(label(b), body)
		in.Skip(len(body))
		in.heat++
		c.l.count.ringReceived++
		found = true
		if count == 1 || !in.Ready() {
			break
		}
	}
	if in.Owes() {
		if in.mode == mapped {
			in.Publish()
		} else {
			c.addToBacklog()
		}
	}
	if in.ending || c.state == dead {
		c.l.ringReview.due = true
	}
	return found
}

// onSignal takes the record that a write in mode signaled has announced.
func (c *conn) onSignal() {
	if c.in.mode != signaled || !c.in.Ready() {
		c.protocolError(errUnsolicited)
		return
	}
	c.readRing(1)
}

// creditDue reports whether the consumed count should be written to the sender.
func (in *ringIn) creditDue() bool { return in.creditAddr != 0 && in.Owes() }

// writeCredit writes the consumed count to the sender. If it cannot now, the
// credit stays due.
func (c *conn) writeCredit() {
	if !c.hasToken(true) {
		return
	}
	in := &c.in
	before := in.Reader
	c.link.work = Work{Op: OpWrite, Data: in.Publish(), Local: in.local, Addr: in.creditAddr, Key: in.creditKey, Lazy: c.mayBeLazy()}
	if c.post(postedWork{}) == Busy {
		in.Reader = before
	}
}

// countPacket counts a packet that came without a ring towards the offer of one.
func (c *conn) countPacket() {
	if c.can&(CanMap|CanSignal|CanPoll) == 0 {
		return
	}
	r := &c.l.ringReview
	c.in.heat++
	r.packets++
	if r.packets >= halveHeatEvery || c.in.heat == c.link.tune.RingAfter {
		r.due = true
	}
}

// open reports whether the peer may use its ring, as far as the receiver has said.
func (in *ringIn) open() bool { return in.mode != 0 && in.number%2 == 0 }

// reviewRings gives rings to the busiest peers. One loses its ring to another that
// is twice as busy.
func (l *Layer) reviewRings() {
	l.ringReview.due = false
	l.rings = slices.DeleteFunc(l.rings, func(c *conn) bool {
		in := &c.in
		if in.ending && in.Pos == in.endPos || c.state == dead {
			in.inPollList = false
			in.ending = false
		}
		return !in.inPollList
	})
	for _, k := range l.links {
		for k.assignRing() {
		}
	}
	if l.ringReview.packets >= halveHeatEvery {
		l.ringReview.packets = 0
		for _, c := range l.active {
			c.in.heat /= 2
		}
	}
}

// assignRing finds a ring for the busiest peer without one, and reports whether it did.
func (k *link) assignRing() bool {
	var hottest, coldest *conn
	open := 0
	for _, c := range k.l.active {
		switch in := &c.in; {
		case c.link != k || c.state != connected:
		case in.open():
			open++
			if coldest == nil || in.heat < coldest.in.heat {
				coldest = c
			}
		case in.inPollList || in.heat < k.tune.RingAfter || in.mode == 0 && k.rings >= k.maxRings():
			// Its pause is not over, or it is not busy enough, or it needs memory.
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

// openRing resumes the peer's ring, or offers it its first.
func (c *conn) openRing() bool {
	in := &c.in
	if in.mode != 0 {
		c.toggleRing()
	} else if !c.offerRing() {
		c.link.rings = c.link.maxRings() // memory is short, so make no more
		return false
	}
	if in.mode != signaled {
		in.inPollList = true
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
	in.Ring = ring.Over(b.Bytes(), size, mode != mapped)
	in.mode = mode
	in.local = reg.Local
	c.queueControl(kindRingOffer, 0, reg.Remote, uint64(size), uint64(mode), where)
	return true
}

// toggleRing asks the sender to pause an open ring, or to resume a paused one.
func (c *conn) toggleRing() {
	c.in.number++
	c.queueControl(kindRingState, 0, nil, c.in.number)
}

func (c *conn) pauseRing() {
	c.in.heat = 0
	c.toggleRing()
}

// pausePolledRings prepares for sleep. A write to a ring in mode polled cannot wake
// the process, so its sender must go back to packets; the answer to the pause is a
// packet, which can. It returns false if records are known to be on their way.
func (l *Layer) pausePolledRings() bool {
	quiet := true
	for _, c := range l.rings {
		if in := &c.in; in.mode == polled {
			in.heat = 0
			if in.open() {
				c.pauseRing()
			}
			quiet = quiet && (!in.ending || in.Pos == in.endPos)
		}
	}
	return quiet
}

func (c *conn) onRingOffer(_ int, f fields, key []byte) error {
	size, mode, where := f[0], f[1], f[2]
	if !ring.Valid(size) || size > c.l.maxMessage || mode < uint64(mapped) || mode > uint64(signaled) || where%8 != 0 {
		return errMalformed
	}
	t := c.newTask(stepRingOffer)
	t.head = f
	t.key = append(t.key, key...)
	c.pushControl(t)
	return nil
}

// acceptRing takes up an offer if it can. Otherwise the ring stays empty, and in
// time goes to another peer.
func (c *conn) acceptRing(t *task) bool {
	o, k := &c.out, c.link
	size, mode, where := int(t.head[0]), ringMode(t.head[1]), t.head[2]
	var mem []byte
	switch {
	case o.mode != 0:
	case mode == mapped && c.can&CanMap != 0:
		mem, _ = k.mapper.Map(c.peer, where, uint64(ring.Bytes(size)), true)
	case mode == polled && c.can&(CanPoll|CanSignal) != 0, mode == signaled && c.can&CanSignal != 0:
		if b, reg, err := k.dedicated(ring.Bytes(size), mempool.RemoteWrite); err == nil {
			mem = b.Bytes()
			o.local = reg.Local
			o.addr = where
			o.key = slices.Clone(t.key)
			c.queueControl(kindRingAccept, 0, reg.Remote, ring.Address(mem))
		}
	}
	if mem != nil {
		o.Ring = ring.Over(mem, size, mode != mapped)
		o.mode = mode
		o.fits = min(k.tune.RingMessage+c.sumBytes, ring.Fits(size))
		if mode != mapped {
			o.fits = min(o.fits, k.info.MaxTransfer-3*headerBytes)
		}
		c.applyRingState()
	}
	c.finishStep(t)
	return true
}

func (o *ringOut) shut() { o.limit, o.direct = -1, -1 }

// applyRingState opens or shuts the ring, as the receiver last asked.
func (c *conn) applyRingState() {
	o := &c.out
	o.shut()
	if o.mode == 0 || o.number%2 == 1 {
		return
	}
	o.limit = o.fits
	if o.mode == mapped && c.sumBytes == 0 {
		o.direct = min(o.fits, c.maxSmall)
	}
}

func (c *conn) onRingAccept(_ int, f fields, key []byte) error {
	if c.in.mode <= mapped || c.in.creditAddr != 0 {
		return errUnsolicited
	}
	c.in.creditAddr = f[0]
	c.in.creditKey = slices.Clone(key)
	c.addToBacklog()
	return nil
}

func (c *conn) onRingState(_ int, f fields, _ []byte) error {
	number := f[0]
	if o := &c.out; number > o.number { // requests may overtake each other
		o.number = number
		c.applyRingState()
		if o.number%2 == 1 {
			c.queueControl(kindRingPaused, 0, nil, o.number, o.Pos)
		}
	}
	return nil
}

func (c *conn) onRingPaused(_ int, f fields, _ []byte) error {
	number, pos := f[0], f[1]
	if in := &c.in; in.inPollList && number == in.number && !in.open() {
		in.ending = true
		in.endPos = pos
		c.l.ringReview.due = true
	}
	return nil
}
