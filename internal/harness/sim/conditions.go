package sim

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/sched"
)

const (
	latency  = time.Microsecond
	stepCost = 100 * time.Nanosecond

	// A job of more PEs than this keeps its queues small, to save memory.
	fewPEs = 16
)

// conditions draws all that a run leaves to chance. Each seed has odds of its own, since
// some bugs need a calm run with one late message and others need disorder everywhere.
//
// A steady run has none of these: it is unbatched, and polls before each step.
type conditions struct {
	*rand.Rand
	steady bool

	origin  uint64 // where counters start: often just below 2^31 or 2^32
	batched bool   // or else each message is delayed by itself, even within a PE
	sizes   sched.Sizes
	traced  bool

	jitter time.Duration
	slowPE int // takes long over each step, and gets its messages late

	late      odds // a message takes far longer than most
	attend    odds // a PE polls before a step, though its pacing would not
	watch     odds // the watcher runs, between two steps or within one
	congested odds // the network has no room, so a sender takes in arrivals
	otherPoll odds // another PE of the process polls a batch from the network
	direct    odds // an idle PE tries to receive directly before it polls
	packet    odds // a copied message arrives as a packet, not in a buffer
}

// odds is a chance of one in so many. Zero is never.
type odds int

func (c *conditions) happens(o odds) bool { return o == 1 || o > 1 && c.IntN(int(o)) == 0 }

func pick[T any](c *conditions, choices ...T) T { return choices[c.IntN(len(choices))] }

func newConditions(cfg Config) *conditions {
	c := &conditions{Rand: rand.New(rand.NewPCG(cfg.Seed, 0x636861726d)), steady: cfg.Steady, attend: 1}
	if c.steady {
		return c
	}
	pes := cfg.Nodes * cfg.PPN
	c.origin = pick[uint64](c, 0, 1<<31-3, 1<<32-3)
	c.batched = c.IntN(5) < 3
	c.traced = c.happens(8)
	c.jitter = latency << c.IntN(8)
	c.slowPE = c.IntN(2 * pes)
	c.late = 4 << c.IntN(8)
	c.attend = pick[odds](c, 0, 0, 1, 4, 32)
	c.congested = pick[odds](c, 0, 0, 4, 32)
	c.direct = pick[odds](c, 1, 1, 2)
	c.packet = pick[odds](c, 1, 1, 2)
	if c.batched {
		c.sizes = c.drawSizes(pes)
		c.sizes.PieceBytes = [...]int{1 << 10, 8 << 10, 1 << 10, 256 << 10}[cfg.Seed%4]
		c.watch = pick[odds](c, 0, 2, 16, 128) * odds(cfg.PPN) // it visits every PE
		c.otherPoll = pick[odds](c, 0, 2, 8)
	}
	return c
}

// drawSizes returns queues that are mostly small enough for a short run to fill.
func (c *conditions) drawSizes(pes int) sched.Sizes {
	s := sched.Sizes{
		SmallBytes: pick(c, 64, 128, 256, 512),
		ChunkBytes: pick(c, 64, 256, 1024),
		Outboxes:   pick(c, 1, 2, 4),
		InboxSlots: pick(c, 2, 4, 16),
		ScopeSlots: 2,
		InboxBytes: math.MaxInt64, // a PE that waited for another would stop the one goroutine
	}
	if pes <= fewPEs && c.happens(3) {
		s.SmallBytes = sched.SmallBytes
		s.ChunkBytes = 8 * sched.SmallBytes
		s.Outboxes = fewPEs
		s.InboxSlots = 64
	}
	s.BatchBytes = s.SmallBytes * pick(c, 1, 2, 4)
	return s
}

func (c *conditions) upTo(d time.Duration) time.Duration { return time.Duration(c.Int64N(int64(d))) }

// delay returns how long a message takes between two PEs.
func (c *conditions) delay(from, to int) time.Duration {
	switch {
	case c.steady && from == to:
		return 0
	case c.steady:
		return latency
	case c.happens(c.late):
		return c.upTo(latency << (4 + c.IntN(9)))
	case to == c.slowPE:
		return c.upTo(8 * c.jitter)
	}
	return c.upTo(c.jitter)
}

// step returns how long a step takes, apart from its readings of the clock.
func (c *conditions) step(pe int) time.Duration {
	switch {
	case c.steady:
		return stepCost
	case pe == c.slowPE:
		return 1 + c.upTo(64*stepCost)
	}
	return 1 + c.upTo(4*stepCost)
}

// tick returns how long a reading of the clock takes.
func (c *conditions) tick() time.Duration {
	if c.steady {
		return 1
	}
	return 1 + c.upTo(50)
}
