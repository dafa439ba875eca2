package machine

// An id has the index of a row in its low bits, and above them a generation that
// changes at each reuse of the row, so that a stale id finds nothing.
const (
	indexBits = 24
	idBits    = 40

	_ = uint(idBits - indexBits - 16) // a row is reused 65,535 times before an id repeats
)

// A table gives reusable values ids that can cross the wire. No id is 0.
type table[T any] struct {
	rows []*row[T]
	free []*row[T]
}

type row[T any] struct {
	value T
	id    uint64
	live  bool
}

// add takes a free row, and returns its value and its new id. The value is not
// cleared: it is as the row's last user left it.
func (t *table[T]) add() (*T, uint64) {
	var r *row[T]
	if last := len(t.free) - 1; last >= 0 {
		r, t.free = t.free[last], t.free[:last] // as two statements, add is too large to inline
	} else {
		if len(t.rows) == 1<<indexBits {
			panic("machine: more than 16 million transfers are outstanding")
		}
		r = &row[T]{id: uint64(len(t.rows))}
		t.rows = append(t.rows, r)
	}
	r.id += 1 << indexBits
	if r.id >= 1<<idBits {
		r.id = r.id%(1<<indexBits) + 1<<indexBits
	}
	r.live = true
	return &r.value, r.id
}

func (t *table[T]) find(id uint64) *T {
	if i := id % (1 << indexBits); i < uint64(len(t.rows)) && t.rows[i].live && t.rows[i].id == id {
		return &t.rows[i].value
	}
	return nil
}

func (t *table[T]) remove(id uint64) {
	r := t.rows[id%(1<<indexBits)]
	r.live = false
	t.free = append(t.free, r)
}
