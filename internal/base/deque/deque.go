// Package deque is a double-ended queue in a ring that grows and shrinks.
package deque

// keep is the capacity below which a ring is not worth shrinking.
const keep = 1024

// Deque is empty when zero. Taking from an empty one is a bug in the caller.
type Deque[T any] struct {
	ring    []T // its length is a power of two
	head, n int
}

// Len returns the number of items.
func (d *Deque[T]) Len() int { return d.n }

// At returns the ith item from the front.
func (d *Deque[T]) At(i int) T { return *d.Ref(i) }

// Ref returns the address of the ith item, valid until the next change.
func (d *Deque[T]) Ref(i int) *T { return &d.ring[(d.head+i)&(len(d.ring)-1)] }

// PushBack adds v at the back.
func (d *Deque[T]) PushBack(v T) {
	if d.n == len(d.ring) {
		d.resize(max(4, 2*d.n))
	}
	*d.Ref(d.n) = v
	d.n++
}

// PopFront removes and returns the first item.
func (d *Deque[T]) PopFront() T {
	at := d.Ref(0)
	d.head = (d.head + 1) & (len(d.ring) - 1)
	return d.remove(at)
}

// PopBack removes and returns the last item.
func (d *Deque[T]) PopBack() T { return d.remove(d.Ref(d.n - 1)) }

func (d *Deque[T]) remove(at *T) T {
	var zero T
	v := *at
	*at = zero
	if d.n--; len(d.ring) > keep && d.n < len(d.ring)/8 {
		d.resize(len(d.ring) / 2)
	}
	return v
}

func (d *Deque[T]) resize(size int) {
	ring := make([]T, size)
	for i := range d.n {
		ring[i] = d.At(i)
	}
	d.ring, d.head = ring, 0
}
