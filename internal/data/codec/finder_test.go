package codec

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"unsafe"
)

type shelf struct{ rows [][]int64 }

var foundShelf *shelf // so that it is on the heap

func TestAFinderLooksUpFewPaths(t *testing.T) {
	const n = 1000
	shuffled := rand.New(rand.NewPCG(1, 2)).Perm(n)
	anyOrder := func(i int) int { return shuffled[i] }
	for _, test := range []struct {
		name                    string
		order                   func(int) int
		replaceAll, replaceEach bool
	}{
		{"kept", anyOrder, false, false},
		{"all replaced first", anyOrder, true, false},
		{"each replaced, upwards", func(i int) int { return i }, false, true},
		{"each replaced, downwards", func(i int) int { return n - 1 - i }, false, true},
	} {
		s := new(shelf)
		foundShelf = s
		var paths []string
		for i := range n {
			s.rows = append(s.rows, make([]int64, 1))
			paths = append(paths, fmt.Sprintf("state.rows[%d][0]", i))
		}
		f := NewFinder(For[shelf](), unsafe.Pointer(s), paths)
		for i := 0; i < n && test.replaceAll; i++ {
			s.rows[i] = make([]int64, 1)
		}
		for step := range n {
			i := test.order(step)
			if test.replaceEach {
				s.rows[i] = make([]int64, 1)
			}
			f.Changed()
			if got := f.Find(uintptr(unsafe.Pointer(&s.rows[i][0]))); got != paths[i] {
				t.Fatalf("%s: found %q, want %q", test.name, got, paths[i])
			}
		}
		for address := range uintptr(n) {
			if got := f.Find(address); got != "" {
				t.Fatalf("%s: found %q at %d", test.name, got, address)
			}
		}
		if f.lookups > 12*n {
			t.Errorf("%s: %d look-ups for %d paths", test.name, f.lookups, n)
		}
	}
}
