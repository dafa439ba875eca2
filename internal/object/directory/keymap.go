package directory

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/mix"
)

// Map is a map[uint64]*V for keys that come and go, as each move makes one do on both its PEs. Go's
// own takes several times as long to add or delete one. The zero Map is empty.
type Map[V any] struct {
	slots []slot[V] // a power of two, with a free one; a key lies at its start or in the run after it
	n     int
}

type slot[V any] struct {
	key   uint64
	value *V // nil if the slot is free
}

// Len returns the number of keys.
func (m *Map[V]) Len() int { return m.n }

// start uses the high bits, since the hashed keys of one home have like low ones.
func (m *Map[V]) start(key uint64) int {
	i, _ := bits.Mul64(mix.Bits(key), uint64(len(m.slots)))
	return int(i)
}

// place returns the slot that has key, or else the free one that would.
func (m *Map[V]) place(key uint64) int {
	i := m.start(key)
	for m.slots[i].value != nil && m.slots[i].key != key {
		i = (i + 1) & (len(m.slots) - 1)
	}
	return i
}

// Get returns the value of key, or nil.
func (m *Map[V]) Get(key uint64) *V {
	if m.n == 0 {
		return nil
	}
	return m.slots[m.place(key)].value
}

// Put sets the value of key, which must not be nil.
func (m *Map[V]) Put(key uint64, value *V) {
	if m.n >= len(m.slots)-len(m.slots)/4 {
		m.grow()
	}
	s := &m.slots[m.place(key)]
	if s.value == nil {
		m.n++
	}
	*s = slot[V]{key, value}
}

func (m *Map[V]) grow() {
	old := m.slots
	m.slots = make([]slot[V], max(2*len(old), 4))
	for _, s := range old {
		if s.value != nil {
			m.slots[m.place(s.key)] = s
		}
	}
}

// Take removes key, and returns its value or nil.
func (m *Map[V]) Take(key uint64) *V {
	if m.n == 0 {
		return nil
	}
	gap, mask := m.place(key), len(m.slots)-1
	value := m.slots[gap].value
	if value == nil {
		return nil
	}
	for i := (gap + 1) & mask; m.slots[i].value != nil; i = (i + 1) & mask {
		if (i-m.start(m.slots[i].key))&mask >= (i-gap)&mask { // the gap would hide it
			m.slots[gap] = m.slots[i]
			gap = i
		}
	}
	m.slots[gap].value = nil
	m.n--
	return value
}

// Sorted yields the keys and values, in the order of the keys.
func (m *Map[V]) Sorted(yield func(uint64, *V) bool) {
	all := slices.DeleteFunc(slices.Clone(m.slots), func(s slot[V]) bool { return s.value == nil })
	slices.SortFunc(all, func(a, b slot[V]) int { return cmp.Compare(a.key, b.key) })
	for _, s := range all {
		if !yield(s.key, s.value) {
			return
		}
	}
}
