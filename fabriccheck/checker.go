package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/base/options"
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/launch/boot"
	"github.com/charmgo-hpc/charmgo/machine"
	"github.com/charmgo-hpc/charmgo/mempool"
)

// The lanes of messages.
const (
	laneChecked = iota // its checksum counts
	laneNote           // the same, and so does that of checker.noted
	laneTimed
	laneStop // ends a measurement
)

// A checker is one process's half of the check. The two compare notes through the
// launcher, so that the fabric under test carries only the traffic under test.
type checker struct {
	link
	session  *boot.Session
	given    *options.Set
	peer     int
	budget   time.Duration
	patience time.Duration
	wrap     func(*checker, machine.Device) machine.Device
	report   report
	adapters bool // both hosts have one
	random   *rand.PCG

	subject  string // what is being checked
	stepName atomic.Pointer[string]
	progress atomic.Uint64

	sent, received uint64 // sums of checksums, since the last settle
	arrived        int    // messages that nothing has waited for yet
	stopped        bool   // laneStop has come
	noted          []byte // memory that must be complete when a note arrives
	accesses       accesses
}

func newChecker(s *boot.Session, opts *options.Set, budget time.Duration) *checker {
	c := &checker{session: s, given: opts, peer: 1 - s.Rank, budget: budget, random: rand.NewPCG(1, uint64(s.Rank))}
	c.report.silent = s.Rank != 0
	c.begin("starting")
	return c
}

// begin names the step that a failure will be blamed on.
func (c *checker) begin(step string) { c.stepName.Store(&step) }

func (c *checker) step() string { return *c.stepName.Load() }

// trial does one size of the subject in both processes, compares the checksums,
// and returns by how much a counter has grown meanwhile.
func (c *checker) trial(size int, do func()) (growth func(counter string) uint64) {
	c.begin(c.subject + ", " + formatSize(size))
	before := c.layer.Stats() // the peer may start before the meeting is over here
	c.meet()
	do()
	c.settle()
	return c.growthSince(before)
}

func (c *checker) growthSince(before machine.Stats) func(counter string) uint64 {
	after := c.layer.Stats()
	return func(counter string) uint64 {
		from, _ := before.Value(counter)
		to, _ := after.Value(counter)
		return to - from
	}
}

// prove is a trial that must add at least so much to a counter.
func (c *checker) prove(size int, counter string, least int, do func()) {
	growth := c.trial(size, do)
	if growth(counter) >= uint64(least) {
		return
	}
	err := fmt.Errorf("the data came whole, but by another way: %s grew by %d, not %d", counter, growth(counter), least)
	if c.refused {
		err = fmt.Errorf("%w; memory could not be registered: raise ulimit -l", err)
	}
	c.abandon(err)
}

// settle compares what has come with what the peer has sent.
func (c *checker) settle() {
	type tally struct{ sent, refusals uint64 }
	mine, received := tally{sent: c.sent}, c.received
	mine.refusals, _ = c.layer.Stats().Value("pool.refused")
	c.sent, c.received = 0, 0
	theirs := swapValue(c, mine)
	c.refused = mine.refusals+theirs.refusals > 0
	if theirs.sent != received {
		c.abandon(fmt.Errorf("the data is corrupt: its checksum is %#x, and was %#x at the source", received, theirs.sent))
	}
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// checksum covers the length too. Checksums are added, as messages come in any order.
func checksum(data []byte) uint64 {
	return uint64(crc32.Update(uint32(len(data)), castagnoli, data))
}

// fill gives data a content that nothing has had before, so that stale bytes show.
func (c *checker) fill(data []byte) {
	for ; len(data) >= 8; data = data[8:] {
		binary.LittleEndian.PutUint64(data, c.random.Uint64())
	}
	for i := range data {
		data[i] = byte(c.random.Uint64())
	}
}

// send sends a new message, whose checksum counts.
func (c *checker) send(size int) {
	b := c.cache.Get(size)
	c.fill(b.Bytes())
	c.sent += checksum(b.Bytes())
	c.port.SendBuffer(c.peer, laneChecked, b)
}

// Packet is part of [machine.Sink].
func (c *checker) Packet(lane int, data []byte) {
	switch lane {
	case laneStop:
		c.stopped = true
		return
	case laneNote:
		c.received += checksum(c.noted) + checksum(data)
	case laneChecked:
		c.received += checksum(data)
	}
	c.arrived++
	c.progress.Add(1)
}

// Buffer is part of [machine.Sink].
func (c *checker) Buffer(lane int, b *mempool.Buffer) {
	c.Packet(lane, b.Bytes())
	c.cache.Put(b)
}

// expect waits for n messages.
func (c *checker) expect(n int) {
	c.until(func() bool { return c.arrived >= n })
	c.arrived -= n
}

// until polls without sleeping, so that only the check of waking depends on that.
func (c *checker) until(done func() bool) {
	for idle := 0; !done(); {
		if c.port.Poll() {
			idle = 0
		} else if idle++; idle > c.spins {
			yieldCPU()
		}
	}
	c.progress.Add(1)
}

// swap gives the peer some bytes through the launcher, and returns the peer's. The
// layer moves meanwhile, since the peer may need that to get here.
func (c *checker) swap(mine []byte) []byte {
	var all [][]byte
	ended := make(chan error, 1)
	go func() {
		var err error
		all, err = c.session.Exchange(0, mine)
		ended <- err
	}()
	for {
		for c.port != nil && c.port.Advance() && len(ended) == 0 {
		}
		select {
		case err := <-ended:
			c.must(err)
			c.progress.Add(1)
			return all[c.peer]
		case <-time.After(100 * time.Microsecond):
		}
	}
}

// swapValue is swap for a value without pointers.
func swapValue[T any](c *checker, mine T) T {
	theirs := c.swap(slices.Clone(raw.BytesOf(&mine)))
	if len(theirs) != raw.SizeOf[T]() {
		c.abandon(errors.New("the other process is out of step: is it another version of this program?"))
	}
	return raw.Load[T](theirs)
}

// meet waits for the peer to get as far.
func (c *checker) meet() { c.swap(nil) }

func (c *checker) must(err error) {
	if err != nil {
		c.abandon(err)
	}
}
