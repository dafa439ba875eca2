package ident

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestShapesAndKeysRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var extents []int
		var index Index
		room, want := math.MaxInt, 0
		for d := range rapid.IntRange(1, len(index)).Draw(t, "dimensions") {
			e := rapid.IntRange(1, room).Draw(t, "extent")
			index[d] = rapid.IntRange(0, e-1).Draw(t, "index")
			extents, room, want = append(extents, e), room/e, want*e+index[d]
		}
		s, err := PackShape(extents)
		if err != nil || !slices.Equal(s.Extents(), extents) {
			t.Fatalf("%v came back as %v: %v", extents, s.Extents(), err)
		}
		key := s.KeyOf(index)
		if back := s.Index(Ref{MakeID(ClassArray, 0, 1), key}); key != uint64(want) || back != index {
			t.Fatalf("%v in %v has key %d, want %d, and came back as %v", index, extents, key, want, back)
		}
		if s.hasOnly(index[0]) != (len(extents) == 1) || s.hasOnly(extents[0]) || s.hasOnly(-1) {
			t.Fatalf("hasOnly is wrong in %v", extents)
		}
		d := rapid.IntRange(0, len(extents)-1).Draw(t, "dimension")
		for _, index[d] = range []int{-1, extents[d]} {
			if text := panicText(func() { s.KeyOf(index) }); !strings.Contains(text, "out of range for shape "+brackets(extents)) {
				t.Fatalf("%v in %v gave %s", index, extents, text)
			}
		}
	})
}

func panicText(f func()) (text string) {
	defer func() { text = fmt.Sprint(recover()) }()
	f()
	return ""
}

func TestBadShapesAndIndicesAreRefused(t *testing.T) {
	for _, test := range []struct {
		extents []int
		want    string
	}{
		{nil, "1 to 6 extents, not 0"},
		{[]int{1, 1, 1, 1, 1, 1, 1}, "not 7"},
		{[]int{4, 0}, "[4,0] has an extent below 1"},
		{[]int{-4, -4}, "below 1"},
		{[]int{1 << 21, 1 << 21, 1 << 21}, "63 bits"},
		{[]int{1 << 30, 1 << 30, 1 << 30}, "63 bits"}, // wraps to 0
	} {
		if _, err := PackShape(test.extents); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%v: got %v, want %q", test.extents, err, test.want)
		}
	}
	s, _ := PackShape([]int{3, 4})
	for want, use := range map[string]func(){
		"[1] does not have the 2 dimensions": func() { s.Key([]int{1}) },
		"[1,2,0,1] does not have":            func() { s.KeyOf(Index{1, 2, 0, 1}) },
		"zero Array":                         func() { Shape{}.Key(nil) },
	} {
		if got := panicText(use); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
