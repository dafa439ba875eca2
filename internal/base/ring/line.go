package ring

import (
	"math/bits"
	"sync/atomic"
	"unsafe"

	"github.com/charmgo-hpc/charmgo/internal/base/spin"
)

// This file has the fast path for a record of one cache line, in a ring that is
// not trailed. A position is a multiple of a line below the ring's size, once it
// is masked, so its line lies within the memory.

// A Line holds the longest body that shares a cache line with its header.
type Line [line - headerSize]byte

type lineRecord struct {
	header atomic.Uint64
	body   Line
}

func (r *Ring) lineAt(pos uint64) *lineRecord {
	return (*lineRecord)(unsafe.Add(unsafe.Pointer(unsafe.SliceData(r.mem)), r.index(pos)))
}

// A record's header and a Line fill exactly one cache line.
var _ [line]byte = [unsafe.Sizeof(lineRecord{})]byte{}

// Expected is a record that is yet to be read. It tells when the record has arrived,
// without access to the Reader.
type Expected struct {
	record *lineRecord
	header uint64 // of an empty record with the label that is hoped for
}

// Expect returns the record at pos, in the hope that it will have the label.
func (r *Ring) Expect(pos uint64, label uint32) Expected {
	return Expected{r.lineAt(pos), r.header(pos, label, 0)}
}

// Valid is false for the zero Expected, which is no record.
func (e Expected) Valid() bool { return e.record != nil }

// Arrived reports whether the record has arrived. It may have been taken since.
func (e Expected) Arrived() bool { return (e.record.header.Load()^e.header)>>40 == 0 }

// TakeLine copies and skips the next record, which must be e and have arrived,
// if it has the label and fits. It returns the size of its body, or 0.
func (r *Reader) TakeLine(e Expected, body *Line) int {
	// Any difference in the stamp or the label makes this huge.
	size := bits.RotateLeft64(e.record.header.Load()^e.header, -24)
	if size == 0 || size > uint64(len(body)) {
		return 0
	}
	*body = e.record.body
	r.Pos += line
	return int(size)
}

// PutLine is Put for the first size bytes of body. It does not ask the reader for room.
func (w *Writer) PutLine(label uint32, body *Line, size int) bool {
	pos := w.Pos
	if !w.Room(pos+line, w.consumed) {
		return false
	}
	record, header := w.lineAt(pos), w.header(pos, label, size)
	w.Pos = pos + line
	record.body = *body
	spin.Signal(&record.header, header)
	return true
}

// A LinePort is a port's fast path for messages of one cache line.
type LinePort interface {
	// SendLine sends the first size bytes of message, as the port's Send would.
	SendLine(peer, lane int, message *Line, size int)
	// Expect returns where the next message for lane is likely to arrive, if anywhere.
	// That is good until the port is next used.
	Expect(lane int) Expected
	// Await says that the next message is likely to be from a peer, for Expect.
	Await(peer int)
	// TakeLine takes the message that has arrived there, if it is for that lane and fits,
	// and returns its size. Otherwise it returns 0, and leaves the message to a poll.
	TakeLine(arrived Expected, message *Line) (size int)
}

// A LineUser is a sink that wants its port's LinePort, and is given it when the port is
// made. That keeps those methods out of the public API of package machine.
type LineUser interface{ UseLinePort(LinePort) }

// NextAddress returns where the next record will start, for a prefetch.
func (w *Writer) NextAddress() uintptr { return uintptr(unsafe.Pointer(w.lineAt(w.Pos))) }
