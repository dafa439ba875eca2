package registry

import (
	"reflect"
	"runtime"
	"strings"
	"unsafe"
)

// This file reads closures and the linker's table of functions, for what package runtime keeps to
// itself. If the table is not laid out as expected, it tells no more than that package does.

// captured returns the first word that a closure has captured, if that is the same in every run of
// the build: a number, or the place of a constant. Otherwise it returns 0. For a func that captures
// nothing it returns whatever the linker put next.
func (k Key) captured() uint64 {
	const word = unsafe.Sizeof(uintptr(0))
	if k.closure == nil || word != 8 {
		return 0
	}
	const lowest, highest = 1 << 22, 1 << 48 // of addresses in the heap
	code, data := uint64(reflect.ValueOf(Hash).Pointer()), uint64(uintptr(unsafe.Pointer(&once)))
	switch w := *(*uint64)(unsafe.Add(k.closure, word)); {
	case w < lowest || w >= highest:
		return w
	case code <= w && w < data: // the linker puts constants between the two
		return w - code
	}
	return 0
}

// funcRecord starts what a *runtime.Func points at.
type funcRecord struct {
	entry uint32 // from the start of the module's code
	name  int32  // from the start of its names
}

const elided = "[...]"

// symbolOf returns the name of the function at pc, with the type arguments that Func.Name elides.
func symbolOf(pc uintptr) string {
	f := runtime.FuncForPC(pc)
	name := f.Name()
	before, after, generic := strings.Cut(name, elided)
	if !generic {
		return name
	}
	// The name of a function that is not generic points into the table of names.
	a, b := runtime.FuncForPC(reflect.ValueOf(Hash).Pointer()), runtime.FuncForPC(reflect.ValueOf(Nth).Pointer())
	record := func(f *runtime.Func) funcRecord { return *(*funcRecord)(unsafe.Pointer(f)) }
	code := func(f *runtime.Func) uintptr { return f.Entry() - uintptr(record(f).entry) }
	start := unsafe.Pointer(unsafe.StringData(a.Name()))
	apart := uintptr(unsafe.Pointer(unsafe.StringData(b.Name()))) - uintptr(start)
	if int(apart) != int(record(b).name-record(a).name) || code(a) != code(b) || code(a) != code(f) {
		return name
	}
	start = unsafe.Add(start, record(f).name-record(a).name)
	n := 0
	for *(*byte)(unsafe.Add(start, n)) != 0 {
		n++
	}
	if whole := unsafe.String((*byte)(start), n); strings.HasPrefix(whole, before) && strings.HasSuffix(whole, after) {
		return whole
	}
	return name
}
