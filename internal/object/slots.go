package object

// slots is a table whose keys are never mistaken for earlier ones: a key is a
// place, with the number of times that the place was used before.
type slots[T any] struct {
	table  []slot[T]
	free   []uint32
	origin uint64
}

type slot[T any] struct {
	key   uint64 // the current one, or while free, the next with its place spoiled
	value T
}

const (
	placeBits = 28
	placeMask = 1<<placeBits - 1
)

// add returns a new key and its zero value, valid until the next add. It
// returns nil if the table is full.
func (s *slots[T]) add() (uint64, *T) {
	place := uint64(len(s.table))
	if last := len(s.free) - 1; last >= 0 {
		place, s.free = uint64(s.free[last]), s.free[:last]
	} else if place == placeMask {
		return 0, nil
	} else {
		s.table = append(s.table, slot[T]{key: s.origin << placeBits})
	}
	at := &s.table[place]
	at.key = at.key&^placeMask | place
	return at.key, &at.value
}

// get returns nil if key has been removed.
func (s *slots[T]) get(key uint64) *T {
	if place := key & placeMask; place < uint64(len(s.table)) && s.table[place].key == key {
		return &s.table[place].value
	}
	return nil
}

func (s *slots[T]) remove(key uint64) {
	s.table[key&placeMask] = slot[T]{key: (key + 1<<placeBits) | placeMask}
	s.free = append(s.free, uint32(key&placeMask))
}

// all yields the keys in use, and their values.
func (s *slots[T]) all(yield func(uint64, *T) bool) {
	for i := range s.table {
		if at := &s.table[i]; at.key&placeMask != placeMask && !yield(at.key, &at.value) {
			return
		}
	}
}
