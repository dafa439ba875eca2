package trace

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/base/options"
)

const maxPacketBytes = 1 << 20

// ErrCutShort is the end of a trace that stops in the middle of a packet. The
// events before it are good.
var ErrCutShort = errors.New("the trace is cut short")

// An Event is one packet of a PE. Its category says which fields are set; an
// End has none. Its slices are valid until the next is read.
type Event struct {
	PE       int
	Time     time.Duration
	Phase    Phase
	Category Category
	Name     string
	JobWide  bool // on the balancing track, not the PE's

	Chare     []byte
	To, Bytes int  // To is -1 for every PE
	Step      Step // without Took
	PEs, PPN  int
	Cause     string

	Flows   []uint64 // arrows that start here
	FlowEnd uint64   // the arrow that ends here, or 0
}

// Reader reads what a Writer wrote.
type Reader struct {
	in     *bufio.Reader
	offset int64
	packet []byte
	names  map[int][]string // by PE, then by ID from 1
	event  Event
}

// NewReader returns a reader of a whole trace.
func NewReader(in io.Reader) *Reader {
	return &Reader{in: bufio.NewReaderSize(in, 64<<10), names: map[int][]string{}}
}

// Next returns the next event, io.EOF or ErrCutShort. The events of one PE's
// track come in the order of their times.
func (r *Reader) Next() (*Event, error) {
	for {
		at := r.offset
		err := r.readPacket()
		if err == nil {
			err = r.decodePacket()
		}
		switch {
		case err == nil && r.event.Phase != 0:
			return &r.event, nil
		case err == nil:
		case errors.Is(err, io.EOF):
			return nil, io.EOF
		case !errors.Is(err, ErrCutShort) && !errors.As(err, new(malformed)):
			return nil, err
		case len(r.names) == 0:
			return nil, errors.New("this is not a trace that +trace wrote")
		default:
			return nil, fmt.Errorf("at byte %d: %w", at, err)
		}
	}
}

type malformed string

func (m malformed) Error() string { return "the trace is damaged: " + string(m) }

func (r *Reader) readPacket() error {
	head, err := r.in.Peek(1 + binary.MaxVarintLen32)
	if len(head) == 0 || err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	n, width := binary.Uvarint(head[1:])
	switch {
	case tag(head[0]) != tracePacket:
		return malformed("no packet starts there")
	case width == 0 && err != nil:
		return ErrCutShort
	case width <= 0 || n > maxPacketBytes:
		return malformed("a packet is too long")
	}
	_, _ = r.in.Discard(1 + width) // peeked above
	r.offset += int64(1+width) + int64(n)
	r.packet = append(r.packet[:0], make([]byte, n)...)
	if _, err = io.ReadFull(r.in, r.packet); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return ErrCutShort
	}
	return err
}

// A field has a number or bytes, as its tag says.
type field struct {
	tag    tag
	number uint64
	bytes  []byte
}

// fields calls visit with each field of a message, until it returns an error.
func fields(b []byte, visit func(field) error) error {
	const overrun = malformed("a field overruns its packet")
	for len(b) > 0 {
		t, n := binary.Uvarint(b)
		if n <= 0 {
			return overrun
		}
		f := field{tag: tag(t)}
		switch b = b[n:]; t & 7 {
		case wireVarint, wireBytes:
			if f.number, n = binary.Uvarint(b); n > 0 && t&7 == wireBytes {
				if f.number > uint64(len(b)-n) {
					return overrun
				}
				f.bytes = b[n : n+int(f.number)]
				n += len(f.bytes)
			}
		case wireFixed:
			if n = 8; len(b) >= n {
				f.number = binary.LittleEndian.Uint64(b)
			}
		case wireShort:
			n = 4
		default:
			return malformed("a field has an unknown type")
		}
		if n <= 0 || n > len(b) {
			return overrun
		}
		if err := visit(f); err != nil {
			return err
		}
		b = b[n:]
	}
	return nil
}

func (r *Reader) decodePacket() error {
	var sequence, flags, at uint64
	var event, interned []byte
	r.event = Event{Flows: r.event.Flows[:0]}
	err := fields(r.packet, func(f field) error {
		switch f.tag {
		case packetSequence:
			sequence = f.number
		case packetFlags:
			flags = f.number
		case packetTimestamp:
			at = f.number
		case packetEvent:
			event = f.bytes
		case packetInterned:
			interned = f.bytes
		}
		return nil
	})
	if err != nil {
		return err
	}
	if sequence-firstPETrack >= options.MaxPEs || at > math.MaxInt64/2 {
		return malformed("a packet's PE or time is out of range")
	}
	pe := int(sequence - firstPETrack)
	if flags&flagStateCleared != 0 {
		r.names[pe] = nil
	} else if _, ok := r.names[pe]; !ok {
		return malformed(fmt.Sprintf("PE %d has no beginning", pe))
	}
	if err := fields(interned, func(f field) error { return r.decodeName(pe, f) }); err != nil || event == nil {
		return err
	}
	e := &r.event
	e.PE, e.Time = pe, time.Duration(at)
	if err := fields(event, r.decodeEvent); err != nil {
		return err
	}
	if e.Phase < Begin || e.Phase > Instant || e.Phase != End && e.Category == 0 {
		return malformed("an event has no type")
	}
	return nil
}

func (r *Reader) decodeName(pe int, table field) error {
	if table.tag != internedName {
		return nil
	}
	return fields(table.bytes, func(f field) error {
		if f.tag == internedID && f.number != uint64(len(r.names[pe]))+1 {
			return malformed("a name is out of turn")
		} else if f.tag == internedText {
			r.names[pe] = append(r.names[pe], string(f.bytes))
		}
		return nil
	})
}

func (r *Reader) decodeEvent(f field) error {
	switch e := &r.event; f.tag {
	case eventType:
		e.Phase = Phase(min(f.number, math.MaxUint8))
	case eventCategory:
		e.Category = Category(min(f.number, math.MaxUint8))
	case eventTrack:
		e.JobWide = f.number == balancingTrack
	case eventName:
		e.Name = string(f.bytes)
	case eventNameID:
		names := r.names[e.PE]
		if f.number-1 >= uint64(len(names)) {
			return malformed("an event's name is missing")
		}
		e.Name = names[f.number-1]
	case eventFlow:
		e.Flows = append(e.Flows, f.number)
	case eventFlowEnd:
		e.FlowEnd = f.number
	case eventArg:
		return e.decodeArg(f.bytes)
	}
	return nil
}

func (e *Event) decodeArg(b []byte) error {
	var name uint64
	var value field
	err := fields(b, func(f field) error {
		if f.tag == argName {
			name = f.number
		} else {
			value = f
		}
		return nil
	})
	switch arg(min(name, math.MaxUint8)) {
	case argChare:
		e.Chare = value.bytes
	case argTo:
		e.To = int(value.number)
	case argBytes:
		e.Bytes = int(value.number)
	case argStrategy:
		e.Step.Strategy = string(value.bytes)
	case argMoved:
		e.Step.Moved = int(value.number)
	case argBefore:
		e.Step.Before = math.Float64frombits(value.number)
	case argAfter:
		e.Step.After = math.Float64frombits(value.number)
	case argPEs:
		e.PEs = int(value.number)
	case argPPN:
		e.PPN = int(value.number)
	case argCause:
		e.Cause = string(value.bytes)
	}
	return err
}
