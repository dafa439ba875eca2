package codec

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unsafe"
)

// Locate says where each of some addresses lies in the value at v, as in `state.sides[2].halo[16]`. The
// same memory has the same path in a copy of the value. It is the shortest, and of those the first.
//
// An address gets "" if no copied memory without pointers is there, or if the way to it leads
// through a type that encodes itself or a map whose keys hold pointers.
func Locate(p *Plan, v unsafe.Pointer, addresses []uintptr) (paths []string) {
	l := locator{paths: make([]string, len(addresses)), seen: map[reference]bool{}}
	for i, address := range addresses {
		l.sought = append(l.sought, sought{address, i})
	}
	slices.SortFunc(l.sought, func(a, b sought) int { return cmp.Compare(a.address, b.address) })
	l.queue = []*stop{{value: reflect.NewAt(p.Type, v).Elem(), name: rootName}}
	for next := 0; next < len(l.queue) && l.found < len(addresses); next++ {
		l.visit(l.queue[next])
	}
	return l.paths
}

// A locator searches a value breadth first.
type locator struct {
	sought []sought // by address
	paths  []string
	found  int
	queue  []*stop
	seen   map[reference]bool
}

type sought struct {
	address uintptr
	number  int // in paths
}

// reference is a pointer, a slice or a map.
type reference struct {
	typ     reflect.Type
	address uintptr
	length  int
}

// stop is a value, with the last step of the way to it.
type stop struct {
	value reflect.Value
	from  *stop
	name  string // of a field or a map's key; "" for an index
	index int
}

func (s *stop) path() string {
	var steps []string
	for ; s != nil; s = s.from {
		steps = append(steps, cmp.Or(s.name, fmt.Sprintf("[%d]", s.index)))
	}
	slices.Reverse(steps)
	return strings.Join(steps, "")
}

func (l *locator) visit(s *stop) {
	v := s.value
	switch p := Of(v.Type()); p.kind {
	case kindStruct:
		if v.Kind() == reflect.Struct {
			l.visitFields(s)
		}
	case kindArray, kindSlice:
		l.visitElements(s, p.elem)
	case kindPointer, kindInterface:
		if !v.IsNil() && (p.kind == kindInterface || l.isNew(v, 0)) {
			l.queue = append(l.queue, &stop{v.Elem(), s.from, s.name, s.index})
		}
	case kindMap:
		if p.key.direct && l.isNew(v, 0) {
			l.visitEntries(s)
		}
	}
}

func (l *locator) isNew(v reflect.Value, length int) bool {
	r := reference{v.Type(), v.Pointer(), length}
	seen := l.seen[r]
	l.seen[r] = true
	return !seen
}

func (l *locator) visitFields(s *stop) {
	for f, value := range s.value.Fields() {
		if !skipped(f) {
			l.queue = append(l.queue, &stop{value: value, from: s, name: "." + f.Name})
		}
	}
}

func (l *locator) visitElements(s *stop, elem *Plan) {
	switch v := s.value; {
	case v.Len() == 0:
	case elem.Flat:
		if first := v.Index(0); first.CanAddr() {
			l.search(s, first.UnsafeAddr(), uintptr(v.Len()), uintptr(elem.Size))
		}
	case v.Kind() == reflect.Array || l.isNew(v, v.Len()):
		for i := range v.Len() {
			l.queue = append(l.queue, &stop{value: v.Index(i), from: s, index: i})
		}
	}
}

func (l *locator) visitEntries(s *stop) {
	first := len(l.queue)
	for key, value := range s.value.Seq2() {
		l.queue = append(l.queue, &stop{value: value, from: s, name: keyStep(key)})
	}
	slices.SortFunc(l.queue[first:], func(a, b *stop) int { return cmp.Compare(a.name, b.name) })
}

// search finds the addresses that lie in some elements without pointers.
func (l *locator) search(s *stop, start, count, size uintptr) {
	first, _ := slices.BinarySearchFunc(l.sought, start, func(a sought, start uintptr) int { return cmp.Compare(a.address, start) })
	for _, a := range l.sought[first:] {
		offset := a.address - start
		if offset >= count*size {
			return
		}
		if l.paths[a.number] != "" {
			continue
		}
		l.found++
		l.paths[a.number] = fmt.Sprintf("%s[%d]", s.path(), offset/size)
		if within := offset % size; within > 0 {
			l.paths[a.number] += fmt.Sprintf("+%d", within)
		}
	}
}
