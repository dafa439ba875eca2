package sched

import (
	"math"

	"github.com/charmgo-hpc/charmgo/internal/base/options"
	"github.com/charmgo-hpc/charmgo/internal/base/ring"
)

const (
	// SmallBytes is the longest record that is batched.
	SmallBytes = 2 << 10
	// StreamBytes is the payload above which CommitWithTail may save a copy.
	StreamBytes = 16 << 10

	batchBytes = 8 << 10
	chunkBytes = 16 << 10
	pieceBytes = 256 << 10
	inboxSlots = 512
	scopeSlots = 64
	// Two PEs that share an outbox take turns in it.
	maxOutboxes = 256
)

// Sizes are those of a PE's queues. The simulator makes them small, so that short
// runs fill them.
type Sizes struct {
	SmallBytes int // the longest record that is batched; a multiple of 8, and at most the constant of that name
	BatchBytes int // of an outbox; a multiple of 8, and at least SmallBytes
	ChunkBytes int // of a piece of the run queue; a multiple of 8
	PieceBytes int // of large data that is passed on while the rest still comes; a multiple of 8
	Outboxes   int // the most that a PE has; a power of two
	InboxSlots int // a power of two
	ScopeSlots int // in the cache of scopes; a power of two, and at most the real number
	// InboxBytes is how much a PE may leave in its inbox before the other PEs of its
	// process wait for it.
	InboxBytes int64
}

// holdSmallRecords reports whether every Writer has room for the longest record that is
// batched, which Writer.frame does not check.
func (s Sizes) holdSmallRecords() bool {
	return s.SmallBytes <= min(SmallBytes, s.BatchBytes) && (s.SmallBytes|s.BatchBytes|s.ChunkBytes)%wordBytes == 0
}

var (
	realSizes = Sizes{
		SmallBytes: SmallBytes, BatchBytes: batchBytes, ChunkBytes: chunkBytes, PieceBytes: pieceBytes,
		Outboxes: maxOutboxes, InboxSlots: inboxSlots, ScopeSlots: scopeSlots, InboxBytes: 8 << 20,
	}
	// No record is small, so each gets a buffer of its own.
	unbatchedSizes = Sizes{ChunkBytes: 512, PieceBytes: pieceBytes, Outboxes: 1, InboxSlots: 1, ScopeSlots: 1, InboxBytes: math.MaxInt64}
)

// Each line fails to compile if its value is negative.
const (
	// The fields of a header fill its word, and each holds its type.
	_ = uint(kindShift-labelShift-16) + uint(16-(kindShift-labelShift))
	_ = uint(1<<(flagShift-kindShift)-NumKinds) + uint(NumKinds-1<<(flagShift-kindShift))
	_ = uint(64 - 3 - flagShift)

	// The ranges of kinds do not overlap.
	_ = uint(FirstObjectKind - endOfOwnKinds)
	_ = uint(FirstRuntimeKind - FirstObjectKind - 1)
	_ = uint(NumKinds - FirstRuntimeKind - 1)

	// A lane names any PE of a process, and with its flags has the network's 16 bits.
	_ = uint(laneCommon - options.MaxPPN)
	_ = uint(math.MaxUint16 - (laneAll | lanePriorities | laneAny))

	// A small record fits in an outbox and in a chunk, and its size in a slot's field.
	_ = uint(batchBytes - SmallBytes)
	_ = uint(chunkBytes - SmallBytes)
	_ = uint(math.MaxUint16 - SmallBytes)
	_ = uint(-((SmallBytes | batchBytes | chunkBytes | slotBytes) % wordBytes))

	// These are indexed with a mask.
	_ = uint(-(inboxSlots & (inboxSlots - 1)))
	_ = uint(-(maxOutboxes & (maxOutboxes - 1)))

	// A line holds what is received directly, and the memory for sending at once holds a line.
	_ = uint(len(ring.Line{}) - firstLineBytes)
	_ = uint(slotBytes - len(ring.Line{}))
	_ = uint(SmallBytes - len(ring.Line{}))
)
