package sched

import (
	"encoding/binary"
	"sync/atomic"

	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/mempool"
)

// Header is the first word of a record. A message is a record, and a batch is
// records end to end, each padded to 8 bytes but perhaps the last.
//
//	bits  0-38  length of the body
//	bits 39-54  label, which the handler is given
//	bits 55-60  kind, which picks the handler
//	bit  61     the body starts with a priority
//	bit  62     the body goes on with a trace stamp
//	bit  63     it is covered by a scope, or is a mark
//
// The payload is the rest of the body.
type Header uint64

const (
	wordBytes = 8

	labelShift = 39
	kindShift  = 55
	flagShift  = 61
	sizeMask   = 1<<labelShift - 1

	hasPriority Header = 1 << flagShift
	hasStamp    Header = 2 << flagShift
	isCovered   Header = 4 << flagShift
)

// Kind picks the handler of a message.
type Kind uint8

const (
	kindBuffer Kind = iota // in a PE's own queue: run the next queued buffer
	kindRoot               // opens a multicast and names its root node
	kindProbe
	kindAnswer
	kindWant
	kindQuiet
	kindMark // gives the covered records after it their token
	kindBalance
	endOfOwnKinds

	// FirstObjectKind starts the kinds of the chares.
	FirstObjectKind Kind = 8
	// FirstRuntimeKind starts those of active messages and remote memory.
	FirstRuntimeKind Kind = 48
)

// NumKinds is how many kinds a header can tell apart.
const NumKinds = 64

// Handler runs a message. The payload is 8-byte aligned, read-only and valid
// until the handler returns.
type Handler func(label uint16, payload []byte)

// Head returns the header of messages for the handler of k.
func Head(k Kind, label uint16) Header {
	return Header(k)<<kindShift | Header(label)<<labelShift
}

func (h Header) kind() Kind    { return Kind(h>>kindShift) % NumKinds }
func (h Header) label() uint16 { return uint16(h >> labelShift) }
func (h Header) size() int     { return int(h & sizeMask) }

// padded rounds n up to whole words.
func padded(n int) int { return (n + wordBytes - 1) &^ (wordBytes - 1) }

// span returns the bytes that a record takes with a body of n.
func span(n int) int { return (n + 2*wordBytes - 1) &^ (wordBytes - 1) }

// Plain returns the label and the body's length, and reports whether h [Header.Is] of FirstObjectKind.
func (h Header) Plain() (label uint16, n int, ok bool) {
	return h.label(), h.size(), h>>kindShift == Header(FirstObjectKind)
}

// Is reports whether h is of a kind, and has no flag.
func (h Header) Is(k Kind) bool { return h>>kindShift == Header(k) }

// Word reads the ith 64-bit word of a payload.
func Word(b []byte, i int) uint64 { return binary.LittleEndian.Uint64(b[i*wordBytes:]) }

// PutWord writes the ith 64-bit word of a payload.
func PutWord(b []byte, i int, v uint64) { binary.LittleEndian.PutUint64(b[i*wordBytes:], v) }

// cut splits the first record off a batch. It reports false if the header
// claims more than the batch holds.
func cut(batch []byte) (h Header, body, rest []byte, ok bool) {
	if len(batch) < wordBytes {
		return 0, nil, nil, false
	}
	h = Header(Word(batch, 0))
	n := h.size()
	if n > len(batch)-wordBytes {
		return 0, nil, nil, false
	}
	return h, batch[wordBytes : wordBytes+n : wordBytes+n], batch[min(span(n), len(batch)):], true
}

// Writer is the open end of a batch: the PE's own queue, an outbox, or the memory
// of a message that leaves by itself.
//
// The PE appends to an outbox without a lock, and publishes committed after each
// record. Whoever holds the outboxes' lock may send up to there, which lets the
// watcher do it during a long method.
type Writer struct {
	to     int // a PE, or closed
	used   int // a multiple of 8, as is len(data)
	data   []byte
	way    way
	marked uint64 // the weight in its last mark; 0 if it has none

	priorities atomic.Bool     // in an outbox: some record has a priority
	_          [0]atomic.Int64 // aligns committed on 32-bit processors
	committed  uint64
	sent       int             // in an outbox: how much the watcher has sent
	sentMark   []byte          // and the last mark in that
	buf        *mempool.Buffer // owns data, if that is from the pool
}

// way says what Commit does with the record that a Writer has just taken.
type way uint8

const (
	inBatch   way = iota // leaves it there
	nowCopied            // sends a copy at once
	toOnePE              // the rest send the Writer's buffer, which holds nothing else
	toAnyPE
	toEveryPE
)

// fits reports whether w has room for a record to a PE, with a body of n bytes.
func (w *Writer) fits(to, n int) bool { return w.to == to && w.used+n+wordBytes <= len(w.data) }

// frame adds a record with a body of n bytes, and returns the body. Every record
// is made here. The caller has made sure that it fits.
func (w *Writer) frame(h Header, n int) []byte {
	record := raw.Span(w.data, w.used, wordBytes+n)
	w.used += span(n)
	binary.LittleEndian.PutUint64(record, uint64(h)|uint64(n))
	return record[wordBytes:]
}

// prefix is the words that a body may have in front of its payload.
type prefix struct {
	header   Header // its flags say which words there are
	bytes    int
	mark     int // the bytes of the mark that may have to come before the record
	priority int64
	stamp    uint64
}

// write puts the prefix at the start of a body, and returns the payload.
func (x *prefix) write(body []byte) []byte {
	if x.header&hasPriority != 0 {
		PutWord(body, 0, uint64(x.priority))
		body = body[wordBytes:]
	}
	if x.header&hasStamp != 0 {
		PutWord(body, 0, x.stamp)
		body = body[wordBytes:]
	}
	return body
}
