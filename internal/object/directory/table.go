package directory

// Table holds the elements of one collection that are on this PE, by key. The zero
// Table is empty.
type Table[C any] struct {
	first uint64 // the key of run[0]
	run   []*C
	other Map[C]
}

// NewTable returns a table that needs no map for the n keys from first.
func NewTable[C any](first, n uint64) Table[C] { return Table[C]{first: first, run: make([]*C, n)} }

// Find returns the element at key, or nil.
func (t *Table[C]) Find(key uint64) *C {
	if i := key - t.first; i < uint64(len(t.run)) {
		return t.run[i]
	}
	return t.other.Get(key)
}

// IsIndexed reports whether Find needs no map for a key.
func (t *Table[C]) IsIndexed(key uint64) bool { return key-t.first < uint64(len(t.run)) }

// Set makes element, which may be nil, the one at key.
func (t *Table[C]) Set(key uint64, element *C) {
	switch i := key - t.first; {
	case i < uint64(len(t.run)):
		t.run[i] = element
	case element == nil:
		t.other.Take(key)
	default:
		t.other.Put(key, element)
	}
}
