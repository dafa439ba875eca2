package codec_test

import (
	"slices"
	"testing"
	"unsafe"

	"github.com/charmgo-hpc/charmgo/internal/data/codec"
)

type plot struct {
	next    *plot
	fixed   [3]int32
	rows    [][]int16
	sides   map[string]*plot
	byPlot  map[*plot][]byte
	any     any
	pairs   []struct{ a, b int32 }
	skipped []byte `chare:"-"`
	opaque  sealedBytes
}

type sealedBytes struct{ data [1]byte }

func (s sealedBytes) MarshalBinary() ([]byte, error) { return s.data[:], nil }

func (s *sealedBytes) UnmarshalBinary(b []byte) error {
	copy(s.data[:], b)
	return nil
}

func addressOf[T any](v *T) uintptr { return uintptr(unsafe.Pointer(v)) }

var locatedPlot *plot // so that it is on the heap, where addresses hold

func TestLocate(t *testing.T) {
	side, keyed, boxed := new(plot), make([]byte, 1), make([]float64, 2)
	p := &plot{
		rows: [][]int16{nil, {1, 2, 3}}, sides: map[string]*plot{"west": side, "east": side, "north": nil},
		byPlot: map[*plot][]byte{side: keyed}, any: boxed, pairs: make([]struct{ a, b int32 }, 2), skipped: make([]byte, 1),
	}
	locatedPlot, p.next, side.next = p, p, p
	var addresses []uintptr
	var want []string
	for _, place := range []struct {
		address uintptr
		path    string
	}{
		{addressOf(&p.fixed[2]), "state.fixed[2]"},
		{addressOf(&p.rows[1][1]), "state.rows[1][1]"},
		{addressOf(&p.rows[1][1]), "state.rows[1][1]"},
		{addressOf(&side.fixed[0]), `state.sides["east"].fixed[0]`},
		{addressOf(&boxed[1]), "state.any[1]"},
		{addressOf(&p.pairs[1].b), "state.pairs[1]+4"},
		{addressOf(&keyed[0]), ""},
		{addressOf(&p.skipped[0]), ""},
		{addressOf(&p.opaque.data[0]), ""},
		{0, ""},
	} {
		addresses, want = append(addresses, place.address), append(want, place.path)
	}
	if got := codec.Locate(codec.For[plot](), unsafe.Pointer(p), addresses); !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}

	nowhere := []string{"state.gone[0]", "state.rows[7][0]", "state.rows[0][0]", `state.sides["north"].fixed[0]`, `state.sides["]"].fixed[0]`, "state.rows", "state"}
	finder := codec.NewFinder(codec.For[plot](), unsafe.Pointer(p), append(nowhere, want[:6]...))
	finds := func(address uintptr, want string) {
		t.Helper()
		finder.Changed()
		if got := finder.Find(address); got != want {
			t.Errorf("found %q, want %q", got, want)
		}
	}
	for i, address := range addresses {
		finds(address, want[i])
	}
	p.rows[0], p.rows[1] = p.rows[1][1:], nil
	finds(addresses[1], "state.rows[0][0]")
	p.sides["]"] = new(plot)
	finds(addressOf(&p.sides["]"].fixed[0]), `state.sides["]"].fixed[0]`)
	p.any = &p.any
	finds(addresses[4], "")
}
