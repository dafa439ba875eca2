package balancing

import "github.com/charmgo-hpc/charmgo/internal/base/mapx"

// roll is a set whose order is repeatable, and which takes as long to walk as it is large now.
type roll[T comparable] struct {
	items  []T
	places map[T]int
}

func (r *roll[T]) add(v T) {
	if _, ok := r.places[v]; !ok {
		mapx.Put(&r.places, v, len(r.items))
		r.items = append(r.items, v)
	}
}

// remove puts the last item in the place of v.
func (r *roll[T]) remove(v T) {
	place, ok := r.places[v]
	if !ok {
		return
	}
	last := len(r.items) - 1
	r.items[place] = r.items[last]
	r.places[r.items[place]] = place
	delete(r.places, v)
	clear(r.items[last:])
	r.items = r.items[:last]
}

// set adds or removes v.
func (r *roll[T]) set(v T, in bool) {
	if in {
		r.add(v)
	} else {
		r.remove(v)
	}
}
