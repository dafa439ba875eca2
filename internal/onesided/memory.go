package onesided

import (
	"fmt"
	"math"
	"reflect"
	"sync/atomic"
	"unsafe"

	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/machine"
)

// A region's elements are viewed as bytes, which is safe only for a type without
// pointers: Flat checks that. The two uses of unsafe here reinterpret memory
// without pointers as other such memory, of no greater size or alignment.

const wordBytes = 8

// A machine.Handle is pointer-free, and must fit in Handle.Memory.
var _ [unsafe.Sizeof(Handle{}.Memory) - unsafe.Sizeof(machine.Handle{})]byte

func (h *Handle) machine() *machine.Handle { return (*machine.Handle)(unsafe.Pointer(&h.Memory)) }

// Flat returns an error if a T holds a pointer.
func Flat[T any]() error {
	t := reflect.TypeFor[T]()
	if path, leaf := findPointer(t); leaf != nil {
		return fmt.Errorf("%v holds pointers, which mean nothing in another process: %v%s is a %v", t, t, path, leaf.Kind())
	}
	return nil
}

func findPointer(t reflect.Type) (path string, leaf reflect.Type) {
	switch kind := t.Kind(); {
	case kind == reflect.Struct:
		for f := range t.Fields() {
			if path, leaf := findPointer(f.Type); leaf != nil {
				return "." + f.Name + path, leaf
			}
		}
		return "", nil
	case kind == reflect.Array && t.Len() > 0:
		path, leaf := findPointer(t.Elem())
		return "[0]" + path, leaf
	case kind <= reflect.Array: // numbers and booleans come before it
		return "", nil
	}
	return "", t
}

// Storable returns an error unless a region can hold n elements of type T.
func Storable[T any](n int) error {
	switch {
	case raw.SizeOf[T]() == 0:
		return fmt.Errorf("%v has no size, so a region cannot hold it", reflect.TypeFor[T]())
	case Offset[T](n) < 0:
		return fmt.Errorf("a region cannot have %d elements of %v", n, reflect.TypeFor[T]())
	}
	return Flat[T]()
}

// Len returns the number of elements of type T in some bytes.
func Len[T any](bytes int64) int { return int(bytes) / max(raw.SizeOf[T](), 1) }

// Offset returns the place of an element in bytes. It is negative if no region
// can have that element.
func Offset[T any](index int) int {
	size := max(raw.SizeOf[T](), 1)
	if index > math.MaxInt/size || index < math.MinInt/size {
		return math.MinInt
	}
	return index * size
}

// Peek loads a word atomically.
func Peek[W ~int64 | ~uint64](word *W) W {
	return W(atomic.LoadUint64((*uint64)(unsafe.Pointer(word))))
}

// Locate returns the offset of mem in the region, if all of it is there.
func (r *Region) Locate(mem []byte) (offset int, ok bool) {
	at := raw.Address(mem) - raw.Address(r.Mem)
	return int(at), at <= uintptr(len(r.Mem)) && len(mem) <= len(r.Mem)-int(at)
}
