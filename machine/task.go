package machine

import "github.com/charmgo-hpc/charmgo/mempool"

// A step is what a queued task does next.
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

// A task is anything that cannot be finished at once: a message, a control packet
// or a remote access. A device's events only queue tasks, and runDeferred runs
// them, so nothing is posted from inside a device's poll.
//
// A task is in a queue, or set aside, while its step is not stepNone. After that it
// lives on while the device has work of it in flight, or the peer owes it an answer.
type task struct {
	id     uint64 // in Layer.tasks; the peer's answers name it
	conn   *conn
	next   *task // in its queue
	step   step
	awaits kind // the kind of packet that was sent and is not answered yet, or 0

	lane   uint16
	label  label           // of the packet or stream to send
	head   fields          // that packet's fields
	fields int             // how many of them are used
	buf    *mempool.Buffer // released when the task is freed; may be nil
	data   []byte          // what is sent, or where what arrives goes
	at     int             // how much of data has been started, or has arrived
	unsent int             // this task's share of conn.unsent
	peerID uint64          // the peer's task or a region, or the number of a message in fragments
	sum    uint64          // the checksum of data
	rights mempool.Access  // for which buf has been set aside to be registered, or 0

	// A read, a write or an atomic operation by the device.
	op       Op
	local    uint64 // Work.Local
	addr     uint64 // Work.Addr of the start of data
	key      []byte // Work.Key
	inFlight int    // works that the device has not completed

	// onDone runs once the task has left its queue and has nothing in flight. It
	// takes the place of freeTask.
	onDone func(*conn, *task)

	access access // set only for an access to a region
}

// setPacket makes the task's next step the sending of one packet, with t.data.
func (t *task) setPacket(b label, head ...uint64) {
	t.step = stepPacket
	t.label = b
	t.fields = copy(t.head[:], head)
}

// setBuffer makes b the task's data, and gives the task one count of it.
func (t *task) setBuffer(b *mempool.Buffer) {
	t.buf = b
	t.data = b.Bytes()
}

// setRemote says where in the peer the device is to read or write. It copies key.
func (t *task) setRemote(addr uint64, key []byte) {
	t.addr = addr
	t.key = append(t.key, key...)
}

// A queue is a list of tasks, linked through task.next.
type queue struct{ head, tail *task }

func (q *queue) pushBack(t *task) {
	t.next = nil
	if q.head == nil {
		q.head = t
	} else {
		q.tail.next = t
	}
	q.tail = t
}

func (q *queue) pushFront(t *task) {
	t.next = q.head
	if q.head == nil {
		q.tail = t
	}
	q.head = t
}

func (c *conn) newTask(s step) *task {
	t, id := c.l.tasks.add()
	t.id = id
	t.conn = c
	t.step = s
	return t
}

// freeTask releases a task and its buffer. Its key's memory is kept for reuse.
func (c *conn) freeTask(t *task) {
	c.clearUnsent(t)
	if t.buf != nil {
		c.l.cache.Put(t.buf)
	}
	c.l.tasks.remove(t.id)
	*t = task{key: t.key[:0]}
}

// awaiting returns the task with that id, if it has sent this peer a packet of
// that kind and has no answer yet. Otherwise it returns nil.
func (c *conn) awaiting(id uint64, sent kind) *task {
	if t := c.l.tasks.find(id); t != nil && t.conn == c && t.awaits == sent {
		return t
	}
	return nil
}

// addUnsent counts a task and its bytes of data for [Port.Throttle].
func (c *conn) addUnsent(t *task, bytes int) {
	const taskBytes = 512 // roughly the task's own memory, so that empty messages count too
	t.unsent = bytes + taskBytes
	unsent := c.unsent.Add(int64(t.unsent))
	c.l.count.unsentPeak = max(c.l.count.unsentPeak, uint64(unsent))
}

// clearUnsent undoes addUnsent, if that has not been done yet.
func (c *conn) clearUnsent(t *task) {
	if t.unsent != 0 {
		c.unsent.Add(-int64(t.unsent))
		t.unsent = 0
	}
}

func (c *conn) push(t *task)        { c.enqueue(&c.queue, t) }
func (c *conn) pushControl(t *task) { c.enqueue(&c.control, t) }

func (c *conn) enqueue(q *queue, t *task) {
	q.pushBack(t)
	c.addToBacklog()
}

// addToBacklog makes runDeferred visit the connection.
func (c *conn) addToBacklog() {
	if !c.inBacklog {
		c.inBacklog = true
		c.l.backlog = append(c.l.backlog, c)
	}
}

