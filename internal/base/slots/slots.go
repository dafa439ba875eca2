// Package slots is a table that makes its own keys, and never mistakes an old key
// for a new one.
package slots

// Table is empty when zero. A key is a place in the table, below the number of times
// that the place was used before.
type Table[T any] struct {
	// Origin is where each place's count of uses starts.
	Origin uint64

	table []slot[T]
	free  []uint32
}

type slot[T any] struct {
	key   uint64 // while the slot is free, its next key with Max for the place
	value T
}

const placeBits = 28

// Max is the most values that a table can hold.
const Max = 1<<placeBits - 1

const _ = uint32(Max) // free holds places

// Place returns the part of a key that is unique among the keys in use.
func Place(key uint64) uint64 { return key & Max }

// Add returns a new key and its zero value, valid until the next Add. It returns
// nil if the table is full.
func (t *Table[T]) Add() (uint64, *T) {
	place := uint64(len(t.table))
	switch last := len(t.free) - 1; {
	case last >= 0:
		place = uint64(t.free[last])
		t.free = t.free[:last]
	case place == Max:
		return 0, nil
	default:
		t.table = append(t.table, slot[T]{key: t.Origin << placeBits})
	}
	at := &t.table[place]
	at.key = at.key&^Max | place
	return at.key, &at.value
}

// Get returns nil if key has been removed.
func (t *Table[T]) Get(key uint64) *T {
	if place := key & Max; place < uint64(len(t.table)) && t.table[place].key == key {
		return &t.table[place].value
	}
	return nil
}

// Remove frees a key that is in use.
func (t *Table[T]) Remove(key uint64) {
	t.table[key&Max] = slot[T]{key: (key + 1<<placeBits) | Max}
	t.free = append(t.free, uint32(key&Max))
}

// Values yields the values in use.
func (t *Table[T]) Values(yield func(*T) bool) {
	for i := range t.table {
		if at := &t.table[i]; at.key&Max != Max && !yield(&at.value) {
			return
		}
	}
}

// All yields the keys in use and their values.
func (t *Table[T]) All(yield func(uint64, *T) bool) {
	for i := range t.table {
		if at := &t.table[i]; at.key&Max != Max && !yield(at.key, &at.value) {
			return
		}
	}
}
