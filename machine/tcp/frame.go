package tcp

import (
	"encoding/binary"
	"errors"

	"github.com/charmgo-hpc/charmgo/machine"
)

// A frame starts with a little-endian word: a size, below one byte that is 0 for
// a packet, and for a stream one more than the length of its head. A packet is
// padded to a whole word. A stream's head is followed by its data.
const (
	wordBytes = 8
	sizeBits  = 56
	maxHead   = 64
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
	cut    []byte // the start of a frame
	stream []byte // what a stream has yet to fill
}

// space returns where the next bytes should go.
func (d *decoder) space(staging []byte) []byte {
	if len(d.stream) > 0 {
		return d.stream
	}
	return staging[len(d.cut):][:readBytes]
}

// filled takes n bytes that were put in space.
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
		if d.stream = d.events.Place(d.peer, data[wordBytes:][:head], size); d.stream == nil {
			return errFrame
		}
		data = data[wordBytes+head:]
		n := copy(d.stream, data)
		d.streamed(n)
		data = staging[:copy(staging, data[n:])] // aligned again
	}
	d.cut = append(d.cut[:0], data...)
	return nil
}

func (d *decoder) streamed(n int) {
	if d.stream = d.stream[n:]; len(d.stream) == 0 {
		d.stream = nil
		d.events.Placed(d.peer)
	}
}
