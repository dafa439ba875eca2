// Package minheap is a priority queue that keeps equal keys in the order added.
package minheap

// Heap is empty when zero. Looking into an empty one is a bug in the caller.
type Heap[T any] struct {
	nodes  []node
	values []T // stay in place, so that sifting moves no pointers
	free   []int
	added  int64
}

type node struct {
	key   int64
	order int64
	value int
}

func (a node) before(b node) bool { return a.key < b.key || a.key == b.key && a.order < b.order }

// Len returns the number of values.
func (h *Heap[T]) Len() int { return len(h.nodes) }

// Min returns the least key.
func (h *Heap[T]) Min() int64 { return h.nodes[0].key }

// At returns the ith value. The first has the least key, and the rest are in no order.
func (h *Heap[T]) At(i int) T { return h.values[h.nodes[i].value] }

// Push adds v.
func (h *Heap[T]) Push(key int64, v T) { h.push(key, h.added, v) }

// PushFirst adds v ahead of the values with the same key.
func (h *Heap[T]) PushFirst(key int64, v T) { h.push(key, -h.added, v) }

func (h *Heap[T]) push(key, order int64, v T) {
	n := node{key, order, len(h.values)}
	h.added++
	if last := len(h.free) - 1; last >= 0 {
		n.value, h.free = h.free[last], h.free[:last]
		h.values[n.value] = v
	} else {
		h.values = append(h.values, v)
	}
	i := len(h.nodes)
	h.nodes = append(h.nodes, n)
	for ; i > 0 && n.before(h.nodes[(i-1)/2]); i = (i - 1) / 2 {
		h.nodes[i] = h.nodes[(i-1)/2]
	}
	h.nodes[i] = n
}

// Pop removes and returns the value with the least key.
func (h *Heap[T]) Pop() (int64, T) {
	var zero T
	top, last := h.nodes[0], len(h.nodes)-1
	v, n := h.values[top.value], h.nodes[last]
	h.values[top.value], h.free = zero, append(h.free, top.value)
	i := 0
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
	return top.key, v
}
