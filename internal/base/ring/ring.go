// Package ring lays out records in memory that a reader polls and others write.
//
//	control   the reader's published position, on lines of its own
//	ring      records, each starting on a cache line
//	spill     room for a record that starts near the end; the next starts a new lap
//
// A position counts bytes from the start of the first lap. A record begins with
// one word, stored last, so a body of up to 56 bytes shares a line with its flag:
//
//	bits 0-23 label    bits 24-39 size    bits 40-63 stamp of the lap
//
// Every lap overwrites the first word of every line. The reader erases any word of
// a body that would pass for a header on the next lap, so nothing else needs clearing.
package ring

import (
	"math/bits"

	"github.com/charmgo-hpc/charmgo/internal/base/spin"
)

const (
	line       = 64
	headerSize = 8
	// controlSize keeps the control words off the lines, and the pairs of lines,
	// that hold records.
	controlSize = 256
	// aheadBytes is the most that is worth fetching at once. The processor follows
	// a longer copy by itself.
	aheadBytes = 2 << 10
	// MaxBody is the largest body in any ring.
	MaxBody = 1<<16 - 1
	// MinSize is the smallest ring.
	MinSize = 1 << 10
)

// A Ring is one view of the memory. Each reader and writer has its own.
type Ring struct {
	mem     []byte
	size    uint64
	shift   uint8
	trailer int
}

// Bytes returns how much memory a ring needs. size is a power of two.
func Bytes(size int) int { return controlSize + size + size/4 }

// Fits returns the largest body in a ring of that size.
func Fits(size int) int { return min(size/4-2*headerSize, MaxBody) }

// Valid reports whether a ring can have that size.
func Valid(size uint64) bool { return size >= MinSize && size <= 1<<30 && size&(size-1) == 0 }

// Over returns a view of mem, which has Bytes(size) bytes, is aligned to 8, and
// was zero at first. In a trailed ring a record also ends with a word, for
// writers that can only promise to store bytes in order of address.
func Over(mem []byte, size int, trailed bool) Ring {
	r := Ring{mem: mem[:Bytes(size)], size: uint64(size), shift: uint8(bits.TrailingZeros(uint(size)))}
	if trailed {
		r.trailer = headerSize
	}
	return r
}

// stamp is never zero, and is unlike small numbers.
func (r *Ring) stamp(pos uint64) uint64 { return (pos>>(r.shift&63)^0x5a3c96)&0x7fffff | 0x800000 }

func (r *Ring) index(pos uint64) int { return controlSize + int(pos&(r.size-1)) }

func (r *Ring) length(body int) int { return headerSize + (body+7)&^7 + r.trailer }

// After returns the position that follows a record at pos.
func (r *Ring) After(pos uint64, body int) uint64 {
	return min(pos+uint64(r.length(body)+line-1)&^(line-1), pos|(r.size-1)+1)
}

// Room reports whether a writer may fill the ring up to end, when the reader is
// known to have reached consumed.
func (r *Ring) Room(end, consumed uint64) bool { return end-consumed <= r.size }

// Body returns the memory of the body of a record at pos.
func (r *Ring) Body(pos uint64, body int) []byte {
	at := r.index(pos) + headerSize
	return r.mem[at : at+body : at+body]
}

// Seal publishes the record at pos, whose body is in place. label has 24 bits.
// It is also a full memory barrier.
func (r *Ring) Seal(pos uint64, label uint32, body int) {
	at := r.index(pos)
	if r.trailer != 0 {
		Word(r.mem, at+r.length(body)-r.trailer).Store(^uint64(0))
	}
	spin.Signal(Word(r.mem, at), r.header(pos, label, body))
}

func (r *Ring) header(pos uint64, label uint32, body int) uint64 {
	return r.stamp(pos)<<40 | uint64(body)<<24 | uint64(label)
}

// Record returns all the memory of the record at pos, and its offset.
func (r *Ring) Record(pos uint64, body int) (mem []byte, offset int) {
	at := r.index(pos)
	return r.mem[at : at+r.length(body)], at
}

// Consumed returns the position that the reader has published. It is the first
// word of the memory.
func (r *Ring) Consumed() uint64 { return Word(r.mem, 0).Load() }

// A Writer is the only one of its ring.
type Writer struct {
	Ring
	Pos      uint64
	consumed uint64 // as last seen: the reader's line is fetched only when room is short
}

// Reserve reports whether a record fits at Pos, and where the next would start.
func (w *Writer) Reserve(body int) (end uint64, ok bool) {
	end = w.After(w.Pos, body)
	if !w.Room(end, w.consumed) {
		w.consumed = w.Consumed()
	}
	return end, w.Room(end, w.consumed)
}

// Put writes a record to a ring that is not trailed, if there is room.
func (w *Writer) Put(label uint32, body []byte) bool {
	pos := w.Pos
	end := w.After(pos, len(body))
	if !w.Room(end, w.consumed) {
		if _, ok := w.Reserve(len(body)); !ok {
			return false
		}
	}
	record := w.mem[w.index(pos):]
	flag, header := Word(record, 0), w.header(pos, label, len(body))
	w.Pos = end
	if len(body) > len(Line{}) { // the first line is last, or the reader would take it back meanwhile
		copy(record[line:], body[len(Line{}):])
		*(*Line)(record[headerSize:]) = Line(body)
	} else {
		copy(record[headerSize:], body)
	}
	spin.Signal(flag, header)
	// Get ready for another like it, but leave the reader the lines that it will watch.
	if next := w.After(end, len(body)); next-end > 2*line && w.Room(next, w.consumed) {
		spin.Claim(w.mem[w.index(end+2*line):][:min(int(next-end-2*line), aheadBytes)])
	}
	return true
}

// A Reader takes records in order.
type Reader struct {
	Ring
	Pos       uint64
	published uint64
}

// Ready reports whether a record has begun to arrive.
func (r *Reader) Ready() bool { return Word(r.mem, r.index(r.Pos)).Load()>>40 == r.stamp(r.Pos) }

// Peek returns the record that Ready has seen. whole is false if some of it is yet
// to land, and valid if its size is impossible.
func (r *Reader) Peek() (label uint32, body []byte, whole, valid bool) {
	at := r.index(r.Pos)
	header := Word(r.mem, at).Load()
	size := int(header >> 24 & MaxBody)
	if size > Fits(int(r.size)) {
		return 0, nil, true, false
	}
	if r.trailer != 0 && Word(r.mem, at+r.length(size)-r.trailer).Load() != ^uint64(0) {
		return 0, nil, false, true
	}
	if size > line {
		spin.Fetch(r.mem[at:][:min(size+headerSize, aheadBytes)])
	}
	return uint32(header & (1<<24 - 1)), r.Body(r.Pos, size), true, true
}

// Skip passes the record that Peek returned.
func (r *Reader) Skip(body int) {
	end := r.After(r.Pos, body)
	if r.trailer != 0 {
		mem, _ := r.Record(r.Pos, body)
		clear(mem)
	} else {
		for pos := r.Pos + line; pos < end; pos += line {
			if w := Word(r.mem, r.index(pos)); w.Load()>>40 == r.stamp(pos+r.size) {
				w.Store(0)
			}
		}
	}
	r.Pos = end
}

// Owes reports whether writers should be told the position. A writer that lacks
// room is always owed it once the reader has caught up.
func (r *Reader) Owes() bool { return r.Pos-r.published >= r.size/4 }

// Publish stores the position for Consumed, and returns the word's memory.
func (r *Reader) Publish() []byte {
	r.published = r.Pos
	Word(r.mem, 0).Store(r.Pos)
	return r.mem[:headerSize]
}
