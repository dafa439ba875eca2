package tcp

import (
	"encoding/binary"
	"errors"

	"github.com/charmgo-hpc/charmgo/machine"
)

// A frame is a packet or a stream. It starts with a little-endian word:
//
//	bits 0-55   the size of the packet, or of the stream's data
//	bits 56-63  0 for a packet; for a stream, 1 + the size of its head
//
// Then comes the packet, padded to a whole word, or the stream's head and data.
const (
	wordBytes = 8
	sizeBits  = 56
	maxHead   = 64 // the limit of machine.Work.Head
)

// The limits of the layout. A constant that becomes negative does not compile.
const (
	_ = uint(1<<(64-sizeBits) - 1 - (1 + maxHead)) // a head's size fits in the top bits
	_ = uint64(1<<sizeBits - 1 - maxPacket)        // and a packet's in the rest
	_ = uint(maxPacket - machine.MinPacket)
	_ = uint(-(maxPacket % wordBytes)) // the largest packet needs no padding
	// The staging buffer has room for a read after any frame that a read has cut.
	_ = uint(stagingBytes - (wordBytes + maxPacket + readBytes))
	_ = uint(stagingBytes - (wordBytes + maxHead + readBytes))
)

var errFrame = errors.New("it sent a frame of a false length")

func padded(n int) int { return (n + wordBytes - 1) &^ (wordBytes - 1) }

func appendPacket(out, packet []byte) []byte {
	var zeros [wordBytes]byte
	out = binary.LittleEndian.AppendUint64(out, uint64(len(packet)))
	return append(append(out, packet...), zeros[:padded(len(packet))-len(packet)]...)
}

func appendStreamHead(out, head []byte, size int) []byte {
	out = binary.LittleEndian.AppendUint64(out, uint64(len(head)+1)<<sizeBits|uint64(size))
	return append(out, head...)
}

// A decoder turns one connection's bytes into events. All connections share a
// staging buffer, so a decoder keeps memory only for a frame that a read has cut.
type decoder struct {
	peer   int
	events machine.Events
	cut    []byte // the start of a frame whose rest has not been read
	stream []byte // the memory that the current stream has yet to fill
}

// space returns where the next bytes should go.
func (d *decoder) space(staging []byte) []byte {
	if len(d.stream) > 0 {
		return d.stream
	}
	return staging[len(d.cut):][:readBytes]
}

// filled decodes n bytes that were read into what space returned.
func (d *decoder) filled(staging []byte, n int) error {
	if len(d.stream) > 0 {
		d.streamed(n)
		return nil
	}
	data := staging[:copy(staging, d.cut)+n]
	for len(data) >= wordBytes {
		word := binary.LittleEndian.Uint64(data)
		size, head := word&(1<<sizeBits-1), int(word>>sizeBits)-1
		if head < 0 {
			if size == 0 || size > maxPacket {
				return errFrame
			}
			end := wordBytes + padded(int(size))
			if len(data) < end {
				break
			}
			d.events.Packet(d.peer, data[wordBytes:][:size])
			data = data[end:]
			continue
		}
		if head > maxHead {
			return errFrame
		}
		if len(data) < wordBytes+head {
			break
		}
		d.stream = d.events.Place(d.peer, data[wordBytes:][:head], size)
		if d.stream == nil {
			return errFrame
		}
		data = data[wordBytes+head:]
		n := copy(d.stream, data)
		d.streamed(n)
		data = staging[:copy(staging, data[n:])] // a stream may end anywhere, and packets must be aligned
	}
	d.cut = append(d.cut[:0], data...)
	return nil
}

// streamed notes that n more bytes of the current stream are in place.
func (d *decoder) streamed(n int) {
	d.stream = d.stream[n:]
	if len(d.stream) == 0 {
		d.stream = nil
		d.events.Placed(d.peer)
	}
}
