// Package registry identifies and names what a program registers, and finds it again in another run.
package registry

import (
	"math/bits"
	"sync/atomic"
	"unsafe"
)

// Key identifies a func value: it is the address of the value's closure. A
// method expression has one closure in the whole program, while two
// instantiations of a generic method may share their code.
type Key struct{ closure unsafe.Pointer }

// KeyOf returns the key of f. F must be a func type, whose values are one
// pointer.
func KeyOf[F any](f F) Key { return Key{*(*unsafe.Pointer)(unsafe.Pointer(&f))} }

// Table finds values by Key in a few nanoseconds. It never changes.
type Table[V any] struct {
	slots []slot[V]
	shift uint
}

type slot[V any] struct {
	key   Key
	value *V
}

// NewTable returns a table of values.
func NewTable[V any](values map[Key]*V) Table[V] {
	order := bits.Len(uint(4*len(values)) | 1)
	t := Table[V]{make([]slot[V], 1<<order), uint(64 - order)}
	for key, value := range values {
		*t.find(key) = slot[V]{key, value}
	}
	return t
}

// Get returns the value of key, or nil.
func (t *Table[V]) Get(key Key) *V { return t.find(key).value }

func (t *Table[V]) find(key Key) *slot[V] {
	for i := key.hash() >> (t.shift & 63); ; i++ {
		if s := &t.slots[i&uint64(len(t.slots)-1)]; s.key == key || s.value == nil {
			return s
		}
	}
}

func (k Key) hash() uint64 { return uint64(uintptr(k.closure)) * 0x9e3779b97f4a7c15 }

// TypeKey returns a key for T: the descriptor of *T, which is the first word of
// an interface that holds one.
func TypeKey[T any]() Key {
	var boxed any = (*T)(nil)
	return Key{*(*unsafe.Pointer)(unsafe.Pointer(&boxed))}
}

// TypeCache remembers a value for each of the types in recent use. It is safe
// for concurrent use, and empty when zero.
type TypeCache[V any] struct {
	slots [1 << 10]atomic.Pointer[cached[V]]
}

type cached[V any] struct {
	key   Key
	value V
}

// Get returns the value of key, or nil.
func (c *TypeCache[V]) Get(key Key) *V {
	if found := c.slots[key.hash()>>54].Load(); found != nil && found.key == key {
		return &found.value
	}
	return nil
}

// Put stores the value of key, perhaps in place of another's.
func (c *TypeCache[V]) Put(key Key, value V) { c.slots[key.hash()>>54].Store(&cached[V]{key, value}) }
