package codec

import (
	"encoding/binary"
	"errors"
	"io"
	"math"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

var errMalformed = errors.New("the data is malformed")

// input reads MessagePack's items. After its first error it is empty, and every read gives zero.
type input struct {
	in  []byte // all of a wire form, or a window on a file
	at  int
	err error

	file   io.Reader // nil on the wire
	unread int64     // of the file, beyond the window
}

// windowBytes is the most of a file that is read ahead.
const windowBytes = 32 << 10

func (r *input) fail(err error) {
	if r.err != nil {
		return
	}
	if r.err = err; errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		r.err = errShort
	}
	r.at, r.unread = len(r.in), 0
}

func (r *input) check(err error) bool {
	if err != nil {
		r.fail(err)
	}
	return r.err == nil
}

func (r *input) require(ok bool) bool {
	if !ok {
		r.fail(errMalformed)
	}
	return r.err == nil
}

// left is how much has not been read.
func (r *input) left() int64 { return int64(len(r.in)-r.at) + r.unread }

// refill moves the window on, so that it has n bytes. n is at most windowBytes, in a file.
func (r *input) refill(n int) bool {
	if int64(n) > r.left() {
		r.fail(errShort)
		return false
	}
	kept := copy(r.in, r.in[r.at:])
	r.in, r.at = r.in[:min(r.left(), windowBytes)], 0
	r.unread -= int64(len(r.in) - kept)
	_, err := io.ReadFull(r.file, r.in[kept:])
	return r.check(err)
}

// take returns the next n bytes, which are valid until the next read, or none after an error.
func (r *input) take(n int) []byte {
	if n > len(r.in)-r.at && !r.refill(n) {
		return nil
	}
	r.at += n
	return r.in[r.at-n : r.at]
}

func (r *input) read(dst []byte) {
	n := copy(dst, r.in[r.at:])
	r.at += n
	if n < len(dst) {
		r.readFile(dst[n:])
	}
}

// readFile is read for an empty window. A large block does not pass through that.
func (r *input) readFile(dst []byte) {
	if len(dst) < windowBytes || int64(len(dst)) > r.unread {
		copy(dst, r.take(len(dst)))
		return
	}
	r.unread -= int64(len(dst))
	_, err := io.ReadFull(r.file, dst)
	r.check(err)
}

// peek returns the next code, which is that of nil after an error.
func (r *input) peek() byte {
	if r.at < len(r.in) {
		return r.in[r.at]
	}
	return r.peekFile()
}

//go:noinline
func (r *input) peekFile() byte {
	if r.refill(1) {
		return r.in[r.at]
	}
	return msgpcode.Nil
}

// code consumes what peek returns.
func (r *input) code() byte {
	c := r.peek()
	r.at = min(r.at+1, len(r.in))
	return c
}

// accept consumes the next code if it is c, and has been read from the file.
func (r *input) accept(c byte) bool {
	if r.at < len(r.in) && r.in[r.at] == c {
		r.at++
		return true
	}
	return false
}

// shortString returns the length of the next item, if that is a short string within the window, or else 0.
func (r *input) shortString() int {
	if r.at < len(r.in) {
		if n := int(r.in[r.at] - msgpcode.FixedStrLow); n < shortStrings && n < len(r.in)-r.at {
			return n
		}
	}
	return 0
}

// shortBin is shortString for a bin whose header has two bytes.
func (r *input) shortBin() int {
	if next := r.in[r.at:]; len(next) >= 2 && next[0] == msgpcode.Bin8 && int(next[1]) <= len(next)-2 {
		return int(next[1])
	}
	return 0
}

// isNil consumes a nil. It is also true after an error.
func (r *input) isNil() bool {
	if r.peek() != msgpcode.Nil {
		return false
	}
	r.accept(msgpcode.Nil)
	return true
}

func isNumber(c byte) bool {
	return c <= msgpcode.PosFixedNumHigh || c >= msgpcode.Uint8 && c <= msgpcode.Uint64
}

func isShortMap(c byte) bool { return c&^(shortCounts-1) == msgpcode.FixedMapLow }

func isShortArray(c byte) bool { return c&^(shortCounts-1) == msgpcode.FixedArrayLow }

func isShortString(c byte) bool { return c&^(shortStrings-1) == msgpcode.FixedStrLow }

func isArray(c byte) bool { return isShortArray(c) || c == msgpcode.Array16 || c == msgpcode.Array32 }

// bigEndian reads a number of 1<<order bytes.
func (r *input) bigEndian(order byte) uint64 {
	switch b := r.take(1 << order); len(b) {
	case 1:
		return uint64(b[0])
	case 2:
		return uint64(binary.BigEndian.Uint16(b))
	case 4:
		return uint64(binary.BigEndian.Uint32(b))
	case 8:
		return binary.BigEndian.Uint64(b)
	}
	return 0
}

func (r *input) unsigned() uint64 {
	switch c := r.code(); {
	case c <= msgpcode.PosFixedNumHigh:
		return uint64(c)
	case r.require(isNumber(c)):
		return r.bigEndian(c - msgpcode.Uint8)
	}
	return 0
}

func (r *input) signed() int64 {
	if isNumber(r.peek()) {
		n := r.unsigned()
		r.require(n <= math.MaxInt64)
		return int64(n)
	}
	switch c := r.code(); {
	case c >= msgpcode.NegFixedNumLow:
		return int64(int8(c))
	case r.require(c >= msgpcode.Int8 && c <= msgpcode.Int64):
		unused := 64 - 8<<(c-msgpcode.Int8)
		return int64(r.bigEndian(c-msgpcode.Int8)) << unused >> unused
	}
	return 0
}

// asInt passes on a count that was read, or 0 after an error.
func (r *input) asInt(n uint64) int {
	if r.require(n <= math.MaxInt) {
		return int(n)
	}
	return 0
}

func (r *input) number() int { return r.asInt(r.unsigned()) }

// count reads the header of an array or a map, given its shortest code and that for 16 bits.
func (r *input) count(short, code16 byte) int {
	switch c := r.code(); {
	case c&^(shortCounts-1) == short:
		return int(c - short)
	case r.require(c == code16 || c == code16+1):
		return r.asInt(r.bigEndian(1 + c - code16))
	}
	return 0
}

func (r *input) arrayLen() int { return r.count(msgpcode.FixedArrayLow, msgpcode.Array16) }

func (r *input) mapLen() int { return r.count(msgpcode.FixedMapLow, msgpcode.Map16) }

func (r *input) arrayOf(n int) bool { return r.require(r.arrayLen() == n) }

// bytesLen reads the header of a string or a bin.
func (r *input) bytesLen() int {
	switch c := r.code(); {
	case isShortString(c):
		return int(c - msgpcode.FixedStrLow)
	case c >= msgpcode.Bin8 && c <= msgpcode.Bin32:
		return r.asInt(r.bigEndian(c - msgpcode.Bin8))
	case r.require(c >= msgpcode.Str8 && c <= msgpcode.Str32):
		return r.asInt(r.bigEndian(c - msgpcode.Str8))
	}
	return 0
}
