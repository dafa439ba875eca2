package registry

import (
	"reflect"
	"runtime"
	"strings"
	"unsafe"
)

// This file reads closures and two of the linker's tables, for what package runtime and package
// reflect keep to themselves. Where a table is not laid out as expected, it tells no more than they.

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

// pointerType is the descriptor of a pointer type that has methods, in Go 1.26.
type pointerType struct {
	_       [2]uintptr
	_       uint32
	flags   uint8
	_       [3]uint8
	_       [2]uintptr
	name, _ int32
	_       uintptr

	pkgPath       int32
	all, exported uint16
	methods       uint32 // from pkgPath
}

// methodRecord has offsets from the start of the module's types. The linker drops a type that
// nothing else needs.
type methodRecord struct{ name, typ, _, _ int32 }

// HasUnexportedMethod reports whether *t has an unexported method of a name. Unless signature is
// nil, that must be its type, without the receiver.
func HasUnexportedMethod(t reflect.Type, name string, signature reflect.Type) bool {
	const hasMethods, shortName = 1, 1 << 7
	ptr := reflect.PointerTo(t)
	d, text := (*pointerType)(reflect.ValueOf(ptr).UnsafePointer()), ptr.String()
	if !strings.HasPrefix(runtime.Version(), "go1.26") || d.flags&hasMethods == 0 || d.name < 0 || len(text) >= shortName {
		return false
	}
	const header = 2 // of a short name: its flags and its length
	types := unsafe.Add(unsafe.Pointer(unsafe.StringData(text)), -header-int(d.name))
	methods := unsafe.Slice((*methodRecord)(unsafe.Add(unsafe.Pointer(&d.pkgPath), d.methods)), d.all)
	for _, m := range methods[d.exported:] {
		at := unsafe.Add(types, m.name)
		if int(*(*byte)(unsafe.Add(at, 1))) == len(name) && unsafe.String((*byte)(unsafe.Add(at, header)), len(name)) == name {
			return signature == nil || uintptr(types)+uintptr(m.typ) == reflect.ValueOf(signature).Pointer()
		}
	}
	return false
}
