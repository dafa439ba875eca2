package codec

import (
	"bytes"
	"errors"
	"math"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
	"unsafe"

	"github.com/vmihailenco/msgpack/v5"
)

func TestItemsAreMessagePack(t *testing.T) {
	var want bytes.Buffer
	var out output
	var edges []int64
	for bit := range 64 {
		edges = append(edges, 1<<bit-1, 1<<bit, -1<<bit, -1<<bit-1)
	}
	isCount := func(n int64) bool { return n >= 0 && n <= math.MaxInt32 }
	library := msgpack.NewEncoder(&want)
	for _, n := range edges {
		out.signed(n)
		out.unsigned(uint64(n))
		err := errors.Join(library.EncodeInt(n), library.EncodeUint(uint64(n)))
		if isCount(n) {
			out.arrayOf(int(n))
			out.mapOf(int(n))
			out.binOf(int(n))
			err = errors.Join(err, library.EncodeArrayLen(int(n)), library.EncodeMapLen(int(n)), library.EncodeBytesLen(int(n)))
		}
		if n >= 0 && n <= 1<<16 {
			out.stringOf(int(n))
			out.write(make([]byte, n))
			err = errors.Join(err, library.EncodeString(string(make([]byte, n))))
		}
		if err != nil || !bytes.Equal(out.b, want.Bytes()) {
			t.Fatalf("%d is written otherwise than by the library: %v", n, err)
		}
	}
	in := input{in: want.Bytes()}
	for _, n := range edges {
		same := in.signed() == n && in.unsigned() == uint64(n)
		if isCount(n) {
			same = same && in.arrayLen() == int(n) && in.mapLen() == int(n) && in.bytesLen() == int(n)
		}
		if n >= 0 && n <= 1<<16 {
			same = same && len(in.take(in.bytesLen())) == int(n)
		}
		if !same || in.err != nil {
			t.Fatalf("%d is read wrongly: %v", n, in.err)
		}
	}
}

func TestEveryItemMayStraddleTheWindow(t *testing.T) {
	type record struct {
		Filler string
		Plain  plain
		Large  []byte
		Last   complex128
	}
	v := record{Plain: *plainSample(), Large: bytes.Repeat([]byte{1}, 2*windowBytes), Last: 1 + 2i}
	v.Plain.Large, v.Plain.Any = nil, map[string]any{"n": -1 << 20}
	table, data, _ := save(&v)
	r := must(LoadTypes(table)).NewReader()
	for before := range len(data) - len(v.Large) + 8 {
		v.Filler = strings.Repeat("f", windowBytes-before)
		_, data, _ = save(&v)
		got := new(record)
		r.Reset(iotest.HalfReader(bytes.NewReader(data)), int64(len(data)))
		if err := errors.Join(r.Value(For[record](), unsafe.Pointer(got)), r.End()); err != nil || !bytes.Equal(got.Large, v.Large) ||
			got.Filler != v.Filler || got.Last != v.Last || !reflect.DeepEqual(got.Plain, v.Plain) {
			t.Fatalf("with %d bytes of the window left: %v", before, err)
		}
	}
}

func TestAFailedReadIsReported(t *testing.T) {
	table, data, _ := save(sample())
	r, broken := must(LoadTypes(table)).NewReader(), errors.New("the disk is broken")
	r.Reset(iotest.ErrReader(broken), int64(len(data)))
	if err := r.Value(For[everything](), unsafe.Pointer(new(everything))); !errors.Is(err, broken) {
		t.Error(err)
	}
}