// queueControl queues a control packet. data must not change until it is sent.
func (c *conn) queueControl(k kind, lane int, data []byte, head ...uint64) {
	t := c.newTask(stepPacket)
	t.setPacket(labelOf(k, lane), head...)
	t.data = data
	c.pushControl(t)
}

// runDeferred does what a device's events could not, and what had to wait for a
// resource: it repays loans, reassigns rings, runs queued tasks, and frees
// withdrawn regions. It must not be called from an event.
func (l *Layer) runDeferred() (progress bool) {
	if l.closed {
		return false
	}
	if l.loans.Due() {
		l.loans.Collect(l.repay)
	}
	if l.ringReview.due {
		l.reviewRings()
	}
	// A task may append to the backlog during this loop. The connections that stay
	// in it take turns at being first, since they compete for tokens.
	kept := 0
	for i := 0; i < len(l.backlog); i++ {
		c := l.backlog[i]
		progress = c.runQueues() || progress
		c.inBacklog = c.control.head != nil || c.queue.head != nil || c.in.creditDue()
		if c.inBacklog {
			l.backlog[kept] = c
			kept++
		}
	}
	l.backlog = l.backlog[:kept]
	if kept > 1 {
		turn := int(l.polls % uint32(kept))
		l.backlog[0], l.backlog[turn] = l.backlog[turn], l.backlog[0]
	}
	if m := &l.memory; len(m.unused) > 0 {
		for _, r := range m.unused {
			l.freeRegion(r)
		}
		m.unused = nil
	}
	return progress
}

// runQueues runs the connection's tasks, control packets first, until each queue
// is empty or has to wait. It drops those of a dead connection.
func (c *conn) runQueues() (progress bool) {
	if c.state == dead {
		for t := c.queue.head; t != nil; t = t.next {
			c.clearUnsent(t)
		}
		c.queue = queue{}
		c.control = queue{}
		c.in.creditAddr = 0
	}
	if c.state != connected {
		return false
	}
	if c.in.creditDue() {
		c.writeCredit()
	}
	sent := c.l.count.packetsSent
	for c.state == connected && (c.runFirst(&c.control) || c.runFirst(&c.queue)) {
		progress = true
	}
	return progress || sent != c.l.count.packetsSent
}

// runFirst advances the first task of q, and reports whether that has left q.
func (c *conn) runFirst(q *queue) bool {
	t := q.head
	if t == nil {
		return false
	}
	q.head = t.next
	if c.advance(t, q == &c.control) {
		return true
	}
	q.pushFront(t)
	return false
}

// advance carries out the step of a task that has been taken from its queue. It
// returns false if the task must go back to the front, to wait for a token or for
// the device. Each function that it calls returns the same.
func (c *conn) advance(t *task, control bool) bool {
	switch t.step {
	case stepPacket:
		if !c.sendPacket(t.label, t.head[:t.fields], t.data, control) {
			return false
		}
		c.finishStep(t)
		return true
	case stepChoose:
		return c.chooseProtocol(t)
	case stepFragments:
		return c.sendFragments(t)
	case stepStream:
		return c.stream(t)
	case stepTransfer:
		return c.transfer(t)
	case stepRead:
		return c.startRead(t)
	case stepGrant:
		return c.grant(t)
	case stepRingOffer:
		return c.acceptRing(t)
	case stepAttach:
		return c.answerAttach(t)
	case stepAccess:
		return c.startAccess(t)
	case stepAtomic:
		return c.postAtomic(t)
	case stepPieces:
		return c.sendPieces(t)
	}
	panic("machine: a queued task has no step")
}

// finishStep is called when all of a task's work has been posted, and again as
// each work completes. Once none is in flight it runs onDone, or frees the task.
func (c *conn) finishStep(t *task) {
	t.step = stepNone
	switch {
	case t.inFlight > 0:
	case t.onDone != nil:
		t.onDone(c, t)
	default:
		c.freeTask(t)
	}
}

// transfer posts the reads or writes of t.data, in pieces that the device takes.
func (c *conn) transfer(t *task) bool {
	k := c.link
	for t.at < len(t.data) {
		if !c.hasToken(false) {
			return false
		}
		piece := t.data[t.at:]
		piece = piece[:min(len(piece), k.info.MaxTransfer)]
		k.work = Work{Op: t.op, Data: piece, Local: t.local, Addr: t.addr + uint64(t.at), Key: t.key}
		if c.post(postedWork{task: t}) == Busy {
			return false
		}
		t.at += len(piece)
		if t.op == OpRead {
			c.l.count.reads++
		} else {
			c.l.count.writes++
		}
	}
	c.finishStep(t)
	return true
}
