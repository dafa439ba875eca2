package ring

import (
	"bytes"
	"encoding/binary"
	"testing"

	"pgregory.net/rapid"
)

// Every body is made of words that would pass for headers on the next lap.
func TestRecordsArriveOnceInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		trailed := rapid.Bool().Draw(t, "trailed")
		mem := make([]byte, Bytes(MinSize))
		w := Over(mem, MinSize, trailed)
		pos := rapid.SampledFrom([]uint64{0, MinSize<<23 - MinSize, 1 << 62}).Draw(t, "start")
		r := Reader{Ring: w, Pos: pos}
		r.Publish()
		var sent [][]byte
		var written, read uint32
		for range 150 {
			size := rapid.IntRange(0, Fits(MinSize)).Draw(t, "size")
			end := w.After(pos, size)
			if room := w.Room(end, w.Consumed()); !room && len(sent) == 0 {
				t.Fatal("no room in an empty ring")
			} else if room && rapid.IntRange(0, 2).Draw(t, "write") > 0 {
				body := bytes.Repeat(binary.NativeEndian.AppendUint64(nil, w.stamp(pos+MinSize)<<40), size/8+1)[:size]
				copy(w.Body(pos, size), body)
				w.Seal(pos, written, size)
				pos, sent, written = end, append(sent, body), written+1
				continue
			}
			if r.Ready() != (len(sent) > 0) {
				t.Fatalf("Ready is %v with %d records in the ring", r.Ready(), len(sent))
			}
			if len(sent) == 0 {
				continue
			}
			label, body, whole, valid := r.Peek()
			if label != read || !bytes.Equal(body, sent[0]) || !whole || !valid {
				t.Fatalf("record %d came as %d with %d bytes", read, label, len(body))
			}
			r.Skip(len(body))
			if r.Owes() {
				r.Publish()
			}
			sent, read = sent[1:], read+1
		}
	})
}

func TestATrailedRecordIsNotWholeBeforeItsLastByte(t *testing.T) {
	mirror := Over(make([]byte, Bytes(MinSize)), MinSize, true)
	r := Reader{Ring: Over(make([]byte, Bytes(MinSize)), MinSize, true)}
	mirror.Seal(0, 1, 99)
	record, offset := mirror.Record(0, 99)
	for i, b := range record {
		if _, _, whole, _ := r.Peek(); r.Ready() && whole {
			t.Fatalf("whole after %d of %d bytes", i, len(record))
		}
		r.mem[offset+i] = b
	}
	if _, _, whole, _ := r.Peek(); !r.Ready() || !whole {
		t.Error("never whole")
	}
}

// A reader stays within its memory whatever a writer has put there.
func FuzzReader(f *testing.F) {
	f.Add([]byte{1, 0, 0, 0xff, 0xff}, false)
	f.Add([]byte{1, 0, 0, 200, 0}, true)
	f.Fuzz(func(t *testing.T, garbage []byte, trailed bool) {
		r := Reader{Ring: Over(make([]byte, Bytes(MinSize)), MinSize, trailed)}
		for range 40 {
			copy(r.mem[r.index(r.Pos):], garbage)
			_, body, whole, valid := r.Peek()
			if !whole || !valid {
				return
			}
			before := r.Pos
			r.Skip(len(body))
			if len(body) > Fits(MinSize) || r.Pos <= before {
				t.Fatalf("a record of %d bytes led from %d to %d", len(body), before, r.Pos)
			}
		}
	})
}
