// Package minheap is a priority queue that keeps equal keys in the order added.
package minheap

// Heap is empty when zero. Looking into an empty one is a bug in the caller.
type Heap[T any] struct {
	nodes  []Turn
	values []T // stay in place, so that sifting moves no pointers
	free   []int
	added  int64
}

// Turn is where a value stands in the order.
type Turn struct {
	Key   int64
	order int64
	Place int
}

func (a Turn) before(b Turn) bool { return a.Key < b.Key || a.Key == b.Key && a.order < b.order }

// Len returns the number of values.
func (h *Heap[T]) Len() int { return len(h.nodes) }

// Min returns the least key.
func (h *Heap[T]) Min() int64 { return h.nodes[0].Key }

// At returns the ith value. The first has the least key, and the rest are in no order.
func (h *Heap[T]) At(i int) T { return h.values[h.nodes[i].Place] }

// First returns the address of the first value, valid until the next push.
func (h *Heap[T]) First() *T { return &h.values[h.nodes[0].Place] }

// Ref returns the address of the value at a place, valid until the next push.
func (h *Heap[T]) Ref(place int) *T { return &h.values[place] }

// Push adds v, and returns the place that it keeps until it is removed.
func (h *Heap[T]) Push(key int64, v T) (place int) { return h.push(key, h.added, v) }

// PushFirst adds v ahead of the values with the same key.
func (h *Heap[T]) PushFirst(key int64, v T) { h.push(key, -h.added, v) }

func (h *Heap[T]) push(key, order int64, v T) (place int) {
	n := Turn{key, order, len(h.values)}
	h.added++
	if last := len(h.free) - 1; last >= 0 {
		n.Place, h.free = h.free[last], h.free[:last]
		h.values[n.Place] = v
	} else {
		h.values = append(h.values, v)
	}
	h.Return(n)
	return n.Place
}

// Return undoes Take. The value is again ahead of those with its key that were added later.
func (h *Heap[T]) Return(n Turn) {
	i := len(h.nodes)
	h.nodes = append(h.nodes, n)
	for ; i > 0 && n.before(h.nodes[(i-1)/2]); i = (i - 1) / 2 {
		h.nodes[i] = h.nodes[(i-1)/2]
	}
	h.nodes[i] = n
}

// Pop removes and returns the value with the least key.
func (h *Heap[T]) Pop() (int64, T) {
	top := h.Take()
	v := h.values[top.Place]
	h.Free(top)
	return top.Key, v
}

// Free removes a value that has been taken.
func (h *Heap[T]) Free(n Turn) {
	var zero T
	h.values[n.Place] = zero
	h.free = append(h.free, n.Place)
}

// Take takes the value with the least key out of the order. It keeps its place until Free or Return.
func (h *Heap[T]) Take() Turn {
	top, last := h.nodes[0], len(h.nodes)-1
	n, i := h.nodes[last], 0
	for child := 1; child < last; child = 2*i + 1 {
		if child+1 < last && h.nodes[child+1].before(h.nodes[child]) {
			child++
		}
		if !h.nodes[child].before(n) {
			break
		}
		h.nodes[i], i = h.nodes[child], child
	}
	h.nodes[i], h.nodes = n, h.nodes[:last]
	return top
}
