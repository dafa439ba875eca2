package machine

import "github.com/charmgo-hpc/charmgo/mempool"

// A step is what a queued job does next.
type step uint8

const (
	stepNone      step = iota // it is not queued
	stepPacket                // send label, head and data
	stepChoose                // pick a message's protocol, once the connection is up
	stepFragments             // send data in pieces
	stepStream                // post data as a stream
	stepTransfer              // read or write data, in pieces that the device takes
	stepRead                  // register for a rendezvous, then transfer
	stepGrant                 // register for a rendezvous, and tell the sender
	stepRingOffer             // map or mirror the peer's ring
	stepAttach                // answer a peer that wants to access a region
	stepAccess                // pick the way to a region
	stepAtomic                // post an atomic operation
	stepPieces                // send the data of a put, or of the answer to a get
)

// A job is anything that cannot be finished at once. Events only queue jobs, and
// settle runs them, so nothing is posted from inside a device's poll.
type job struct {
	id     uint64
	conn   *conn
	next   *job
	step   step
	awaits kind // the packet that was sent, while its answer is due

	lane    uint16
	label   label
	head    fields
	fields  int
	buf     *mempool.Buffer // a count to drop at the end, or nil
	data    []byte
	at      int // how much of data has been started, or has arrived
	charged int // counted in conn.unsent
	peerID  uint64
	sum     uint64

	op     Op
	local  uint64
	addr   uint64
	key    []byte
	flying int
	then   func(*conn, *job) // runs when the job has left the queue and nothing is flying

	access access // the rest of a remote memory operation
}

type queue struct{ head, tail *job }

func (q *queue) pushBack(j *job) {
	if j.next = nil; q.head == nil {
		q.head = j
	} else {
		q.tail.next = j
	}
	q.tail = j
}

func (q *queue) pushFront(j *job) {
	if j.next = q.head; q.head == nil {
		q.tail = j
	}
	q.head = j
}

func (c *conn) newJob(s step) *job {
	j, id := c.l.jobs.add()
	j.id, j.conn, j.step = id, c, s
	return j
}

// end frees a job.
func (c *conn) end(j *job) {
	c.discharge(j)
	if j.buf != nil {
		c.l.cache.Put(j.buf)
	}
	c.l.jobs.remove(j.id)
	*j = job{key: j.key[:0]}
}

// awaiting returns the job that a packet from the peer answers, or nil.
func (c *conn) awaiting(id uint64, sent kind) *job {
	if j := c.l.jobs.find(id); j != nil && j.conn == c && j.awaits == sent {
		return j
	}
	return nil
}

// charge counts a job and its data for [Port.Throttle].
func (c *conn) charge(j *job, bytes int) {
	const jobBytes = 512
	bytes += jobBytes
	j.charged = bytes
	c.l.count.unsentPeak = max(c.l.count.unsentPeak, uint64(c.unsent.Add(int64(bytes))))
}

func (c *conn) discharge(j *job) {
	if j.charged != 0 {
		c.unsent.Add(-int64(j.charged))
		j.charged = 0
	}
}

func (c *conn) push(j *job)        { c.enqueue(&c.queue, j) }
func (c *conn) pushControl(j *job) { c.enqueue(&c.control, j) }

func (c *conn) enqueue(q *queue, j *job) {
	q.pushBack(j)
	c.list()
}

// list sees that settle looks at the connection.
func (c *conn) list() {
	if !c.listed {
		c.listed = true
		c.l.backlog = append(c.l.backlog, c)
	}
}

// tell queues a control packet. data must not change until it is sent.
func (c *conn) tell(k kind, lane int, data []byte, head ...uint64) *job {
	j := c.newJob(stepPacket)
	j.label, j.fields, j.data = labelOf(k, lane), copy(j.head[:], head), data
	c.pushControl(j)
	return j
}

// settle does all that has been put off and can now be done.
func (l *Layer) settle() (progress bool) {
	if l.closed {
		return false
	}
	if l.loans.Due() {
		l.loans.Collect(l.repay)
	}
	if l.rankings.due {
		l.reviewRings()
	}
	// A job may add to the list. Those that stay take turns at being first, since
	// they compete for tokens.
	kept := 0
	for i := 0; i < len(l.backlog); i++ {
		c := l.backlog[i]
		progress = c.run() || progress
		if c.listed = c.control.head != nil || c.queue.head != nil || c.in.owes(); c.listed {
			l.backlog[kept] = c
			kept++
		}
	}
	if l.backlog = l.backlog[:kept]; kept > 1 {
		turn := int(l.polls % uint32(kept))
		l.backlog[0], l.backlog[turn] = l.backlog[turn], l.backlog[0]
	}
	if m := &l.memory; len(m.unused) > 0 {
		for _, r := range m.unused {
			l.free(r)
		}
		m.unused = nil
	}
	return progress
}

func (c *conn) run() (progress bool) {
	if c.state == dead {
		for j := c.queue.head; j != nil; j = j.next {
			c.discharge(j)
		}
		c.queue, c.control, c.in.creditAddr = queue{}, queue{}, 0
	}
	if c.state != connected {
		return false
	}
	if c.in.owes() {
		c.writeCredit()
	}
	sent := c.l.count.packetsSent
	for c.state == connected && (c.runFirst(&c.control) || c.runFirst(&c.queue)) {
		progress = true
	}
	return progress || sent != c.l.count.packetsSent
}

func (c *conn) runFirst(q *queue) bool {
	j := q.head
	if j == nil {
		return false
	}
	q.head = j.next
	if c.advance(j, q == &c.control) {
		return true
	}
	q.pushFront(j)
	return false
}

// advance reports whether j is through with its place in the queue.
func (c *conn) advance(j *job, control bool) bool {
	switch j.step {
	case stepPacket:
		return c.emit(j.label, j.head[:j.fields], j.data, control) && c.done(j)
	case stepChoose:
		return c.choose(j)
	case stepFragments:
		return c.sendFragments(j)
	case stepStream:
		return c.stream(j)
	case stepTransfer:
		return c.transfer(j)
	case stepRead:
		return c.startRead(j)
	case stepGrant:
		return c.grant(j)
	case stepRingOffer:
		return c.acceptRing(j)
	case stepAttach:
		return c.admit(j)
	case stepAccess:
		return c.startAccess(j)
	case stepAtomic:
		return c.postAtomic(j)
	case stepPieces:
		return c.sendPieces(j)
	}
	panic("machine: a queued job has no step")
}

// done is called when all of a job's work has been started, and again as each
// piece completes. It returns true.
func (c *conn) done(j *job) bool {
	switch j.step = stepNone; {
	case j.flying > 0:
	case j.then != nil:
		j.then(c, j)
	default:
		c.end(j)
	}
	return true
}

// transfer reads or writes j.data.
func (c *conn) transfer(j *job) bool {
	k := c.link
	for j.at < len(j.data) {
		if !c.hasToken(false) {
			return false
		}
		piece := j.data[j.at:]
		piece = piece[:min(len(piece), k.info.MaxTransfer)]
		k.work = Work{Op: j.op, Data: piece, Local: j.local, Addr: j.addr + uint64(j.at), Key: j.key}
		if c.post(flight{job: j}) == Busy {
			return false
		}
		if j.at += len(piece); j.op == OpRead {
			c.l.count.reads++
		} else {
			c.l.count.writes++
		}
	}
	return c.done(j)
}
