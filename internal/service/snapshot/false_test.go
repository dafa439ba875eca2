package snapshot_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"testing"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/internal/data/checkpoint"
)

// falsify replaces bytes in the records of part 0 with as many others, and mends every checksum.
func falsify(t *testing.T, dir, from, to string) {
	t.Helper()
	m, err := checkpoint.ReadManifest(dir)
	check(t, err)
	path := filepath.Join(dir, fmt.Sprintf("charmgo-%s-0.part", m.ID))
	part, err := os.ReadFile(path)
	check(t, err)
	end := len(part) - int(m.Parts[0].FooterBytes)
	at := bytes.Index(part[:end], []byte(from))
	if at < 0 {
		t.Fatalf("no %x in %x", from, part[:end])
	}
	copy(part[at:], to)
	var footer struct {
		Index [][]byte `msgpack:"index"`
	}
	check(t, msgpack.Unmarshal(part[end:], &footer))
	index := part[bytes.LastIndex(part, footer.Index[0]):][:len(footer.Index[0])]
	table, records := crc32.MakeTable(crc32.Castagnoli), part[2+part[1]:]
	for ; len(index) > 0; index = index[32:] {
		size := binary.LittleEndian.Uint64(index[24:])
		binary.LittleEndian.PutUint32(index[4:], crc32.Checksum(records[:size], table))
		records = records[size:]
	}
	m.Parts[0].FooterCRC = crc32.Checksum(part[end:], table)
	check(t, os.WriteFile(path, part, 0o666))
	check(t, os.WriteFile(filepath.Join(dir, fmt.Sprintf("charmgo-%s.pending", m.ID)), nil, 0o666))
	check(t, checkpoint.Commit(dir, m))
}

func TestAFalseShapeIsHarmless(t *testing.T) {
	const thousand = "\x92\xcd\x01\xe8\x49" // Shape{1000}: digits 488, and one extent of width 9
	restartAs := func(shape string) error {
		dir := saved(t, 1, func(c *ctx) none {
			chare.NewArray(c, chare.Shape{1000}, (*probe).Init, none{})
			return none{}
		})
		falsify(t, dir, thousand, shape)
		before := allocated()
		defer func() {
			if grown := allocated() - before; grown > 64<<20 {
				t.Errorf("the shape %x took %.0f bytes", shape, grown)
			}
		}()
		return resume(dir, 2, ignore[none])
	}
	check(t, restartAs("\x92\x00\xcd\x00\xc9"))                                       // 1<<25 indices
	wantError(t, restartAs("\x92\xcd\x01\xe8\x4f"), "-0.part", "record is malformed") // 7 extents
}

func TestAFalseMemberOfASectionIsRefused(t *testing.T) {
	dir := saved(t, 1, func(c *ctx) none {
		chare.NewSparseArray[probe](c, chare.Shape{100}).Section(c, []chare.Index{{97}, {98}, {99}})
		return none{}
	})
	member := func(key uint64) string { return string(binary.LittleEndian.AppendUint64(nil, key)) }
	falsify(t, dir, member(98), member(1<<40))
	wantError(t, resume(dir, 2, ignore[none]), "-0.part", "record is malformed")
}

func init() { chare.Entry((*probe).Thin) }

func (*probe) Thin(c *ctx, keepEvery int) {
	if c.Index()[0]%keepEvery != 0 {
		c.Destroy()
	}
}

// Such an array is loaded as a sparse one, like one with a false shape.
func TestAnArrayWithFewElementsLeftRestarts(t *testing.T) {
	const size = 50_000
	dir := saved(t, 2, func(c *ctx) chare.Array[probe] {
		a := chare.NewArray(c, chare.Shape{size}, (*probe).Init, none{})
		chare.Broadcast(c, a, (*probe).Thin, size/5)
		return a
	})
	m, err := checkpoint.ReadManifest(dir)
	if check(t, err); m.Bytes() >= size {
		t.Fatalf("five elements took %d bytes", m.Bytes())
	}
	check(t, resume(dir, 3, func(c *ctx, a chare.Array[probe]) {
		total := chare.NewFuture[int](c)
		chare.Broadcast(c, a, (*probe).Sum, total.Callback())
		if n := total.Get(c); n != 5 {
			t.Errorf("%d elements answered, want 5", n)
		}
	}))
}
