package machine

import "encoding/binary"

// A stream's head is a label below a checksum, then three fields. The label is of
// kindMessage, kindPut or kindGot.
const streamHeadBytes = 4 * 8

// inStream is the stream that a peer is sending.
type inStream struct {
	kind    kind // 0 for none
	head    fields
	mem     []byte
	sum     uint64
	message *job
}

func (c *conn) stream(j *job) bool {
	k := c.link
	if !c.hasToken(false) {
		return false
	}
	k.work = Work{Op: OpStream, Head: k.headOf(j), Data: j.data}
	if c.post(flight{job: j}) == Busy {
		return false
	}
	c.l.count.streams++
	return c.done(j)
}

func (k *link) headOf(j *job) []byte {
	for i, word := range [...]uint64{j.sum<<32 | uint64(j.label), j.head[0], j.head[1], j.head[2]} {
		binary.LittleEndian.PutUint64(k.streamHead[8*i:], word)
	}
	return k.streamHead[:]
}

// streamParts sends a large message from the caller's memory, if it can start now.
func (c *conn) streamParts(lane int, head, body []byte) bool {
	k, size := c.link, len(head)+len(body)
	if c.state != connected || c.can&CanStream == 0 || len(body) <= k.tune.RendezvousBytes ||
		c.sumBytes != 0 || c.queue.head != nil || !c.hasToken(false) {
		return false
	}
	j := c.newJob(stepNone)
	j.label = labelOf(kindMessage, lane)
	k.work = Work{Op: OpStream, Head: k.headOf(j), Prefix: head, Data: body, Brief: true}
	status := c.post(flight{job: j})
	k.work = Work{}
	if status == Pending {
		c.charge(j, size)
	} else {
		c.end(j)
	}
	if status == Busy {
		return false
	}
	c.l.count.streams++
	c.l.count.messagesSent++
	c.l.count.bytesSent += uint64(size)
	return true
}

// place finds the final memory of a stream.
func (c *conn) place(head []byte, size uint64) (err error) {
	s := &c.streaming
	if len(head) != streamHeadBytes || size == 0 || s.kind != 0 {
		return errShort
	}
	word := binary.LittleEndian.Uint64(head)
	s.kind, s.sum = label(word).kind(), word>>32
	for i := range 3 {
		s.head[i] = binary.LittleEndian.Uint64(head[8+8*i:])
	}
	switch s.kind {
	case kindMessage:
		if s.message, err = c.expect(c.l.port.cache, label(word).lane(), size, 0); err == nil {
			s.mem = s.message.data
		}
	case kindPut:
		s.mem, err = c.target(s.head, size, true)
	case kindGot:
		_, s.mem, err = c.destination(s.head, size)
	default:
		err = errUnknown
	}
	return err
}

func (c *conn) placed() error {
	s := c.streaming
	c.streaming = inStream{}
	if c.sum(s.mem) != s.sum {
		return errChecksum
	}
	switch s.kind {
	case kindMessage:
		c.handOver(s.message)
	case kindPut:
		c.tell(kindStored, 0, nil, s.head[0], uint64(len(s.mem)))
	default:
		j := c.awaiting(s.head[0], kindGet)
		if j == nil {
			return errUnknown
		}
		return c.answered(j, uint64(len(s.mem)))
	}
	return nil
}
