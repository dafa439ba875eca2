package codec

import (
	"reflect"
	"unsafe"
)

// Throughout the package an unsafe.Pointer goes with a Plan, and points at a live value of the
// plan's Type. Offsets come from package reflect and never from the input. Bytes from the input
// are copied only over memory that holds no pointers. A value's memory comes from newElements, by
// its type, unless that is flat.

// sliceHeader has the layout of every slice.
type sliceHeader struct {
	data     unsafe.Pointer
	len, cap int
}

// interfaceWords has the layout of every interface value.
type interfaceWords struct {
	typ, data unsafe.Pointer
}

// nothing is what empty slices point at, so that they differ from nil.
var nothing uint64

func bytesAt(v unsafe.Pointer, n int) []byte { return unsafe.Slice((*byte)(v), n) }

func stringAt(v unsafe.Pointer, n int) string { return unsafe.String((*byte)(v), n) }

// valueAt returns the settable value at v, even if it is an unexported field.
func valueAt(p *Plan, v unsafe.Pointer) reflect.Value { return reflect.NewAt(p.Type, v).Elem() }

// newElements returns the address of n zero values of p's type.
func newElements(p *Plan, n int) unsafe.Pointer {
	if n == 0 || p.Size == 0 {
		return unsafe.Pointer(&nothing)
	}
	return newArray(p.typeWord, n)
}

// newArray is what reflect.MakeSlice calls, without a second allocation for the header and a
// search for the slice's type. The runtime promises to keep it (go.dev/issue/67401).
//
//go:linkname newArray reflect.unsafe_NewArray
func newArray(typeWord unsafe.Pointer, n int) unsafe.Pointer

// typeWordOf returns the first word of an empty interface that holds a t.
func typeWordOf(t reflect.Type) unsafe.Pointer { return (*interfaceWords)(unsafe.Pointer(&t)).data }

// valueInWord returns the map or pointer, of type t, that word is.
func valueInWord(t reflect.Type, word unsafe.Pointer) reflect.Value {
	var boxed any
	*(*interfaceWords)(unsafe.Pointer(&boxed)) = interfaceWords{typeWordOf(t), word}
	return reflect.ValueOf(boxed)
}

// unwatched hides v from escape analysis, so that its value can stay on the stack. Whoever gets the
// result must keep it only in stack frames, where the runtime moves it with the stack, and what the
// value points at must be on the heap. Programs do so for a value whose plan is not exposed.
//
//go:nosplit
//go:nocheckptr
func unwatched(v unsafe.Pointer) unsafe.Pointer {
	address := uintptr(v)
	return *(*unsafe.Pointer)(unsafe.Pointer(&address))
}

// cloneFlat copies the bytes of flat values. The allocator aligns a block as its size demands.
func cloneFlat(b []byte) unsafe.Pointer {
	c := make([]byte, len(b))
	copy(c, b)
	return unsafe.Pointer(unsafe.SliceData(c))
}

// storedInWord reports whether an interface holds values of t in its data word.
func storedInWord(t reflect.Type) bool {
	zero := reflect.Zero(t).Interface()
	return (*interfaceWords)(unsafe.Pointer(&zero)).data == nil
}

// contents returns the address of the value, of p's type, that the interface at v holds.
func contents(p *Plan, v unsafe.Pointer) unsafe.Pointer {
	words := (*interfaceWords)(v)
	if p.inWord {
		return unsafe.Pointer(&words.data)
	}
	return words.data
}
