package tcp

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/charmgo-hpc/charmgo/internal/base/ring"
	"github.com/charmgo-hpc/charmgo/internal/harness/testnet"
	"github.com/charmgo-hpc/charmgo/machine"
)

// A recorder keeps each frame as it would be encoded again.
type recorder struct {
	machine.Events
	frames       [][]byte
	head, stream []byte
}

func (r *recorder) Packet(_ int, data []byte) {
	if ring.Address(data)%8 != 0 {
		panic("a packet is not aligned")
	}
	r.frames = append(r.frames, appendPacket(nil, data))
}

func (r *recorder) Place(_ int, head []byte, size uint64) []byte {
	if size == 0 || size > 1<<20 {
		return nil
	}
	r.head, r.stream = slices.Clone(head), make([]byte, size)
	return r.stream
}

func (r *recorder) Placed(int) {
	r.frames = append(r.frames, append(appendStreamHead(nil, r.head, len(r.stream)), r.stream...))
}

// decode reads wire in pieces of at most next bytes. Another connection uses the
// staging buffer in between.
func decode(wire []byte, next func() int) ([][]byte, error) {
	r := &recorder{}
	d, staging := decoder{events: r}, make([]byte, stagingBytes)
	for len(wire) > 0 {
		clear(staging[:len(d.cut)])
		n := copy(d.space(staging), wire[:min(len(wire), next())])
		if err := d.filled(staging, n); err != nil {
			return r.frames, err
		}
		wire = wire[n:]
	}
	return r.frames, nil
}

func TestFramesSurviveAnyCuts(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var frames [][]byte
		for i, size := range rapid.SliceOfN(rapid.IntRange(1, maxPacket), 1, 6).Draw(t, "sizes") {
			data := testnet.Pattern(size, i)
			if rapid.Bool().Draw(t, "stream") {
				frames = append(frames, append(appendStreamHead(nil, testnet.Pattern(8*i, 0), size), data...))
			} else {
				frames = append(frames, appendPacket(nil, data))
			}
		}
		cuts, turn := append(rapid.SliceOfN(rapid.IntRange(1, 20), 0, 3).Draw(t, "short"), rapid.IntRange(1000, 2*readBytes).Draw(t, "long")), 0
		got, err := decode(slices.Concat(frames...), func() int { turn++; return cuts[turn%len(cuts)] })
		if err != nil || !slices.EqualFunc(got, frames, bytes.Equal) {
			t.Fatalf("%d frames came as %d: %v", len(frames), len(got), err)
		}
	})
}

var falseWords = []uint64{0, maxPacket + 1, 1<<sizeBits - 1, (maxHead+2)<<sizeBits | 1, 1<<sizeBits | 1<<40}

func TestFalseLengths(t *testing.T) {
	for _, word := range falseWords {
		if _, err := decode(binary.LittleEndian.AppendUint64(nil, word), func() int { return 3 }); !errors.Is(err, errFrame) {
			t.Errorf("%#x: %v", word, err)
		}
	}
}

// Any bytes give the same frames and the same verdict however they are cut.
func FuzzFrames(f *testing.F) {
	f.Add(appendPacket(append(appendStreamHead(appendPacket(nil, []byte("one")), []byte("the head"), 3), "two"...), []byte("three")), uint8(4))
	for _, word := range falseWords {
		f.Add(binary.LittleEndian.AppendUint64(nil, word), uint8(0))
	}
	f.Fuzz(func(t *testing.T, wire []byte, cut uint8) {
		whole := fmt.Sprint(decode(wire, func() int { return len(wire) }))
		if pieces := fmt.Sprint(decode(wire, func() int { return int(cut) + 1 })); pieces != whole {
			t.Fatalf("whole: %s\nin pieces: %s", whole, pieces)
		}
	})
}
