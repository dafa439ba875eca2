package sched

import "encoding/binary"

// Header is the first word of a record. A message is a record, and a batch is
// records end to end, each padded to 8 bytes but perhaps the last.
//
//	bits  0-39  length of the body
//	bits 40-55  label, which the handler is given
//	bits 56-61  kind, which picks the handler
//	bit  62     the body starts with a priority
//	bit  63     the body goes on with a trace stamp
//
// The payload is the rest of the body.
type Header uint64

const (
	wordBytes = 8

	labelShift = 40
	kindShift  = 56
	sizeMask   = 1<<labelShift - 1

	hasPriority Header = 1 << 62
	hasStamp    Header = 1 << 63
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

	// FirstObjectKind starts the kinds of the chares.
	FirstObjectKind Kind = 8
	// FirstRuntimeKind starts those of active messages and remote memory.
	FirstRuntimeKind Kind = 48
)

const numKinds = 64

// Handler runs a message. The payload is 8-byte aligned, read-only and valid
// until the handler returns.
type Handler func(label uint16, payload []byte)

// Head returns the header of messages for the handler of k.
func Head(k Kind, label uint16) Header {
	return Header(k)<<kindShift | Header(label)<<labelShift
}

func (h Header) kind() Kind    { return Kind(h>>kindShift) % numKinds }
func (h Header) label() uint16 { return uint16(h >> labelShift) }
func (h Header) size() int     { return int(h & sizeMask) }

// span returns the bytes that a record takes with a body of n.
func span(n int) int { return (n + 2*wordBytes - 1) &^ (wordBytes - 1) }

// Plain returns the label and the payload's length, if h is of FirstObjectKind
// and has neither priority nor stamp.
func (h Header) Plain() (label uint16, n int, ok bool) {
	return h.label(), h.size(), h>>kindShift == Header(FirstObjectKind)
}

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

// A lane tells the receiving process what to do with a batch.
const (
	laneAny   = laneMixed - 1 // for a PE that is free
	laneMixed = 1 << 14       // flag: some records have a priority
	laneAll   = 1 << 15       // flag: for every PE; the first record is a kindRoot

	// MaxPEsPerNode is the most PEs that one process can have.
	MaxPEsPerNode = laneMixed
)
