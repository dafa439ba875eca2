package codec

import (
	"bytes"
	"reflect"
	"slices"
	"strings"
	"testing"
)

type bulky struct {
	Odd    []byte
	Floats map[string][]float64
	Text   string
	Array  *[farBytes]int16
	Boxed  any
	Short  []byte
}

func newBulky() *bulky {
	return &bulky{
		Odd:    bytes.Repeat([]byte{1}, 1<<20+3),
		Floats: map[string][]float64{strings.Repeat("k", farBytes+1): slices.Repeat([]float64{2}, farBytes)},
		Text:   strings.Repeat("t", farBytes+5),
		Array:  &[farBytes]int16{7: 3},
		Boxed:  slices.Repeat([]int32{4}, farBytes+1),
		Short:  []byte{5},
	}
}

func TestLargeBlocksSurvive(t *testing.T) { survives(t, newBulky()) }

func TestLargeBlocksAreNotCopiedToBeSentOrBorrowed(t *testing.T) {
	v, p := newBulky(), For[*bulky]()
	var pieces Pieces
	if err := Split(p, &pieces, &v); err != nil {
		t.Fatal(err)
	}
	if tail := pieces.Tail(); len(pieces.Head) > 100 || &tail[0] != &v.Odd[0] {
		t.Errorf("the head has %d bytes, or the tail is a copy", len(pieces.Head))
	}
	wire := bytes.Repeat([]byte{0xff}, pieces.Len())
	head := len(wire) - len(v.Odd)
	pieces.Put(wire[:head])
	copy(wire[head:], pieces.Tail())
	if !bytes.Equal(wire, must(Append(p, []byte("abc"), &v))[3:]) {
		t.Fatal("Split and Append disagree")
	}
	for _, borrow := range []bool{false, true} {
		var got *bulky
		if err := Decode(p, wire, &got, borrow); err != nil || !reflect.DeepEqual(got, v) {
			t.Fatal("the value changed:", err)
		}
		if borrowed := &got.Odd[0] == &wire[head]; borrowed != borrow {
			t.Errorf("borrowed is %v, want %v", borrowed, borrow)
		}
	}
}
