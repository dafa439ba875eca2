package main

import (
	"time"

	"github.com/charmgo-hpc/charmgo/mempool"
)

var measuredSizes = []int{8, 64, 512, 4 << 10, 32 << 10, 256 << 10, 1 << 20, 4 << 20, 16 << 20, 64 << 20}

// slowRow is the time of one size, in budgets, after which no larger is tried.
const slowRow = 30

func (c *checker) measureAll() {
	const row = "%8s %10s %10s %10s %10s  %s\n"
	c.connect(nil)
	c.greet()
	c.report.printf("\n"+row, "size", "one way µs", "send MB/s", "put MB/s", "get MB/s", "sent as")
	before := c.layer.Stats()
	for i, size := range measuredSizes {
		began := time.Now()
		latency, sends, protocol := c.measureMessages(size)
		puts, gets := c.measureAccesses(size)
		rate := func(each float64) string { return formatFigure(float64(size) / each / 1e6) }
		sendRate := rate(sends)
		if protocol == lending {
			sendRate = "no copy"
		}
		c.report.printf(row, formatSize(size), formatFigure(latency*1e6), sendRate, rate(puts), rate(gets), protocol)
		slow := time.Since(began) > slowRow*c.budget
		if slow = swapValue(c, slow) || slow; slow && i+1 < len(measuredSizes) {
			c.report.printf("Larger sizes would take long, and are left out; a longer -time allows them.\n")
			break
		}
	}
	if n := c.growthSince(before)(c.transport + ".striped-requests"); n > 0 {
		c.report.printf("%d requests were parts of transfers that were spread over several adapters.\n", n)
	}
	if c.refused {
		c.report.printf("Some memory could not be registered, which slows the largest sizes: raise ulimit -l.\n")
	}
}

// depth returns how many transfers of a size a measurement of bandwidth has under way.
func depth(size int) int { return min(max((4<<20)/size, 2), 64) }

// measureMessages returns the seconds of a message one way, and of each in a stream of them.
func (c *checker) measureMessages(size int) (latency, each float64, protocol string) {
	c.subject = "measuring messages"
	c.trial(size, func() { c.pingPong(size, 1) }) // what is timed is not summed, so this one is
	b := c.cache.Get(size)
	defer c.cache.Put(b)
	c.fill(b.Bytes())
	growth := c.trial(size, func() {
		latency = c.timed(1, func() { c.sendTimed(b) }, func() {
			c.sendTimed(b)
			c.expect(1)
		}) / 2
	})
	n := depth(size)
	c.trial(size, func() {
		each = c.timed(n, func() { c.port.Send(c.peer, laneTimed, nil) }, func() {
			for range n {
				c.sendTimed(b)
			}
			c.expect(1)
		}) / float64(n)
	})
	return latency, each, protocolOf(growth)
}

func (c *checker) sendTimed(b *mempool.Buffer) {
	b.Retain()
	c.port.SendBuffer(c.peer, laneTimed, b)
}

// protocolOf names what carried a ping-pong. Large messages have small ones around them.
func protocolOf(growth func(counter string) uint64) string {
	for _, p := range []struct{ counter, name string }{
		{"packets.fragmented", "fragments"}, {"large.lent", lending}, {"large.streamed", "streams"},
		{"large.read", "read rendezvous"}, {"large.write", "write rendezvous"},
	} {
		if growth(p.counter) > 0 {
			return p.name
		}
	}
	if growth("ring.sent") > growth("packets.sent") {
		return eagerRing
	}
	return "single packets"
}

// measureAccesses returns the seconds of each in a stream of puts, and of gets.
func (c *checker) measureAccesses(size int) (put, get float64) {
	c.begin("allocating a region for " + formatSize(size))
	region, err := c.layer.Allocate(windowBytes(size))
	c.must(err)
	w, n := c.open(region), depth(size)
	measure := func(checked func(window), start func()) (each float64) {
		c.trial(size, func() { checked(w) })
		c.trial(size, func() {
			each = c.timed(1, nil, func() {
				for range n {
					start()
				}
				c.finish()
			}) / float64(n)
		})
		return each
	}
	c.subject = "measuring puts"
	put = measure(c.put, func() { c.startPut(w, nil) })
	c.subject = "measuring gets"
	get = measure(c.get, func() { c.startGet(w) })
	c.withdraw(w)
	return put, get
}

// timed has process 0 run round for about the budget, and returns there the seconds
// of one. Process 1 calls answer after each so many messages. Batches double and only
// the last counts, so that what the first rounds set up does not.
func (c *checker) timed(messages int, answer, round func()) float64 {
	if c.session.Rank == 1 {
		for {
			c.until(func() bool { return c.stopped || c.arrived >= messages })
			if c.stopped {
				c.stopped = false
				return 0
			}
			c.arrived -= messages
			answer()
		}
	}
	defer c.port.Send(c.peer, laneStop, nil)
	for rounds := 1; ; rounds *= 2 {
		began := time.Now()
		for range rounds {
			round()
		}
		if took := time.Since(began); took > c.budget/3 && rounds > 1 {
			return took.Seconds() / float64(rounds)
		}
	}
}
