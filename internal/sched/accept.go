package sched

import (
	"fmt"

	"github.com/charmgo-hpc/charmgo/mempool"
)

// readAheadBytes is how much a PE that could be running its messages takes in
// before it has run them. Stopping there slows the senders.
const readAheadBytes = 4 << 20

// takeIn moves arrivals into the queues, and runs no handler.
func (p *PE) takeIn() {
	before := p.queue.added()
	if p.port != nil && p.port.Poll() {
		p.emptyPolls = 0
		p.forward()
	} else {
		p.emptyPolls = min(p.emptyPolls+1, maxEmptyPolls)
	}
	if p.inbox.waiting() {
		p.drainInbox()
	}
	if n := p.queue.added() - before; n > 0 {
		p.readAt = max(p.readAt, p.queue.taken) + n
	}
}

func (p *PE) behind() bool { return p.readAt-p.queue.taken > readAheadBytes }

func (p *PE) acceptCopy(batch []byte, mixed bool) {
	if mixed {
		p.sort(batch, nil)
	} else {
		copy(p.queue.extend(span(len(batch)-wordBytes)), batch)
	}
}

func (p *PE) accept(b *mempool.Buffer, mixed bool) {
	if mixed {
		p.sort(b.Bytes(), b)
		p.cache.Put(b)
	} else {
		p.queue.addBuffer(b)
		p.checkBacklog()
	}
}

// sort splits a batch between the two queues. b, if not nil, holds the batch.
func (p *PE) sort(batch []byte, b *mempool.Buffer) {
	for len(batch) > 0 {
		h, body, rest, ok := cut(batch)
		switch {
		case !ok || h&hasPriority != 0 && len(body) < wordBytes:
			p.malformed()
			return
		case h&hasPriority == 0:
			copy(p.queue.extend(span(len(body))), batch)
		default:
			r := ranked{header: h, buf: b, body: body[wordBytes:]}
			if b != nil && 2*len(body) >= len(b.Bytes()) {
				b.Retain()
			} else {
				r.buf = p.cache.Get(len(body))
				r.body = r.buf.Bytes()[:copy(r.buf.Bytes(), r.body)]
			}
			p.ranked.Push(int64(Word(body, 0)), r)
			p.rankedBytes += int64(len(r.body))
			p.interrupted = true
		}
		batch = rest
	}
	p.checkBacklog()
}

func (p *PE) malformed() { p.node.Fail(fmt.Errorf("PE %d got a malformed message", p.id)) }

// checkBacklog ends the job if the queues are over their limit, not counting
// the largest message, so that the limit is not also one on size.
func (p *PE) checkBacklog() {
	total, limit := p.queue.bytes()+p.rankedBytes, p.node.cfg.QueueLimit
	if limit == 0 || total <= limit || p.node.Ended() {
		return
	}
	type tally struct{ messages, bytes int }
	tallies := map[Header]tally{}
	var fullest Header
	largest := 0
	count := func(h Header) {
		key := Head(h.kind(), h.label())
		tallies[key] = tally{tallies[key].messages + 1, tallies[key].bytes + h.size()}
		if tallies[key].bytes > tallies[fullest].bytes {
			fullest = key
		}
		largest = max(largest, h.size())
	}
	p.queue.each(func(batch []byte) {
		for h, _, rest, ok := cut(batch); ok; h, _, rest, ok = cut(rest) {
			count(h)
		}
	})
	for i := range p.ranked.Len() {
		count(p.ranked.At(i).header)
	}
	if total-int64(largest) > limit {
		t := tallies[fullest]
		p.node.Fail(fmt.Errorf("PE %d has %d bytes of messages queued, over the limit of %d (+queue-limit); the fullest is %s, with %d messages of %d bytes in all",
			p.id, total, limit, p.node.name(fullest), t.messages, t.bytes))
	}
}
