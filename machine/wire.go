package machine

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
)

// A packet is a label and a body. A ring keeps the label in a record's header; a
// device gets a header word, with the label below the body's size. The body is
// some 64-bit fields, then data, then with +checksum a CRC of all that and the label.
const (
	headerBytes = 8
	sumBytes    = 4
	maxFields   = 5

	maxMessageBytes = min(1<<46, math.MaxInt/2) // more than any machine holds
)

// A label is a kind, below a lane of 16 bits.
type label uint32

func labelOf(k kind, lane int) label { return label(k) | label(uint16(lane))<<8 }
func (b label) kind() kind           { return kind(b) }
func (b label) lane() int            { return int(uint16(b >> 8)) }

type kind uint8

// The kinds of packet, with their fields and data. An id names a job at the side
// that started, and a peer id one at the other side.
const (
	kindMessage  kind = iota + 1 // a whole message
	kindFragment                 // id, size, offset; part of a message

	kindLend    // id, size, sum, offset in the pool, whether to answer with kindSeen
	kindSeen    // id
	kindOffer   // id, size, sum, address; key. The receiver is to read
	kindRepay   // id. The source is free
	kindAsk     // id, size, sum. The sender wants to write
	kindGrant   // id, peer id, address; key
	kindWritten // peer id
	kindResend  // id. The receiver wants fragments instead

	kindRingOffer  // size, mode, address or offset; key
	kindRingAccept // address for the consumed count; key
	kindRingState  // number: odd pauses, even resumes
	kindRingPaused // number, position

	kindAttach   // region
	kindAttached // region, size, offset in the pool+1 or 0, address or 0; key
	kindRefused  // region
	kindDetach   // region
	kindDetached // region
	kindPut      // id, region, offset; data
	kindPutNote  // id, region, offset, the note's size; note, data
	kindStored   // id, bytes
	kindGet      // id, region, offset, size
	kindGot      // id, 0, offset in what was asked for; data
	kindAtomic   // id, region, offset, operand, compare. The lane is the AtomicOp
	kindFetched  // id, old value

	kinds
)

// fields are the numbers at the start of a body.
type fields [maxFields]uint64

// A handler takes one kind of packet. An error means that the peer broke the protocol.
type handler struct {
	fields int
	take   func(c *conn, lane int, f fields, data []byte) error
}

var handlers [kinds]handler

// The table is filled here because the handlers refer to it.
func init() {
	handlers = [kinds]handler{
		kindFragment:   {3, (*conn).onFragment},
		kindLend:       {5, (*conn).onLend},
		kindSeen:       {1, (*conn).onSeen},
		kindOffer:      {4, (*conn).onOffer},
		kindRepay:      {1, (*conn).onRepay},
		kindAsk:        {3, (*conn).onAsk},
		kindGrant:      {3, (*conn).onGrant},
		kindWritten:    {1, (*conn).onWritten},
		kindResend:     {1, (*conn).onResend},
		kindRingOffer:  {3, (*conn).onRingOffer},
		kindRingAccept: {1, (*conn).onRingAccept},
		kindRingState:  {1, (*conn).onRingState},
		kindRingPaused: {2, (*conn).onRingPaused},
		kindAttach:     {1, (*conn).onAttach},
		kindAttached:   {4, (*conn).onAttached},
		kindRefused:    {1, (*conn).onRefused},
		kindDetach:     {1, (*conn).onDetach},
		kindDetached:   {1, (*conn).onDetached},
		kindPut:        {3, (*conn).onPut},
		kindPutNote:    {4, (*conn).onPutNote},
		kindStored:     {2, (*conn).onStored},
		kindGet:        {4, (*conn).onGet},
		kindGot:        {3, (*conn).onGot},
		kindAtomic:     {5, (*conn).onAtomic},
		kindFetched:    {2, (*conn).onFetched},
	}
}

var (
	errShort    = errors.New("a packet of a false length")
	errUnknown  = errors.New("an answer to nothing that was asked")
	errChecksum = errors.New("a payload that fails its checksum")
)

// onPacket takes a packet from a device.
func (c *conn) onPacket(packet []byte) {
	c.l.count.packetsReceived++
	if len(packet) < headerBytes || int64(binary.LittleEndian.Uint32(packet[4:])) != int64(len(packet)-headerBytes) {
		c.broken(errShort)
		return
	}
	c.warm()
	c.dispatch(label(binary.LittleEndian.Uint32(packet)), packet[headerBytes:])
}

func (c *conn) dispatch(b label, body []byte) {
	if c.state == dead {
		return
	}
	if c.sumBytes != 0 {
		end := len(body) - sumBytes
		if end < 0 || binary.LittleEndian.Uint32(body[end:]) != crc32.Update(uint32(b), castagnoli(), body[:end]) {
			c.broken(errChecksum)
			return
		}
		body = body[:end]
	}
	if b.kind() == kindMessage {
		c.l.count.messagesReceived++
		c.l.port.sink.Packet(b.lane(), body)
	} else if err := c.handle(b, body); err != nil {
		c.broken(err)
	}
}

func (c *conn) handle(b label, body []byte) error {
	if b.kind() >= kinds || handlers[b.kind()].take == nil {
		return fmt.Errorf("a packet of unknown kind %d", b.kind())
	}
	h := handlers[b.kind()]
	if len(body) < 8*h.fields {
		return errShort
	}
	var f fields
	for i := range h.fields {
		f[i] = binary.LittleEndian.Uint64(body[8*i:])
	}
	return h.take(c, b.lane(), f, body[8*h.fields:])
}

// encode fills body, which has exactly the room.
func (c *conn) encode(body []byte, b label, head []uint64, data []byte) {
	for i, v := range head {
		binary.LittleEndian.PutUint64(body[8*i:], v)
	}
	end := 8*len(head) + copy(body[8*len(head):], data)
	if c.sumBytes != 0 {
		binary.LittleEndian.PutUint32(body[end:], crc32.Update(uint32(b), castagnoli(), body[:end]))
	}
}

func castagnoli() *crc32.Table { return crc32.MakeTable(crc32.Castagnoli) }

// sum returns the checksum of a payload that travels outside packets.
func (c *conn) sum(data []byte) uint64 {
	if c.sumBytes == 0 {
		return 0
	}
	return uint64(crc32.Checksum(data, castagnoli()))
}
