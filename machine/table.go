package machine

// An id is an index below a generation, so that a stale one finds nothing.
const (
	indexBits = 24
	idBits    = 40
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

// add returns a value as its last user left it.
func (t *table[T]) add() (*T, uint64) {
	var r *row[T]
	if last := len(t.free) - 1; last >= 0 {
		r, t.free = t.free[last], t.free[:last]
	} else {
		if len(t.rows) == 1<<indexBits {
			panic("machine: more than 16 million transfers are outstanding")
		}
		r = &row[T]{id: uint64(len(t.rows))}
		t.rows = append(t.rows, r)
	}
	if r.id += 1 << indexBits; r.id >= 1<<idBits {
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
