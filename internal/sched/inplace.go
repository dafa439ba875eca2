package sched

import (
	"bytes"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/base/ring"
	"github.com/charmgo-hpc/charmgo/internal/base/spin"
)

// A method that waits for one short message, on a PE with nothing else to do, may take that itself. It saves two
// switches of coroutines and a turn of the scheduler, which together cost more than the message's way between cores.

const (
	// inPlaceChecks is how often such a method looks, if the PE has a CPU to itself.
	inPlaceChecks = directPolls * directChecks
	// inPlaceFor is how long waits may go on ending so, before the scheduler has a turn.
	inPlaceFor   = 50 * time.Microsecond
	untimedWaits = 7
)

// inPlace is a PE's state of that.
type inPlace struct {
	line    ring.Line
	until   time.Duration
	untimed int // waits before the clock is read again
}

// ReceiveInPlace returns the rest of a message from a PE, whose payload begins with start, if that is the next to come, and
// comes within a moment. It is valid until the next call. Otherwise the caller must wait, and the message's handler runs.
func (p *PE) ReceiveInPlace(from int, h Header, start []byte) (rest []byte, ok bool) {
	if p.queue.pending() || !p.Plain() {
		return nil, false
	}
	near := p.node.near(from) != nil
	if !near && p.router.lines != nil {
		peer, _ := p.node.split(from)
		p.router.lines.Await(peer)
	}
	expected, _ := p.expectLine()
	if !near && !expected.Valid() {
		return nil, false
	}
	if p.isDueATurn() {
		p.Attend()
		return nil, false
	}
	checks := inPlaceChecks
	if p.node.cfg.Crowded {
		checks = 1
	}
	batch := p.inPlace.line[:p.takeLine(expected, &p.inPlace.line, checks)]
	if len(batch) == 0 {
		return nil, false
	}
	header, payload, after, whole := cut(batch)
	if !whole || header&^sizeMask != h || len(after) > 0 || !bytes.HasPrefix(payload, start) {
		p.queue.acceptCopy(batch, false)
		return nil, false
	}
	p.Release() // counts it as received, but not as one of the batch that is running
	return payload[len(start):], true
}

// isDueATurn reports whether the scheduler is. While waits follow each other quickly, only a few read the clock.
func (p *PE) isDueATurn() bool {
	x := &p.inPlace
	if x.untimed > 0 {
		x.untimed--
		return p.pacer.attention.Load()
	}
	now := p.Now()
	if now > x.until {
		x.until = now + inPlaceFor
		return true
	}
	x.untimed = untimedWaits
	return false
}

// expectLine returns where the PE's next message from the network is likeliest. It reports false if that could be anywhere.
func (p *PE) expectLine() (expected ring.Expected, ok bool) {
	if p.router.lines != nil {
		expected = p.router.lines.Expect(p.lane)
	}
	return expected, expected.Valid() || p.router.port == nil
}

// takeLine watches that place and the inbox until either has a batch. It takes one that fits a line, and returns its size.
func (p *PE) takeLine(expected ring.Expected, line *ring.Line, checks int) (size int) {
	s, mark := p.inbox.slot(p.inbox.head), writtenMark(p.inbox.head)
	for range checks {
		if expected.Valid() && expected.Arrived() {
			return p.router.lines.TakeLine(expected, line)
		}
		if s.written.Load() == mark {
			return p.inbox.takeLine(s, line)
		}
		spin.Relax()
	}
	return 0
}

// ReserveAtOnce is Reserve for a message that another PE waits for. A small one skips the outbox.
func (p *PE) ReserveAtOnce(to int, h Header, n int) []byte {
	if n > p.plainBytes || to == p.id {
		return p.Reserve(to, h, n)
	}
	p.atOnce.makeWriter()
	return p.begin(p.atOnce.take(to), h, n)
}
