package codec

import (
	"bytes"
	"fmt"
	"reflect"
	"runtime"
	"testing"
)

var litter []byte

// overwriteGarbage collects, and then fills small blocks that have become free.
func overwriteGarbage() {
	runtime.GC()
	for size := 8; size <= 128; size += 8 {
		for range 200 {
			litter = bytes.Repeat([]byte{0xff}, size)
		}
	}
}

// checkMap copies maps of several sizes, and then uses them by their own type.
func checkMap[K comparable, V any](t *testing.T, compiled bool, key func(int) K, elem func(int) V) {
	t.Helper()
	if _, slow := For[map[K]V]().entries.(*anyEntries); slow == compiled {
		t.Errorf("%T: compiled is %v, want %v", map[K]V{}, !slow, compiled)
	}
	for _, n := range []int{1, 4, 5, 9, 40} {
		m := map[K]V{}
		for i := range n {
			m[key(i)] = elem(i)
		}
		arrived := copies(t, m)
		if n == 5 {
			overwriteGarbage() // the collector must see the pointers in the map
		}
		for _, got := range arrived {
			for i := n; i < 3*n; i++ {
				(*got)[key(i)] = elem(i)
			}
		}
		for _, got := range arrived {
			for i := range 3 * n {
				if v, ok := (*got)[key(i)]; !ok || len(*got) != 3*n || !reflect.DeepEqual(v, elem(i)) {
					t.Fatalf("%T of %d: entry %d is %v, %v", m, n, i, v, ok)
				}
			}
		}
	}
}

func checkElems[K comparable](t *testing.T, compiled bool, key func(int) K) {
	t.Helper()
	checkMap(t, compiled, key, func(int) struct{} { return struct{}{} })
	checkMap(t, compiled, key, func(i int) bool { return i%2 == 0 })
	checkMap(t, compiled, key, func(i int) float32 { return float32(i) })
	checkMap(t, compiled, key, func(i int) float64 { return float64(i) })
	checkMap(t, compiled, key, func(i int) string { return fmt.Sprint("elem ", i) })
	checkMap(t, compiled, key, func(i int) []string { return []string{fmt.Sprint(i)} })
	checkMap(t, compiled, key, func(i int) *branch { return newBranch(i % 3) })
	checkMap(t, compiled, key, func(i int) map[int]int { return map[int]int{i: i} })
	checkMap(t, compiled, key, func(i int) shape { return circle{new(float64(i))} })
	checkMap(t, false, key, func(i int) [8]byte { return [8]byte{7: byte(i)} }) // not aligned as a word is
	checkMap(t, false, key, func(i int) person { return person{Name: fmt.Sprint(i), Tags: []int32{int32(i)}} })
	checkMap(t, false, key, func(i int) [40]int { return [40]int{39: i} }) // which Go keeps out of line
}

func TestMapsWorkByTheirOwnTypes(t *testing.T) {
	type name string
	checkElems(t, true, func(i int) name { return name(fmt.Sprint("key ", i)) })
	checkElems(t, true, func(i int) int64 { return int64(i-2) << 33 })
	checkElems(t, true, func(i int) rune { return rune(i - 2) })
	checkElems(t, false, func(i int) [2]int { return [2]int{i, -i} })
	checkElems(t, false, func(i int) float64 { return float64(i) })
}
