package ring

import (
	"math/bits"
	"sync/atomic"
	"unsafe"

	"github.com/charmgo-hpc/charmgo/internal/base/spin"
)

// This file has the short ways for a record of one cache line, in a ring that is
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

// A Lookout tells when one record has arrived. It needs no access to the Reader.
type Lookout struct {
	record *lineRecord
	header uint64 // of an empty record with the label that is hoped for
}

// Lookout returns one for the record at pos.
func (r *Ring) Lookout(pos uint64, label uint32) Lookout {
	return Lookout{r.lineAt(pos), r.header(pos, label, 0)}
}

// Posted is false for the zero Lookout, which has nothing to see.
func (l Lookout) Posted() bool { return l.record != nil }

// Sees reports whether the record has arrived. It may have been taken since.
func (l Lookout) Sees() bool { return (l.record.header.Load()^l.header)>>40 == 0 }

// TakeLine copies and skips the next record, which must be the one that l sees,
// if it has the label and fits. It returns the size of its body, or 0.
func (r *Reader) TakeLine(l Lookout, body *Line) int {
	size := bits.RotateLeft64(l.record.header.Load()^l.header, -24)
	if size-1 >= uint64(len(body)) {
		return 0
	}
	*body = l.record.body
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

// A Talker is a machine port's short ways for a conversation.
type Talker interface {
	Lookout(lane int) Lookout
	Catch(seen Lookout, message *Line) (size int)
	SendLine(peer, lane int, message *Line, size int)
}

// TalkerOf returns nil for anything but a machine port. Package machine sets it,
// so that it need not export those methods.
var TalkerOf func(port any) Talker
