package main

import (
	"cmp"
	"fmt"

	"github.com/charmgo-hpc/charmgo/internal/base/ring"
	"github.com/charmgo-hpc/charmgo/machine"
)

// margin surrounds the bytes of an access, and must stay zero.
const margin = 64

// A window is a region of this process, and the like one of its peer.
type window struct {
	region         *machine.Region
	peer           machine.Handle
	target, source []byte // the region's halves, margins included
}

func windowBytes(size int) int { return 2 * (size + 2*margin) }

func inner(half []byte) []byte { return half[margin : len(half)-margin] }

// open pairs r, of windowBytes, with the peer's.
func (c *checker) open(r *machine.Region) window {
	mem := r.Bytes()
	return window{r, swapValue(c, r.Handle()), mem[:len(mem)/2], mem[len(mem)/2:]}
}

// expose opens a window of Go memory, which even shm reaches only through its device.
func (c *checker) expose(size int) window {
	return c.open(c.layer.Expose(make([]byte, windowBytes(size))))
}

func (c *checker) withdraw(w window) {
	c.meet()
	c.started(c.port.Withdraw(w.region, c.notify()))
	c.finish()
	c.meet()
}

// accesses is the [machine.Completer] of all that are under way.
type accesses struct {
	pending int
	old     uint64 // what the latest atomic found
	err     error
}

// SourceFree is part of [machine.Completer].
func (*accesses) SourceFree(uint64) {}

// Complete is part of [machine.Completer].
func (a *accesses) Complete(_, old uint64, err error) {
	a.pending--
	a.old = old
	a.err = cmp.Or(a.err, err)
}

func (c *checker) notify() machine.Notify { return machine.Notify{To: &c.accesses} }

// started takes the results of starting an access.
func (c *checker) started(finished bool, err error) {
	c.must(err)
	if !finished {
		c.accesses.pending++
	}
}

// finish waits for every access that has been started.
func (c *checker) finish() {
	c.until(func() bool { return c.accesses.pending == 0 })
	c.must(c.accesses.err)
}

func (c *checker) startPut(w window, note *machine.Note) {
	c.started(c.port.Write(w.peer, margin, inner(w.source), note, c.notify()))
}

func (c *checker) startGet(w window) {
	c.started(c.port.Read(w.peer, len(w.target)+margin, inner(w.target), c.notify()))
}

// prepare gives both sources a new content, which is to reach the other's target.
func (c *checker) prepare(w window) {
	c.fill(inner(w.source))
	c.sent += checksum(w.source)
	c.meet()
}

func (c *checker) put(w window) {
	c.prepare(w)
	c.startPut(w, nil)
	c.finish()
	c.meet()
	c.received += checksum(w.target)
}

func (c *checker) get(w window) {
	c.prepare(w)
	c.startGet(w)
	c.finish()
	c.received += checksum(w.target)
}

// putWithNote has the target summed as the note arrives, which must be after the data.
func (c *checker) putWithNote(w window) {
	note := &machine.Note{Lane: laneNote, Data: make([]byte, 8)}
	c.fill(note.Data)
	c.sent += checksum(note.Data)
	c.noted = w.target
	c.prepare(w)
	c.startPut(w, note)
	c.finish()
	c.expect(1)
}

// A way is how accesses travel: the counter that shows it, and words for the report.
type way struct{ counter, words string }

const byMessages = "remote.emulated"

func (c *checker) wayOf(need machine.Capability) way {
	switch {
	case c.can&need == 0:
		return way{byMessages, "by messages; " + c.transport + " lacks its own"}
	case c.tune.Checksum:
		return way{byMessages, "by messages; +checksum turns off " + c.transport + "'s own"}
	}
	return way{"remote.native", "by " + c.transport + " itself"}
}

func (c *checker) copies(how way, access func(window), sizes ...int) string {
	for _, size := range sizes {
		w := c.expose(size)
		c.prove(size, how.counter, 1, func() { access(w) })
		c.withdraw(w)
	}
	return formatSizes(sizes) + ", " + how.words
}

func (c *checker) puts() string {
	return c.copies(c.wayOf(machine.CanWrite), c.put, 1, 4096, largeSize)
}

func (c *checker) gets() string { return c.copies(c.wayOf(machine.CanRead), c.get, 1, 4096, largeSize) }

func (c *checker) notes() string {
	return c.copies(way{byMessages, "in one packet; "}, c.putWithNote, 8) +
		c.copies(c.wayOf(machine.CanWrite), c.putWithNote, max(largeSize, c.tune.PacketBytes))
}

const atomicRounds = 32

// atomics runs do, which works on the first word of the peer's window.
func (c *checker) atomics(how way, do func(w window)) string {
	w := c.expose(8)
	c.prove(8, how.counter, atomicRounds, func() { do(w) })
	c.withdraw(w)
	return how.words
}

// atomic returns what an operation finds. meanwhile runs while it is under way.
func (c *checker) atomic(w window, op machine.AtomicOp, operand, compare uint64, meanwhile func()) uint64 {
	old, finished, err := c.port.Atomic(w.peer, 0, op, operand, compare, c.notify())
	c.started(finished, err)
	if finished {
		return old
	}
	c.until(func() bool {
		meanwhile()
		return c.accesses.pending == 0
	})
	c.must(c.accesses.err)
	return c.accesses.old
}

func (c *checker) wantWord(got, want uint64) {
	if got != want {
		c.abandon(fmt.Errorf("the data is corrupt: the word is %#x, and should be %#x", got, want))
	}
}

// fetchAdds adds to the low half of the peer's word, while the peer's processor adds
// to the high half. An adapter that is not atomic against that loses some.
func (c *checker) fetchAdds() string {
	const step, ownStep = 0x010203, 1 << 32
	return c.atomics(c.wayOf(machine.CanAtomics), func(w window) {
		own, word := uint64(0), ring.Word(w.target, 0)
		addOwn := func() {
			word.Add(ownStep)
			own += ownStep
		}
		for i := range uint64(atomicRounds) {
			c.wantWord(c.atomic(w, machine.FetchAdd, step, 0, addOwn)%ownStep, i*step)
		}
		c.meet()
		c.wantWord(word.Load(), own+atomicRounds*step)
	})
}

// exchanges stores one value after another, by a function that returns what it found.
func (c *checker) exchanges(how way, store func(w window, value, last uint64) uint64) string {
	return c.atomics(how, func(w window) {
		var last uint64
		for range atomicRounds {
			value := c.random.Uint64()
			c.wantWord(store(w, value, last), last)
			last = value
		}
		want := swapValue(c, last)
		c.wantWord(ring.Word(w.target, 0).Load(), want)
	})
}

func (c *checker) compareSwaps() string {
	return c.exchanges(c.wayOf(machine.CanAtomics), func(w window, value, last uint64) uint64 {
		c.wantWord(c.atomic(w, machine.CompareSwap, ^value, ^last, func() {}), last) // this one must store nothing
		return c.atomic(w, machine.CompareSwap, value, last, func() {})
	})
}

func (c *checker) swaps() string {
	return c.exchanges(way{byMessages, "by messages, as on every transport"}, func(w window, value, _ uint64) uint64 {
		return c.atomic(w, machine.Swap, value, 0, func() {})
	})
}
