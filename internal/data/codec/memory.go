package codec

import (
	"reflect"
	"unsafe"
)

// Throughout the package an unsafe.Pointer goes with a Plan, and points at a live value of the
// plan's Type. Offsets come from package reflect and never from the input. Bytes from the input
// are copied only over memory that holds no pointers.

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

// valueAt returns the settable value at v, even if it is an unexported field.
func valueAt(p *Plan, v unsafe.Pointer) reflect.Value { return reflect.NewAt(p.Type, v).Elem() }

// newElements returns the address of n zero values of p's type.
func newElements(p *Plan, n int) unsafe.Pointer {
	switch {
	case n == 0 || p.Size == 0:
		return unsafe.Pointer(&nothing)
	case n == 1:
		return reflect.New(p.Type).UnsafePointer()
	}
	return reflect.MakeSlice(reflect.SliceOf(p.Type), n, n).UnsafePointer()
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

// box stores a zero value of p's type in the interface at v, and returns its address. The value
// is private to that interface, so the decoder may fill it in.
func box(slot *Plan, v unsafe.Pointer, p *Plan) unsafe.Pointer {
	fresh := reflect.New(p.Type)
	valueAt(slot, v).Set(fresh.Elem())
	if !p.inWord {
		(*interfaceWords)(v).data = fresh.UnsafePointer()
	}
	return contents(p, v)
}
