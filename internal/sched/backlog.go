package sched

import "time"

// A PE that could be running its messages takes in only so much before it has run them. Stopping
// there slows the senders.
const (
	readAheadBytes = 4 << 20
	// Priorities can order only what has been taken in, so messages that have one get more.
	priorityReadAheadBytes = 64 << 20
	// entryBytes is added for each of those, for its place in the heap.
	entryBytes = 64

	// A backlog is stuck when none of it has run in stuckServices, nor in stuckTime for each
	// readAheadBytes that is queued. So one that goes on growing does so ever more slowly.
	stuckServices = 16
	stuckTime     = time.Millisecond
)

// backlog is the messages from other PEs that a PE has taken in and not run.
type backlog struct {
	arrivalsEnd int64 // what fifo.taken will be when all those in the fifo have run

	bytes   int64 // of those outside the fifo, less what has been excused
	local   bool  // what is queued now comes from the PE itself, so it is no part of this
	excused bool  // what is queued now had to be taken in, though this was full

	idleServices int           // since any of it ran, while it has been full
	idleSince    time.Duration // the time of the first
}

// noteArrivals says that the last n bytes of the fifo came from other PEs.
func (q *runQueue) noteArrivals(n int64) {
	if n > 0 {
		q.backlog.arrivalsEnd = max(q.backlog.arrivalsEnd, q.taken) + n
	}
}

// behind reports whether the PE should run what it has before it takes in more.
func (q *runQueue) behind() bool {
	return q.backlog.arrivalsEnd-q.taken > readAheadBytes || q.backlog.full()
}

func (b *backlog) full() bool { return b.bytes > priorityReadAheadBytes }

func (b *backlog) add(n int) {
	if !b.excused {
		b.bytes += int64(n)
	}
}

func (b *backlog) remove(n int) {
	b.bytes = max(b.bytes-int64(n), 0)
	b.idleServices = 0
}

// excuseIfStuck follows a service that took nothing in. If more urgent work keeps the backlog from
// running, the PE must read on: the message that ends that work may be the next to come.
func (q *runQueue) excuseIfStuck(now time.Duration) {
	b := &q.backlog
	if !b.full() || b.arrivalsEnd > q.ran() { // the fifo is never stuck: it runs, or is sifted
		return
	}
	if b.idleServices == 0 {
		b.idleSince = now
	}
	b.idleServices++
	if b.idleServices > stuckServices && now-b.idleSince > stuckTime*time.Duration(q.priorityBytes/readAheadBytes) {
		b.bytes = priorityReadAheadBytes - readAheadBytes
		b.idleServices = 0
	}
}
