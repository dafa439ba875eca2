package machine

import (
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/ring"
	"github.com/charmgo-hpc/charmgo/internal/base/spin"
)

// lastRing is the ring that a port last read. If that keeps bringing one message at a
// time, the port's caller can poll it alone, and take a short message in far fewer
// instructions than a full poll needs.
type lastRing struct {
	conn     *conn
	pos      uint64 // where its next message will be
	expected bool   // that is likely to be the port's next

	nextOut uintptr // where its next line goes, in the ring that it last sent one by
}

// note records that a poll took messages from c's ring, and whether it took just one.
func (r *lastRing) note(c *conn, lone bool) {
	r.expected = lone && r.conn == c && c.in.mode == mapped && c.sumBytes == 0
	r.pos = c.in.Pos
	if r.conn != c { // saves a write barrier
		r.conn = c
	}
}

// linePort is a Port as a ring.LinePort.
type linePort Port

// offerLines gives the port's sink the fast path, if it can use one.
func (p *Port) offerLines() {
	if user, ok := p.sink.(ring.LineUser); ok {
		user.UseLinePort((*linePort)(p))
	}
}

func (p *linePort) Expect(lane int) ring.Expected {
	if !p.last.expected {
		return ring.Expected{}
	}
	return p.last.conn.in.Expect(p.last.pos, uint32(labelOf(kindMessage, lane)))
}

// Await also starts to fetch the line that the port will send next. Two that exchange lines each write theirs before
// they look for the other's, so the writer can own it beforehand.
func (p *linePort) Await(peer int) {
	if p.last.nextOut != 0 {
		spin.ClaimAt(p.last.nextOut, len(ring.Line{}))
		p.last.nextOut = 0
	}
	l := p.l
	c := l.conns[peer].Load()
	if c == nil || p.last.expected && p.last.conn == c || !l.mu.tryLock() {
		return
	}
	p.last.conn = c
	p.last.note(c, slices.Contains(l.rings, c))
	l.mu.unlock()
}

func (p *linePort) TakeLine(arrived ring.Expected, message *ring.Line) (size int) {
	l, c := p.l, p.last.conn
	if !l.mu.tryLock() {
		return 0
	}
	in := &c.in
	if in.Pos == p.last.pos && c.state != dead && !in.ending { // another port may have read on
		size = in.TakeLine(arrived, message)
	}
	if size > 0 {
		p.last.pos = in.Pos
		in.heat++
		l.count.ringReceived++
		l.count.messagesReceived++
		if in.Owes() {
			in.Publish()
		}
	}
	p.last.expected = size > 0
	l.mu.unlock()
	return size
}

func (p *linePort) SendLine(peer, lane int, message *ring.Line, size int) {
	l := p.l
	l.lock()
	c := l.conns[peer].Load()
	if c == nil || size > c.out.direct || !c.out.PutLine(uint32(labelOf(kindMessage, lane)), message, size) {
		l.unlock()
		(*Port)(p).Send(peer, lane, message[:size])
		return
	}
	p.last.nextOut = c.out.NextAddress()
	c.link.mapper.Nudge(peer)
	l.count.ringSent++
	l.count.messagesSent++
	l.count.bytesSent += uint64(size)
	l.unlock()
}
