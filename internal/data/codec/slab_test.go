package codec

import (
	"bytes"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"unsafe"

	"pgregory.net/rapid"
)

type assorted struct {
	Bytes []byte
	Text  string
	Words []uint64
	Pairs []uint16
}

// checkApart writes over and beyond each slice of got in turn, and expects no other part to change.
func checkApart(t *rapid.T, got, want []assorted) {
	for i := range got {
		p := &got[i]
		if uintptr(unsafe.Pointer(unsafe.SliceData(p.Words)))%8 != 0 && len(p.Words) > 0 || uintptr(unsafe.Pointer(unsafe.SliceData(p.Pairs)))%2 != 0 {
			t.Fatal("a slice is not aligned")
		}
		scribble(p.Bytes)
		scribble(p.Words)
		scribble(p.Pairs)
		p.Bytes, p.Words, p.Pairs = want[i].Bytes, want[i].Words, want[i].Pairs
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("a write to the slices of element %d changed another part", i)
		}
	}
}

func scribble[T uint8 | uint16 | uint64](s []T) {
	for i := range s {
		s[i] = ^s[i]
	}
	_ = append(s, ^T(0))
}

func TestPartsOfASlabAreSeparate(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		want := rapid.SliceOf(rapid.Make[assorted]()).Draw(rt, "assorted")
		for _, got := range copies(t, want) { // in the direct form
			checkApart(rt, *got, want)
		}
		for _, got := range copies(t, &want) {
			checkApart(rt, **got, want)
		}
	})
}

func TestAValueDoesNotChangeWithItsMessage(t *testing.T) {
	v, p := newParcel(), For[parcel]()
	wire := must(Append(p, nil, &v))
	var got parcel
	if err := Decode(p, wire, &got, false); err != nil {
		t.Fatal(err)
	}
	if copy(wire, bytes.Repeat([]byte{0xff}, len(wire))); !reflect.DeepEqual(got, v) {
		t.Errorf("got %v", got)
	}
}

// keptBytes returns the memory that stays in use for each string that is kept of an arrived v.
func keptBytes[T any](v T, part func(*T) string) int64 {
	live := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	kept := make([]string, 2000)
	before := live()
	for i := range kept {
		kept[i] = part(must(asArgument(&v)))
	}
	after := live()
	runtime.KeepAlive(kept)
	return (after - before) / int64(len(kept))
}

func TestAKeptPartKeepsLittle(t *testing.T) {
	const slack = 64
	people := newPeople(200)
	if n := keptBytes(people, func(p *[]person) string { return (*p)[100].Name }); n > slabBytes+slack {
		t.Errorf("a name in a slice keeps %d bytes", n)
	}
	if n := keptBytes(&people, func(p **[]person) string { return (**p)[100].Name }); n > slabBytes+slack {
		t.Errorf("a name behind a pointer keeps %d bytes", n)
	}
	type pair struct{ Key, Value string }
	if n := keptBytes(pair{"key", strings.Repeat("v", slabBytes)}, func(p *pair) string { return p.Key }); n > slack {
		t.Errorf("one of two strings keeps %d bytes", n)
	}
}
