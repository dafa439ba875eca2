package sched

import (
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/charmgo-hpc/charmgo/internal/base/spin"
	"github.com/charmgo-hpc/charmgo/mempool"
)

const (
	inboxSlots = 512
	slotBytes  = 112 // makes a slot two cache lines; a short batch touches only the first

	firstLineBytes = slotBytes - 64
)

type cacheLine [64]byte

// inbox carries batches to a PE from any goroutine of its process. The ring
// takes no lock. What does not fit goes on a list, and later batches follow it
// there until the PE has caught up.
type inbox struct {
	slots *[inboxSlots]slot
	wake  chan struct{}
	_     cacheLine

	tail     atomic.Uint64 // the next slot to claim
	headSeen atomic.Uint64 // the senders' copy of freed
	_        cacheLine

	head, published uint64
	freed           atomic.Uint64
	_               cacheLine

	bytes atomic.Int64 // in buffers that the PE has not taken in
	_     cacheLine

	asleep  atomic.Bool
	spilled atomic.Bool
	mu      sync.Mutex
	spill   []parcel
	posts   []func()
	_       cacheLine
}

type slot struct {
	turn  atomic.Uint32 // its position plus one, once it is written; wraps
	size  uint16        // of the batch, which goes on in the data of the next slots
	mixed bool
	buf   *mempool.Buffer // nil if the batch is in data
	data  [slotBytes]byte
}

type parcel struct {
	buf   *mempool.Buffer
	mixed bool
}

// slotsFor returns how many slots a batch of n bytes takes.
func slotsFor(n int) uint64 { return uint64(max(n-1, 0)/slotBytes + 1) }

// claim returns the position of n free slots.
func (in *inbox) claim(n uint64) (at uint64, ok bool) {
	for in.slots != nil && !in.spilled.Load() {
		at := in.tail.Load()
		if int64(at+n-in.headSeen.Load()) > inboxSlots {
			freed := in.freed.Load()
			if int64(at+n-freed) > inboxSlots {
				break
			}
			in.headSeen.Store(freed)
		}
		if in.tail.CompareAndSwap(at, at+n) {
			return at, true
		}
	}
	return 0, false
}

// putCopy adds a copy of batch.
func (in *inbox) putCopy(cache *mempool.Cache, batch []byte, mixed bool) {
	if len(batch) <= SmallBytes {
		if at, ok := in.claim(slotsFor(len(batch))); ok {
			// The first slot last: the PE is watching it.
			for i := uint64(1); i*slotBytes < uint64(len(batch)); i++ {
				copy(in.slots[(at+i)%inboxSlots].data[:], batch[i*slotBytes:])
			}
			s := &in.slots[at%inboxSlots]
			copy(s.data[:], batch)
			s.size, s.mixed = uint16(len(batch)), mixed
			spin.Signal32(&s.turn, uint32(at+1))
			in.rouse()
			// Get ready for another like it, but leave the PE the slot that it will watch.
			if n := slotsFor(len(batch)); n > 1 && int64(at+2*n-in.headSeen.Load()) <= inboxSlots {
				in.warm(at+n+1, n-1, spin.Claim)
			}
			return
		}
	}
	b := cache.Get(len(batch))
	copy(b.Bytes(), batch)
	in.put(b, mixed)
}

// warm starts to fetch n slots at once, short of the ring's end.
func (in *inbox) warm(at, n uint64, fetch func(unsafe.Pointer, int)) {
	at %= inboxSlots
	fetch(unsafe.Pointer(&in.slots[at]), int(min(n, inboxSlots-at))*int(unsafe.Sizeof(slot{})))
}

// put adds the batch in b, and takes one count of it.
func (in *inbox) put(b *mempool.Buffer, mixed bool) {
	in.bytes.Add(int64(len(b.Bytes())))
	if at, ok := in.claim(1); ok {
		s := &in.slots[at%inboxSlots]
		s.buf, s.size, s.mixed = b, 0, mixed
		spin.Signal32(&s.turn, uint32(at+1))
	} else {
		in.mu.Lock()
		in.spill = append(in.spill, parcel{b, mixed})
		in.spilled.Store(true)
		in.mu.Unlock()
	}
	in.rouse()
}

func (in *inbox) post(f func()) {
	in.mu.Lock()
	in.posts = append(in.posts, f)
	in.spilled.Store(true)
	in.mu.Unlock()
	in.rouse()
}

func (in *inbox) rouse() {
	if in.asleep.Load() {
		select {
		case in.wake <- struct{}{}:
		default:
		}
	}
}

// next returns the first unread slot, if it has been written.
func (in *inbox) next() *slot {
	if in.slots != nil {
		if s := &in.slots[in.head%inboxSlots]; s.turn.Load() == uint32(in.head+1) {
			return s
		}
	}
	return nil
}

// gather copies the batch that starts in the first unread slot.
func (in *inbox) gather(batch []byte) []byte {
	in.warm(in.head, slotsFor(len(batch)), spin.Fetch)
	for i, rest := in.head, batch; len(rest) > 0; i++ {
		rest = rest[copy(rest, in.slots[i%inboxSlots].data[:]):]
	}
	return batch
}

// advance frees n slots that have been read.
func (in *inbox) advance(n uint64) {
	if in.head += n; in.head-in.published >= inboxSlots/4 {
		in.published = in.head
		in.freed.Store(in.head)
	}
}

func (in *inbox) waiting() bool { return in.next() != nil || in.spilled.Load() }

// drainInbox moves what has arrived into the PE's own queues.
func (p *PE) drainInbox() {
	in := &p.inbox
	// A PE with no work takes one batch, unless priorities are in use: looking
	// at the next slot would pull in a line that its sender is about to write.
	for limit := in.head + inboxSlots; in.head < limit; {
		s := in.next()
		if s == nil {
			break
		}
		idle, n := !p.pending() && !s.mixed, int(s.size)
		switch b := s.buf; {
		case b != nil:
			s.buf = nil
			p.takeParcel(parcel{b, s.mixed})
		case n <= slotBytes:
			p.acceptCopy(s.data[:n], s.mixed)
		case s.mixed:
			var whole [SmallBytes]byte
			p.sort(in.gather(whole[:n]), nil)
		default:
			in.gather(p.queue.extend(span(n - wordBytes)))
		}
		if in.advance(slotsFor(n)); idle && !in.spilled.Load() {
			return
		}
	}
	if !in.spilled.Load() {
		return
	}
	in.mu.Lock()
	spill, posts := in.spill, in.posts
	in.spill, in.posts = nil, nil
	in.spilled.Store(false)
	in.mu.Unlock()
	for _, parcel := range spill {
		p.takeParcel(parcel)
	}
	for _, f := range posts {
		p.Defer(Func(f))
	}
}

func (p *PE) takeParcel(parcel parcel) {
	p.inbox.bytes.Add(-int64(len(parcel.buf.Bytes())))
	p.accept(parcel.buf, parcel.mixed)
}
