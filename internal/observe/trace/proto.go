package trace

import (
	"encoding/binary"
	"math"
)

// A tag is a protobuf field's number and wire type.
type tag uint64

const (
	wireVarint = 0
	wireFixed  = 1
	wireBytes  = 2
	wireShort  = 5
)

// The fields in use, from Perfetto's perfetto_trace.proto.
const (
	tracePacket tag = 1<<3 | wireBytes

	packetTimestamp tag = 8<<3 | wireVarint
	packetSequence  tag = 10<<3 | wireVarint
	packetEvent     tag = 11<<3 | wireBytes
	packetInterned  tag = 12<<3 | wireBytes
	packetFlags     tag = 13<<3 | wireVarint
	packetDefaults  tag = 59<<3 | wireBytes
	packetTrack     tag = 60<<3 | wireBytes

	defaultsEvent tag = 11<<3 | wireBytes
	defaultsTrack tag = 11<<3 | wireVarint

	trackID      tag = 1<<3 | wireVarint
	trackName    tag = 2<<3 | wireBytes
	trackParent  tag = 5<<3 | wireVarint
	trackSorting tag = 11<<3 | wireVarint
	trackRank    tag = 12<<3 | wireVarint

	internedCategory tag = 1<<3 | wireBytes
	internedName     tag = 2<<3 | wireBytes
	internedArg      tag = 3<<3 | wireBytes
	internedID       tag = 1<<3 | wireVarint
	internedText     tag = 2<<3 | wireBytes

	eventCategory tag = 3<<3 | wireVarint
	eventArg      tag = 4<<3 | wireBytes
	eventType     tag = 9<<3 | wireVarint
	eventNameID   tag = 10<<3 | wireVarint
	eventTrack    tag = 11<<3 | wireVarint
	eventName     tag = 23<<3 | wireBytes
	eventFlow     tag = 47<<3 | wireFixed
	eventFlowEnd  tag = 48<<3 | wireFixed

	argName  tag = 1<<3 | wireVarint
	argInt   tag = 4<<3 | wireVarint
	argFloat tag = 5<<3 | wireFixed
	argText  tag = 6<<3 | wireBytes
)

// Values of those fields.
const (
	flagStateCleared = 1
	flagNeedsState   = 2
	sortByRank       = 3
)

// A Phase says whether an event opens a slice of time, closes the innermost
// one, or is a moment.
type Phase uint8

// The phases, as Perfetto numbers them.
const (
	Begin Phase = iota + 1
	End
	Instant
)

// A Category says what an event is about. Its number is its interned ID, so
// these and the arguments may only be added to.
type Category uint8

// The categories.
const (
	Method Category = iota + 1 // Chare
	Idle
	Span
	Send      // To, Bytes
	Receive   // a message that started no method
	Migration // Chare, To
	Balancing // Step
	Start     // PEs, PPN; named for the program
	Stop      // Text
	numCategories
)

var categoryNames = [numCategories]string{"", "method", "idle", "span", "send", "receive", "migration", "balancing", "start", "stop"}

type arg uint8

const (
	argChare arg = iota + 1
	argTo
	argBytes
	argStrategy
	argMoved
	argBefore
	argAfter
	argPEs
	argPPN
	argCause
	numArgs
)

var argNames = [numArgs]string{"", "chare", "to", "bytes", "strategy", "moved", "imbalance_before", "imbalance_predicted", "pes", "pes_per_process", "cause"}

// encoder appends protobuf fields.
type encoder struct{ b []byte }

func (e *encoder) varint(t tag, v uint64) {
	e.b = binary.AppendUvarint(binary.AppendUvarint(e.b, uint64(t)), v)
}

func (e *encoder) fixed(t tag, v uint64) {
	e.b = binary.LittleEndian.AppendUint64(binary.AppendUvarint(e.b, uint64(t)), v)
}

func (e *encoder) text(t tag, s string) {
	e.varint(t, uint64(len(s)))
	e.b = append(e.b, s...)
}

// open starts a nested message, and returns what close needs.
func (e *encoder) open(t tag) (body int) {
	e.b = append(binary.AppendUvarint(e.b, uint64(t)), 0)
	return len(e.b)
}

func (e *encoder) close(body int) {
	if n := len(e.b) - body; n < 0x80 {
		e.b[body-1] = byte(n)
	} else {
		e.widen(body)
	}
}

// widen makes room for a length that one byte cannot hold.
func (e *encoder) widen(body int) {
	var room [binary.MaxVarintLen64]byte
	n := len(e.b) - body
	length := binary.AppendUvarint(room[:0], uint64(n))
	e.b = append(e.b, length[1:]...)
	copy(e.b[body-1+len(length):], e.b[body:body+n])
	copy(e.b[body-1:], length)
}

func (e *encoder) openArg(a arg) int {
	body := e.open(eventArg)
	e.varint(argName, uint64(a))
	return body
}

// intArg and chareArg run for every message, so they spell out their tags, which
// have one byte each.
func (e *encoder) intArg(a arg, v int) {
	b := append(e.b, byte(eventArg), 0, byte(argName), byte(a), byte(argInt))
	b = binary.AppendUvarint(b, uint64(v))
	b[len(e.b)+1] = byte(len(b) - len(e.b) - 2)
	e.b = b
}

func (e *encoder) chareArg(chare []byte) {
	body := len(e.b) + 2
	b := append(e.b, byte(eventArg), 0, byte(argName), byte(argChare), byte(argText))
	e.b = append(binary.AppendUvarint(b, uint64(len(chare))), chare...)
	e.close(body)
}

func (e *encoder) floatArg(a arg, v float64) {
	body := e.openArg(a)
	e.fixed(argFloat, math.Float64bits(v))
	e.close(body)
}

func (e *encoder) textArg(a arg, s string) {
	body := e.openArg(a)
	e.text(argText, s)
	e.close(body)
}

func (e *encoder) intern(table tag, id uint64, text string) {
	body := e.open(table)
	e.varint(internedID, id)
	e.text(internedText, text)
	e.close(body)
}
