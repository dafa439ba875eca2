package machine

import "github.com/charmgo-hpc/charmgo/internal/base/ring"

// A port that keeps getting lone messages from one peer's ring is in a conversation.
// Its caller can then watch that ring alone, and take a short message with far
// fewer instructions than a poll needs.
type conversation struct {
	partner *conn  // whose ring had the last message
	pos     uint64 // where the next will be
	on      bool
}

// talker is a Port as a ring.Talker.
type talker Port

func init() {
	ring.TalkerOf = func(port any) ring.Talker {
		if p, ok := port.(*Port); ok {
			return (*talker)(p)
		}
		return nil
	}
}

// heard notes that a poll took messages from c's ring.
func (v *conversation) heard(c *conn, lone bool) {
	v.on, v.pos = lone && v.partner == c && c.in.mode == mapped && c.sumBytes == 0, c.in.Pos
	if v.partner != c {
		v.partner = c
	}
}

// Lookout returns what tells that Catch is worth a try for lane. It is zero
// outside a conversation, and good until the port is next used.
func (p *talker) Lookout(lane int) ring.Lookout {
	if !p.talk.on {
		return ring.Lookout{}
	}
	return p.talk.partner.in.Lookout(p.talk.pos, uint32(labelOf(kindMessage, lane)))
}

// Catch takes the message that a lookout has seen, if it is for that lane and fits,
// and returns its size. Otherwise it returns 0, and leaves the message to a poll.
func (p *talker) Catch(seen ring.Lookout, message *ring.Line) (size int) {
	l, c := p.l, p.talk.partner
	if !l.mu.tryLock() {
		return 0
	}
	if in := &c.in; in.Pos == p.talk.pos && c.state != dead && !in.ending {
		if size = in.TakeLine(seen, message); size > 0 {
			p.talk.pos = in.Pos
			in.heat++
			l.count.ringReceived++
			l.count.messagesReceived++
			if in.Owes() {
				in.Publish()
			}
		}
	}
	p.talk.on = size > 0
	l.mu.unlock()
	return size
}

// SendLine is [Port.Send] for the first size bytes of message.
func (p *talker) SendLine(peer, lane int, message *ring.Line, size int) {
	l := p.l
	l.lock()
	c := l.conns[peer].Load()
	if c == nil || size > c.out.direct || !c.out.PutLine(uint32(labelOf(kindMessage, lane)), message, size) {
		l.unlock()
		(*Port)(p).Send(peer, lane, message[:size])
		return
	}
	c.link.mapper.Nudge(peer)
	l.count.ringSent++
	l.count.messagesSent++
	l.count.bytesSent += uint64(size)
	l.unlock()
}
