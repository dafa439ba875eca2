// Package mapx has two helpers for maps.
package mapx

import (
	"cmp"
	"iter"
	"maps"
	"slices"
)

// Put sets (*m)[k], and makes the map if need be, so that one which stays empty
// costs nothing.
func Put[K comparable, V any](m *map[K]V, k K, v V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[k] = v
}

// Sorted yields a map's entries in the order of their keys, so that a simulated run
// repeats itself.
func Sorted[K cmp.Ordered, V any](m map[K]V) iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		for _, k := range slices.Sorted(maps.Keys(m)) {
			if !yield(k, m[k]) {
				return
			}
		}
	}
}
