package codec

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unsafe"
)

// A Finder says which of some paths from [Locate] leads to an address, in a value that changes. It
// remembers where each led, so an address that has kept its path costs one look-up. For any other it
// tries the paths outwards from its last answer, and remembers those too.
type Finder struct {
	root      reflect.Value
	known     []knownPath // shorter paths first, so that indices are in order
	byAddress map[uintptr]int
	last      int
	current   bool // every path has been looked up since the value changed
	lookups   int  // for tests

	keys   map[mapKey]reflect.Value
	listed map[uintptr]bool // the maps whose keys have been noted since the value changed
}

// knownPath is a path, and where it last led.
type knownPath struct {
	path    string
	address uintptr
}

// mapKey is a key as a path spells it.
type mapKey struct {
	typ  reflect.Type
	step string
}

// NewFinder is for the value at v. The paths need not lead anywhere yet.
func NewFinder(p *Plan, v unsafe.Pointer, paths []string) *Finder {
	f := &Finder{root: reflect.NewAt(p.Type, v).Elem(), byAddress: map[uintptr]int{}, keys: map[mapKey]reflect.Value{}, listed: map[uintptr]bool{}}
	for _, path := range paths {
		f.known = append(f.known, knownPath{path: path})
	}
	slices.SortFunc(f.known, func(a, b knownPath) int { return cmp.Or(len(a.path)-len(b.path), cmp.Compare(a.path, b.path)) })
	for i := range f.known {
		f.refresh(i)
	}
	return f
}

// Changed must be called before Find if the value may have changed.
func (f *Finder) Changed() {
	f.current = false
	if len(f.listed) > 0 {
		f.listed = map[uintptr]bool{}
	}
}

// Find returns a path that leads to address, or "".
func (f *Finder) Find(address uintptr) string {
	if address == 0 {
		return ""
	}
	if i, ok := f.byAddress[address]; ok && f.refresh(i) == address {
		f.last = i
		return f.known[i].path
	}
	for distance := 0; !f.current && distance < len(f.known); distance++ {
		for _, i := range [...]int{f.last + distance, f.last - distance - 1} {
			if i >= 0 && i < len(f.known) && f.refresh(i) == address {
				f.last = i
				return f.known[i].path
			}
		}
	}
	f.current = true
	return ""
}

// refresh looks a path up, and returns its address.
func (f *Finder) refresh(i int) uintptr {
	f.lookups++
	p := &f.known[i]
	if f.byAddress[p.address] == i {
		delete(f.byAddress, p.address)
	}
	p.address = f.follow(p.path)
	f.byAddress[p.address] = i
	return p.address
}

// follow returns the address that a path leads to, or 0.
func (f *Finder) follow(path string) uintptr {
	v, rest := f.root, strings.TrimPrefix(path, rootName)
	for hops := 0; v.IsValid() && hops < mostHops; {
		before := len(rest)
		switch p := Of(v.Type()); p.kind {
		case kindStruct:
			v, rest = followField(v, rest)
		case kindArray, kindSlice:
			v, rest = followIndex(v, rest)
			if p.elem.Flat {
				return addressWithin(v, rest)
			}
		case kindPointer, kindInterface:
			v = v.Elem()
		case kindMap:
			v, rest = f.followKey(v, rest)
		default:
			return 0
		}
		hops++
		if len(rest) < before {
			hops = 0
		}
	}
	return 0
}

// mostHops bounds the pointers and interfaces between two steps of a path, since they may form a ring.
const mostHops = 64

// Each step returns the zero Value if it leads nowhere.

func followField(v reflect.Value, path string) (field reflect.Value, rest string) {
	path, ok := strings.CutPrefix(path, ".")
	end := strings.IndexAny(path, ".[")
	if !ok || end < 0 || v.Kind() != reflect.Struct {
		return reflect.Value{}, ""
	}
	f, ok := v.Type().FieldByName(path[:end])
	if !ok || len(f.Index) > 1 {
		return reflect.Value{}, ""
	}
	return v.Field(f.Index[0]), path[end:]
}

func followIndex(v reflect.Value, path string) (element reflect.Value, rest string) {
	digits, rest, _ := strings.Cut(strings.TrimPrefix(path, "["), "]")
	i, err := strconv.Atoi(digits)
	if err != nil || i < 0 || i >= v.Len() {
		return reflect.Value{}, ""
	}
	return v.Index(i), rest
}

func (f *Finder) followKey(v reflect.Value, path string) (value reflect.Value, rest string) {
	key, rest := f.cutKey(v.Type().Key(), path)
	if !key.IsValid() && !f.listed[v.Pointer()] {
		f.listed[v.Pointer()] = true
		for key := range v.Seq() {
			f.keys[mapKey{v.Type().Key(), keyStep(key)}] = key
		}
		key, rest = f.cutKey(v.Type().Key(), path)
	}
	if !key.IsValid() {
		return key, ""
	}
	return v.MapIndex(key), rest
}

// cutKey tries each closing bracket, since a key may have some of its own.
func (f *Finder) cutKey(typ reflect.Type, path string) (key reflect.Value, rest string) {
	for i := range len(path) {
		if path[i] != ']' {
			continue
		}
		if key, ok := f.keys[mapKey{typ, path[:i+1]}]; ok {
			return key, path[i+1:]
		}
	}
	return reflect.Value{}, ""
}

func keyStep(key reflect.Value) string { return fmt.Sprintf("[%#v]", key) }

// addressWithin takes the end of a path: nothing, or an offset such as "+4".
func addressWithin(element reflect.Value, offset string) uintptr {
	bytes, err := strconv.Atoi(cmp.Or(offset, "0"))
	if err != nil || !element.CanAddr() {
		return 0
	}
	return element.UnsafeAddr() + uintptr(bytes)
}

const rootName = "state"

// IsPath reports whether name has the form of a result of [Locate].
func IsPath(name string) bool { return strings.HasPrefix(name, rootName) }
