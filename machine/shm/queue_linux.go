package shm

import (
	"math/bits"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/charmgo-hpc/charmgo/internal/base/ring"
)

// A queue's memory holds the fields below, then a ring whose labels are the senders'
// ranks, then a bit for each rank that waits for room. Each word that changes has a
// pair of cache lines to itself.
const (
	nameAt    = 0   // the owner's socket name, which proves whose memory this is
	addressAt = 120 // where the owner has mapped the queue
	asleepAt  = 128 // not 0 if the owner wants a wake-up at the next packet
	tailAt    = 256 // senders have claimed the ring up to this position
	wantedAt  = 384 // not 0 if some rank's bit is set
	ringAt    = 512

	ringSize = 256 << 10
)

// The limits of the layout. A constant that becomes negative does not compile.
const (
	linePair = 128

	_ = uint(asleepAt - (addressAt + 8))
	_ = uint(tailAt - (asleepAt + linePair))
	_ = uint(wantedAt - (tailAt + linePair))
	_ = uint(ringAt - (wantedAt + linePair))
	_ = uint(-((asleepAt | tailAt | wantedAt | ringAt) % linePair)) // each starts a pair of lines
	_ = uint(ringSize - ring.MinSize)
	_ = uint(-(ringSize & (ringSize - 1))) // it is a power of two
)

// A queue is one process's mapping of a queue: its own, which it reads, or a
// peer's, which it writes.
type queue struct {
	ring.Reader
	mem                  []byte
	asleep, tail, wanted *atomic.Uint64
	consumed             uint64 // the reader's position, as this sender last saw it
}

func queueBytes(ranks int) int { return ringAt + ring.Bytes(ringSize) + (ranks+63)/64*8 }

func mapQueue(f *os.File, ranks int) (*queue, error) {
	mem, err := unix.Mmap(int(f.Fd()), 0, queueBytes(ranks), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, os.NewSyscallError("mmap", err)
	}
	q := &queue{mem: mem, asleep: ring.Word(mem, asleepAt), tail: ring.Word(mem, tailAt), wanted: ring.Word(mem, wantedAt)}
	q.Ring = ring.Over(mem[ringAt:], ringSize, false)
	return q, nil
}

// room returns where a packet would go, and whether it fits there.
func (q *queue) room(size int) (pos, end uint64, ok bool) {
	for {
		pos = q.tail.Load()
		end = q.After(pos, size)
		if q.Room(end, q.consumed) {
			return pos, end, true
		}
		consumed := q.Consumed()
		if consumed == q.consumed {
			return pos, end, false
		}
		q.consumed = consumed
	}
}

// put appends a packet, if there is room. Many processes may do so at once.
func (q *queue) put(from int, packet []byte) bool {
	for {
		pos, end, ok := q.room(len(packet))
		if !ok {
			return false
		}
		if q.tail.CompareAndSwap(pos, end) {
			copy(q.Body(pos, len(packet)), packet)
			q.Seal(pos, uint32(from), len(packet))
			return true
		}
	}
}

// waiters returns the word with the bits of the ranks from 64*word.
func (q *queue) waiters(word int) *atomic.Uint64 {
	return ring.Word(q.mem, ringAt+ring.Bytes(ringSize)+8*word)
}

// waitForRoom asks the owner for a wake-up when it next makes room.
func (q *queue) waitForRoom(rank int) {
	q.waiters(rank / 64).Or(1 << (rank % 64))
	q.wanted.Store(1)
}

// wakeWaiters calls wake for each rank that has called waitForRoom since last time.
func (q *queue) wakeWaiters(ranks int, wake func(rank int)) {
	if q.wanted.Load() == 0 {
		return
	}
	q.wanted.Store(0)
	for word := range (ranks + 63) / 64 {
		for set := q.waiters(word).Swap(0); set != 0; set &= set - 1 {
			if rank := 64*word + bits.TrailingZeros64(set); rank < ranks {
				wake(rank)
			}
		}
	}
}
