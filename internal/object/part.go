package object

import (
	"encoding/binary"
	"math"

	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/object/saved"
)

// Part is one sort of thing that a chare has beside its state, such as its held messages. It
// says in one place what becomes of that when the chare moves, is saved, is loaded and ends.
// The core walks one list of parts for all four, so a feature cannot forget one.
//
// A method may be asked about a chare that has nothing of the part, so it starts by looking. End is
// skipped for a chare that has no attachment at all, and so is Pack if it has no Load either. The
// body is never packed or saved.
//
// To save, load or edit remains, the core unpacks them into a chare that is on no PE, and ends that
// again. And a checkpoint is written by another goroutine, while no method runs. So Unpack, Save
// and Load must change nothing but their arguments, and so must End for what it hands on.
type Part interface {
	// Pack appends what ch takes to another PE, if anything, and frees what it leaves behind.
	// The length of wire is whole words. The chare's state is packed already.
	Pack(ch *Chare, wire []byte) []byte
	// Unpack gives ch what Pack or End appended. It is not called if that was nothing. wire is
	// aligned to 8 bytes, and must not be kept.
	Unpack(ch *Chare, wire []byte)
	// Save fills the part's own fields of record, and changes nothing else.
	Save(ch *Chare, record *saved.Chare, w *saved.Writer)
	// Load adds to ch what Save put in record. A member of a group that has shrunk is loaded
	// with several records. The values that parts announce are read in the order of the list,
	// so a new part goes at its end.
	Load(ch *Chare, record *saved.Chare, r *saved.Reader)
	// End takes the part from a chare that is destroyed. It appends, in the form of Pack, what
	// the next element at the same index inherits, if anything. A single chare has no heir.
	End(ch *Chare, inheritance []byte) []byte
}

// coreParts starts the list. Each service adds its own with AddPart.
func coreParts() []Part { return []Part{membershipPart{}, heldPart{}} }

// Attachment is a place on each chare for the V of one Part.
type Attachment[V any] struct{ number int }

// AddPart adds a part to the list, before the PE runs, and returns where it can keep its values.
// There is no other way to keep something on a chare, apart from the one number [Chare.Load]. Every PE must add the same parts in the
// same order.
func AddPart[V any](pe *PE, part Part) Attachment[V] {
	if len(pe.parts) == 1<<partNumberBits {
		panic("a PE has too many parts")
	}
	pe.parts = append(pe.parts, part)
	return Attachment[V]{len(pe.parts) - len(coreParts()) - 1}
}

// Of returns the value on ch, or nil.
func (a Attachment[V]) Of(ch *Chare) *V {
	if ch.extra == nil || a.number >= len(ch.extra.attached) {
		return nil
	}
	return raw.As[V](ch.extra.attached[a.number])
}

// Make returns the value on ch, and first puts a zero one there if it has none.
func (a Attachment[V]) Make(ch *Chare) *V {
	if v := a.Of(ch); v != nil {
		return v
	}
	return a.attach(ch)
}

func (a Attachment[V]) attach(ch *Chare) *V {
	x, v := ch.more(), new(V)
	for len(x.attached) <= a.number {
		x.attached = append(x.attached, raw.Pointer{})
	}
	x.attached[a.number] = raw.PointerTo(v)
	return v
}

// Take removes and returns the value on ch, or returns nil.
func (a Attachment[V]) Take(ch *Chare) *V {
	v := a.Of(ch)
	if v != nil {
		ch.extra.attached[a.number] = raw.Pointer{}
	}
	return v
}

// A word comes before what each part has appended: its length, above the part's number.
const partNumberBits = 8

// appendParts has each part append to wire, and leaves out those that have nothing.
func (ch *Chare) appendParts(wire []byte, parts []Part, appendTo func(Part, *Chare, []byte) []byte) []byte {
	wire = binary.LittleEndian.AppendUint64(wire, 0) // for the next part that has something
	for number, part := range parts {
		start := len(wire)
		wire = appendTo(part, ch, wire)
		if n := len(wire) - start; n > 0 {
			binary.LittleEndian.PutUint64(wire[start-message.WordBytes:], uint64(n)<<partNumberBits|uint64(number))
			wire = binary.LittleEndian.AppendUint64(message.Pad(wire), 0)
		}
	}
	return wire[:len(wire)-message.WordBytes]
}

func (ch *Chare) packParts(wire []byte) []byte {
	parts := ch.coll.pe.parts
	if ch.held == nil && math.Float64bits(ch.Load) == 0 && (ch.extra == nil || len(ch.extra.attached) == 0) {
		parts = parts[:1] // its membership
	}
	return ch.appendParts(wire, parts, Part.Pack)
}

// endParts returns what the next element at ch's index inherits, for unpackParts.
func (ch *Chare) endParts() (inheritance []byte) {
	return ch.appendParts(nil, ch.coll.pe.parts, Part.End)
}

func (ch *Chare) unpackParts(wire []byte) {
	for len(wire) > 0 {
		header := binary.LittleEndian.Uint64(wire)
		var packed []byte
		packed, wire = message.CutPart(wire[message.WordBytes:], int(header>>partNumberBits))
		ch.coll.pe.parts[header%(1<<partNumberBits)].Unpack(ch, packed)
	}
}

func (ch *Chare) saveParts(w *saved.Writer) (record saved.Chare) {
	for _, part := range ch.coll.pe.parts {
		part.Save(ch, &record, w)
	}
	return record
}

// loadParts adds to ch what a record has.
func (ch *Chare) loadParts(record *saved.Chare, r *saved.Reader) {
	for _, part := range ch.coll.pe.parts {
		part.Load(ch, record, r)
	}
}
