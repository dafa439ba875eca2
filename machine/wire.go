package machine

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
)

// A packet is a label and a body. An eager ring keeps the label in its record's
// header. A packet that goes through a device starts with one little-endian word:
//
//	bits 0-31 label    bits 32-63 size of the body
//
// The body is some 64-bit fields, then data, then with +checksum a CRC-32C of the
// label, the fields and the data.
const (
	headerBytes = 8
	sumBytes    = 4
	maxFields   = 5

	maxMessageBytes = min(1<<46, math.MaxInt/2) // more than any machine holds
)

// A label says what a packet is, and which of the receiver's lanes it is for:
//
//	bits 0-7 kind    bits 8-23 lane
type label uint32

const (
	kindBits      = 8
	laneBits      = 16
	ringLabelBits = 24 // the room for a label in the header of a ring's record
)

// The limits of the layout. A constant that becomes negative does not compile.
const (
	_ = uint(ringLabelBits - (kindBits + laneBits))                       // a label fits in a ring
	_ = uint(1<<kindBits - int(kinds))                                    // every kind fits in a label
	_ = uint(MinPacket - (headerBytes + 8*maxFields + MaxKey + sumBytes)) // any control packet fits, with a key
	_ = uint(-(headerBytes % 8))                                          // a body is as aligned as its packet
	_ = uint(maxFields - fragmentFields)
	_ = uint(maxFields - pieceFields)
	_ = uint(maxFields - putNoteFields)
)

func labelOf(k kind, lane int) label { return label(k) | label(uint16(lane))<<kindBits }
func (b label) kind() kind           { return kind(b) }
func (b label) lane() int            { return int(uint16(b >> kindBits)) }

type kind uint8

// The kinds of packet. Each comment lists the fields, then after a semicolon the
// data. "id" names a task of the process that began the exchange, and "peer id" one
// of the other process. "sum" is the checksum of a message, or 0 without +checksum.
const (
	// Messages that travel in packets.
	kindMessage  kind = iota + 1 // no fields; a whole message
	kindFragment                 // message number, size, offset; part of a message

	// Lending and rendezvous, for large messages (large.go).
	kindLend    // id, size, sum, offset in the sender's pool, whether to answer with kindSeen
	kindSeen    // id. The receiver has taken the loan, and may still be using it
	kindOffer   // id, size, sum, address; key. The receiver is to read the message
	kindRepay   // id. The sender may free the buffer that it lent or offered
	kindAsk     // id, size, sum. The sender wants memory to write the message into
	kindGrant   // id, peer id, address; key. The receiver provides that memory
	kindWritten // peer id. The granted memory holds the message
	kindResend  // id. The receiver cannot read or grant, and wants fragments instead

	// Eager rings (eager.go).
	kindRingOffer  // size, mode, address or offset; key
	kindRingAccept // address for the consumed count; key
	kindRingState  // request number: an odd one pauses the ring, and an even one resumes it
	kindRingPaused // request number, the position at which the sender stopped

	// Remote memory (region.go and emulate.go).
	kindAttach   // region
	kindAttached // region, size, 1 + offset in the pool (0 if not there), address (0 if not registered); key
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

// The number of fields in the packets whose data is cut to fit after them.
const (
	fragmentFields = 3 // kindFragment
	pieceFields    = 3 // kindPut and kindGot
	putNoteFields  = 4 // kindPutNote
)

// fields are the numbers at the start of a body.
type fields [maxFields]uint64

// A handler takes one kind of packet. An error means that the peer broke the protocol.
type handler struct {
	fields int
	take   func(c *conn, lane int, f fields, data []byte) error
}

// newHandlers returns the handler of each kind of packet. Handlers can lead back to the table, so
// a package variable would be an initialisation cycle.
func newHandlers() *[kinds]handler {
	return &[kinds]handler{
		kindFragment:   {fragmentFields, (*conn).onFragment},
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
		kindPut:        {pieceFields, (*conn).onPut},
		kindPutNote:    {putNoteFields, (*conn).onPutNote},
		kindStored:     {2, (*conn).onStored},
		kindGet:        {4, (*conn).onGet},
		kindGot:        {pieceFields, (*conn).onGot},
		kindAtomic:     {5, (*conn).onAtomic},
		kindFetched:    {2, (*conn).onFetched},
	}
}

// The ways in which a peer can break the protocol.
var (
	errMalformed   = errors.New("a packet of a false length")
	errUnsolicited = errors.New("an answer to nothing that was asked")
	errChecksum    = errors.New("a payload that fails its checksum")
)

// onPacket takes a packet from a device.
func (c *conn) onPacket(packet []byte) {
	c.l.count.packetsReceived++
	if len(packet) < headerBytes || int64(binary.LittleEndian.Uint32(packet[4:])) != int64(len(packet)-headerBytes) {
		c.protocolError(errMalformed)
		return
	}
	c.countPacket()
	c.dispatch(label(binary.LittleEndian.Uint32(packet)), packet[headerBytes:])
}

// dispatch verifies a packet from a device or a ring, and delivers or handles it.
func (c *conn) dispatch(b label, body []byte) {
	if c.state == dead {
		return
	}
	if c.sumBytes != 0 {
		end := len(body) - sumBytes
		if end < 0 || binary.LittleEndian.Uint32(body[end:]) != crc32.Update(uint32(b), castagnoli(), body[:end]) {
			c.protocolError(errChecksum)
			return
		}
		body = body[:end]
	}
	if b.kind() == kindMessage {
		c.l.count.messagesReceived++
		c.l.port.sink.Packet(b.lane(), body)
	} else if err := c.handle(b, body); err != nil {
		c.protocolError(err)
	}
}

// handle decodes the fields of a packet that is not a whole message, and calls
// the handler of its kind.
func (c *conn) handle(b label, body []byte) error {
	if b.kind() >= kinds || c.l.handlers[b.kind()].take == nil {
		return fmt.Errorf("a packet of unknown kind %d", b.kind())
	}
	h := c.l.handlers[b.kind()]
	if len(body) < 8*h.fields {
		return errMalformed
	}
	var f fields
	for i := range h.fields {
		f[i] = binary.LittleEndian.Uint64(body[8*i:])
	}
	return h.take(c, b.lane(), f, body[8*h.fields:])
}

// encode writes the fields, the data and any checksum into body, which has
// exactly their size.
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
