package codec

import (
	"bytes"
	"reflect"
	"testing"
	"unsafe"
)

func checkShort[T any](t *testing.T, v T) {
	t.Helper()
	p := For[T]()
	s, steps := p.Short(), &Plan{Type: p.Type, Size: p.Size, direct: true, steps: p.steps}
	want, err := Append(steps, nil, &v)
	if err != nil || s == nil {
		t.Fatalf("%T: short form %v, error %v", v, s, err)
	}
	got := make([]byte, s.Measure(unsafe.Pointer(&v)))
	if s.Put(got, unsafe.Pointer(&v)); !bytes.Equal(got, want) {
		t.Fatalf("%T: wrote %x, want %x", v, got, want)
	}
	for n := range len(want) + 2 {
		var short, general T
		wire := append(bytes.Clone(want), 0)[:n]
		ok, err := s.Decode(wire, unsafe.Pointer(&short), n%2 == 0), Decode(steps, wire, &general, false)
		if ok && (err != nil || !reflect.DeepEqual(short, general)) {
			t.Fatalf("%T: read %v from %x, want %v, %v", v, short, wire, general, err)
		}
		var lent T
		if ok := s.Borrow(wire, unsafe.Pointer(&lent)); ok && (err != nil || !reflect.DeepEqual(lent, general)) {
			t.Fatalf("%T: borrowed %v from %x, want %v, %v", v, lent, wire, general, err)
		} else if count := want[s.head]; n == len(want) && ok != (count > 0 && count < shortLengths) {
			t.Fatalf("%T: Borrow says %v for %x", v, ok, wire)
		}
		if isNil := bytes.Contains(want, []byte{nilLength}); n == len(want) && !ok && !isNil {
			t.Fatalf("%T: refused %x", v, wire)
		}
	}
}

func TestShortFormIsTheDirectForm(t *testing.T) {
	type halo struct {
		Step, Side int32
		Scale      float64
		Values     []float64
	}
	for _, n := range []int{0, 1, 127, 128, 300} {
		checkShort(t, bytes.Repeat([]byte{7}, n))
		checkShort(t, halo{1, 2, 3, make([]float64, n)})
	}
	checkShort(t, halo{Step: 4})
	type sliceFirst struct {
		Values []int
		Step   int
	}
	if For[sliceFirst]().Short() != nil || For[[]string]().Short() != nil || For[int]().Short() != nil {
		t.Error("a type of another shape has a short form")
	}
}
