package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/base/ring"
	"github.com/charmgo-hpc/charmgo/machine"
)

// A protocol is one line of the report. Each runs in both directions.
type protocol struct {
	name string
	// rendezvous is the argument of basicOptions, or "" for the user's options alone.
	rendezvous string
	needs      machine.Capability // one of these, unless it is 0
	run        func(*checker) (detail string)
}

const eagerRing, lending = "eager ring", "lending"

// protocols has the simplest first, since the others are built on them.
var protocols = []protocol{
	{"single packets", "read", 0, (*checker).packets},
	{"fragments", "read", 0, (*checker).fragments},
	{"streams", "read", machine.CanStream, large("large.streamed")},
	{"read rendezvous", "read", machine.CanRead, large("large.read")},
	{"write rendezvous", "write", machine.CanWrite, large("large.write")},
	{lending, "auto", machine.CanMap, large("large.lent")},
	{eagerRing, "", machine.CanMap | machine.CanSignal | machine.CanPoll, (*checker).ring},
	{"put", "", 0, (*checker).puts},
	{"get", "", 0, (*checker).gets},
	{"put with a note", "", 0, (*checker).notes},
	{"fetch and add", "", 0, (*checker).fetchAdds},
	{"compare and swap", "", 0, (*checker).compareSwaps},
	{"swap", "", 0, (*checker).swaps},
	{"waking from sleep", "", 0, (*checker).waking},
	{"flood", "", 0, (*checker).flood},
}

func (c *checker) check(p protocol) {
	line := func(mark, detail string) { c.report.printf("%-3s %-18s %s\n", mark, p.name, detail) }
	c.greet()
	if p.needs != 0 && c.can&p.needs == 0 {
		line("-", c.transport+" lacks it")
		return
	}
	if p.rendezvous == "" {
		c.connect(nil)
	} else {
		c.connect(c.basicOptions(p.rendezvous))
	}
	if p.name == eagerRing && c.tune.RingPeers < 0 {
		line("-", "turned off by +ring-peers 0")
		return
	}
	c.greet()
	c.subject = p.name
	detail := p.run(c)
	c.meet() // the peer has found no fault either
	line("ok", detail)
}

// pingPong sends so many messages each way, one at a time.
func (c *checker) pingPong(size, rounds int) {
	for range rounds {
		if c.session.Rank == 0 {
			c.send(size)
			c.expect(1)
		} else {
			c.expect(1)
			c.send(size)
		}
	}
}

// messages proves that those of each size go by the protocol that a counter counts.
func (c *checker) messages(counter string, sizes ...int) string {
	const rounds = 2 // the second uses memory again
	for _, size := range sizes {
		c.prove(size, counter, rounds, func() { c.pingPong(size, rounds) })
	}
	return formatSizes(sizes)
}

// packetRoom is what a packet surely holds, after its header and a checksum.
func (c *checker) packetRoom() int { return c.tune.PacketBytes - 16 }

func (c *checker) packets() string {
	const beyondInline = 300
	return c.messages("packets.sent", 1, 8, beyondInline, c.packetRoom())
}

func (c *checker) fragments() string {
	return c.messages("packets.fragmented", c.tune.PacketBytes+1, c.tune.RendezvousBytes)
}

// largeSize is odd, and can be registered under the usual limit of 8 MiB.
const largeSize = 250_001

func large(counter string) func(*checker) string {
	return func(c *checker) string {
		return c.messages(counter, c.tune.RendezvousBytes+1, max(largeSize, 2*c.tune.RendezvousBytes))
	}
}

func (c *checker) ring() string {
	for tries, open := 0, false; !open; tries++ {
		if tries == 20 {
			c.abandon(errors.New("no ring has opened; is there memory to register (ulimit -l)?"))
		}
		mine := c.trial(8, func() { c.pingPong(8, c.tune.RingAfter) })("ring.sent") > 0
		open = swapValue(c, mine) && mine
	}
	largest := min(c.tune.RingMessage, ring.Fits(c.tune.RingBytes)/2, c.packetRoom(), c.tune.RendezvousBytes)
	sizes := []int{min(8, largest), largest}
	for _, size := range sizes {
		// More than the ring holds of the largest, so that its room must come back.
		least := min(c.tune.RingBytes/largest+1, 256)
		c.prove(size, "ring.sent", least, func() { c.pingPong(size, 2*least+8) })
	}
	return formatSizes(sizes)
}

func (c *checker) waking() string {
	const rounds = 3
	quickest := time.Hour
	c.prove(8, "messages.received", 2*rounds, func() {
		for i := range 2 * rounds {
			if i%2 == c.session.Rank {
				c.sleepUntilMessage()
				c.send(8)
				continue
			}
			c.meet()
			asleep := time.Now().Add(min(c.budget/2, 25*time.Millisecond))
			c.until(func() bool { return time.Now().After(asleep) })
			began := time.Now()
			c.send(8)
			c.expect(1)
			quickest = min(quickest, time.Since(began))
		}
	})
	return fmt.Sprintf("a round trip takes %s µs", formatFigure(max(quickest, swapValue(c, quickest)).Seconds()*1e6))
}

// sleepUntilMessage tells the peer when it has armed the layer, and from then on
// polls only after a wake-up.
func (c *checker) sleepUntilMessage() {
	arm := func() {
		for c.arrived == 0 && (c.port.Poll() || !c.layer.Arm()) {
			yieldCPU()
		}
	}
	select {
	case <-c.layer.Wake(): // an old one
	default:
	}
	arm()
	_, err := c.session.Exchange(0, nil)
	c.must(err)
	for c.arrived == 0 {
		<-c.layer.Wake()
		arm()
	}
	c.arrived--
}

// flood has both send more than there are tokens and receives, and poll only when they must.
func (c *checker) flood() string {
	const count = 1200
	mixed := []int{8, 100, 8, 1000, 24, 8, c.packetRoom() / 2, 8}
	c.prove(largeSize, "messages.received", count, func() {
		for i := range count {
			switch {
			case i%300 == 0:
				c.send(largeSize)
			case i%100 == 0:
				c.send(c.tune.PacketBytes + 1)
			default:
				c.send(mixed[i%len(mixed)])
			}
			c.until(func() bool { return !c.port.Throttle(c.peer) })
		}
		c.expect(count)
	})
	return fmt.Sprintf("%d messages each way at once, 8 B to %s", count, formatSize(largeSize))
}
