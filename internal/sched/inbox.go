package sched

import (
	"sync"
	"sync/atomic"

	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/base/ring"
	"github.com/charmgo-hpc/charmgo/internal/base/spin"
	"github.com/charmgo-hpc/charmgo/mempool"
)

// A slot is two cache lines, and a short batch touches only the first.
const (
	lineBytes       = 64
	slotHeaderBytes = 8
	firstLineBytes  = lineBytes - slotHeaderBytes
	slotBytes       = firstLineBytes + lineBytes - wordBytes // a pointer ends the slot
)

// padding keeps apart what different cores write. It is two lines, since a core that
// misses one line also fetches its neighbour.
type padding [2 * lineBytes]byte

// inbox carries batches to a PE from any goroutine of its process. The ring
// takes no lock. What does not fit goes on a list, and later batches follow it
// there until the PE has caught up.
//
// A position counts slots from the start of the job, over all laps of the ring.
type inbox struct {
	slots []slot // a power of two
	wake  func() // is called after an addition, while asleep is set
	_     padding

	// The senders write these.
	tail      atomic.Uint64 // the next position to claim
	freedSeen atomic.Uint64 // a copy of freed, read again only when the ring looks full
	_         padding

	// The PE writes these.
	head      uint64        // the next position to read
	freed     atomic.Uint64 // a recent value of head
	lastFreed uint64        // freed, for reading without an atomic load
	_         padding

	bytes     atomic.Int64 // in buffers that the PE has not taken in
	stalled   atomic.Bool  // the PE itself waits for room to send, and is too far behind to take in
	neglected atomic.Bool  // the watcher has found the PE in a long method
	_         padding

	asleep  atomic.Bool
	spilled atomic.Bool           // spill or posts has something
	knocks  atomic.Pointer[Knock] // the newest
	mu      sync.Mutex
	spill   []bufferedBatch
	posts   []func()
	_       padding
}

type slot struct {
	written    atomic.Uint32 // becomes writtenMark(position) after the other fields are set
	size       uint16        // of the batch, which goes on in the data of the next slots
	priorities bool
	buffered   bool // the batch is in buf
	data       [slotBytes]byte
	buf        *mempool.Buffer
}

// fill copies as much of batch as s holds.
func (s *slot) fill(batch []byte) {
	if len(batch) >= slotBytes {
		moveSlot(&s.data, (*[slotBytes]byte)(batch))
	} else {
		copy(s.data[:], batch)
	}
}

// moveSlot is *to = *from in pieces that are short enough for the compiler to copy without a call.
func moveSlot(to, from *[slotBytes]byte) {
	type pieces [7][slotBytes / 7]byte
	t, f := raw.View[pieces](to[:]), raw.View[pieces](from[:])
	t[4] = f[4]
	t[5] = f[5]
	t[6] = f[6]
	t[0] = f[0] // a slot's first line is last, or the PE that polls it would take it back meanwhile
	t[1] = f[1]
	t[2] = f[2]
	t[3] = f[3]
}

// writtenMark differs from lap to lap, and from the zero of a new slot.
func writtenMark(position uint64) uint32 { return uint32(position + 1) }

// slotsFor returns how many slots a batch of n bytes takes.
func slotsFor(n int) uint64 { return uint64(max(n-1, 0)/slotBytes + 1) }

// init makes an empty ring, as it would be after origin slots had been used.
func (in *inbox) init(slots int, origin uint64) {
	in.slots = make([]slot, slots)
	in.head = origin
	in.lastFreed = origin
	in.tail.Store(origin)
	in.freed.Store(origin)
	in.freedSeen.Store(origin)
	for back := range min(origin, uint64(slots)) {
		at := origin - 1 - back
		in.slot(at).written.Store(writtenMark(at))
	}
}

func (in *inbox) slot(at uint64) *slot { return &in.slots[at&uint64(len(in.slots)-1)] }

// stretch returns n slots from a position, or fewer at the end of the ring.
func (in *inbox) stretch(at, n uint64) []slot {
	rest := in.slots[at&uint64(len(in.slots)-1):]
	return rest[:min(n, uint64(len(rest)))]
}

// holds reports whether the ring can be filled up to end, once it is read up to freed.
func (in *inbox) holds(end, freed uint64) bool { return int64(end-freed) <= int64(len(in.slots)) }

// claim returns the position of n free slots.
func (in *inbox) claim(n uint64) (at uint64, ok bool) {
	for !in.spilled.Load() {
		at := in.tail.Load()
		if !in.holds(at+n, in.freedSeen.Load()) {
			freed := in.freed.Load()
			if !in.holds(at+n, freed) {
				break
			}
			in.freedSeen.Store(freed)
		}
		if in.tail.CompareAndSwap(at, at+n) {
			return at, true
		}
	}
	return 0, false
}

// putCopy adds a copy of batch.
func (in *inbox) putCopy(cache *mempool.Cache, batch []byte, priorities bool) {
	if n := slotsFor(len(batch)); len(batch) <= SmallBytes {
		if at, ok := in.claim(n); ok {
			// The first slot is written last, since the PE is polling it.
			for i := uint64(1); i < n; i++ {
				in.slot(at + i).fill(batch[i*slotBytes:])
			}
			s := in.slot(at)
			s.fill(batch)
			s.size = uint16(len(batch))
			s.priorities, s.buffered = priorities, false
			spin.Signal32(&s.written, writtenMark(at))
			in.wakeIfAsleep()
			// Prefetch for another like it, but leave the PE the slot that it will poll.
			if n > 1 && in.holds(at+2*n, in.freedSeen.Load()) {
				spin.Claim(in.stretch(at+n+1, n-1))
			}
			return
		}
	}
	buf := cache.Get(len(batch))
	copy(buf.Bytes(), batch)
	in.put(bufferedBatch{buf, priorities})
}

func (in *inbox) put(b bufferedBatch) {
	in.bytes.Add(int64(len(b.buf.Bytes())))
	if at, ok := in.claim(1); ok {
		s := in.slot(at)
		s.buf = b.buf
		s.size = 0
		s.priorities, s.buffered = b.priorities, true
		spin.Signal32(&s.written, writtenMark(at))
	} else {
		in.mu.Lock()
		in.spill = append(in.spill, b)
		in.spilled.Store(true)
		in.mu.Unlock()
	}
	in.wakeIfAsleep()
}

func (in *inbox) post(f func()) {
	in.mu.Lock()
	in.posts = append(in.posts, f)
	in.spilled.Store(true)
	in.mu.Unlock()
	in.wakeIfAsleep()
}

func (in *inbox) wakeIfAsleep() {
	if in.asleep.Load() {
		in.wake()
	}
}

// The rest is for the PE's own goroutine.

// ready reports whether the first unread slot has been written.
func (in *inbox) ready() bool { return in.slot(in.head).written.Load() == writtenMark(in.head) }

func (in *inbox) waiting() bool { return in.ready() || in.spilled.Load() || in.knocked() }

// advance passes n slots that have been read. The senders are told only now and then,
// since that takes a cache line from them.
func (in *inbox) advance(n uint64) {
	in.head += n
	if in.head-in.lastFreed >= uint64(len(in.slots))/4 {
		in.lastFreed = in.head
		in.freed.Store(in.head)
	}
}

// takeLine takes the batch in s, the first unread slot, if it lies in one cache line and
// needs no sorting. It returns the size, or 0 if it leaves the batch there.
func (in *inbox) takeLine(s *slot, line *ring.Line) int {
	if s.buffered || s.priorities || s.size > firstLineBytes {
		return 0
	}
	size := int(s.size)
	*(*[firstLineBytes]byte)(line[:]) = [firstLineBytes]byte(s.data[:])
	in.advance(1)
	return size
}

// takeSlot is takeLine for a batch that ends in s. It is apart so that takeLine inlines.
func (in *inbox) takeSlot(s *slot, to *[slotBytes]byte) int {
	if s.buffered || s.priorities || s.size > slotBytes {
		return 0
	}
	size := int(s.size)
	moveSlot(to, &s.data)
	in.advance(1)
	return size
}

// gather copies the batch that starts in the first unread slot.
func (in *inbox) gather(batch []byte) {
	spin.Fetch(in.stretch(in.head, slotsFor(len(batch))))
	at := in.head
	for ; len(batch) > slotBytes; at++ {
		moveSlot((*[slotBytes]byte)(batch), &in.slot(at).data)
		batch = batch[slotBytes:]
	}
	copy(batch, in.slot(at).data[:])
}

// drain moves what has arrived to q: at most one lap of the ring, then the lists.
func (in *inbox) drain(q *runQueue) {
	if in.knocked() {
		in.drainKnocks(q)
	}
	for end := in.head + uint64(len(in.slots)); in.head < end && in.ready(); {
		s := in.slot(in.head)
		// A PE with no work takes one batch, unless priorities are in use: looking
		// at the next slot would pull in a line that its sender is about to write.
		enough, size := !q.pending() && !s.priorities, int(s.size)
		switch {
		case s.buffered:
			buf := s.buf
			s.buf = nil
			in.handOver(bufferedBatch{buf, s.priorities}, q)
		case size <= slotBytes:
			q.acceptCopy(s.data[:size], s.priorities)
		case s.priorities:
			whole := q.cache.Get(size)
			in.gather(whole.Bytes())
			q.accept(bufferedBatch{whole, true})
		default:
			in.gather(q.extend(size))
		}
		in.advance(slotsFor(size))
		if enough && !in.spilled.Load() {
			return
		}
	}
	if in.spilled.Load() {
		in.drainLists(q)
	}
}

func (in *inbox) drainLists(q *runQueue) {
	in.mu.Lock()
	spill, posts := in.spill, in.posts
	in.spill = nil
	in.posts = nil
	in.spilled.Store(false)
	in.mu.Unlock()
	for _, b := range spill {
		in.handOver(b, q)
	}
	for _, f := range posts {
		q.tasks.PushBack(Func(f))
	}
}

func (in *inbox) handOver(b bufferedBatch, q *runQueue) {
	in.bytes.Add(-int64(len(b.buf.Bytes())))
	q.accept(b)
}
