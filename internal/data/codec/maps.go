package codec

import (
	"reflect"
	"sync"
	"unsafe"
)

// entryOf returns the plan of a struct that has a key and an element of the map p, and no header.
func entryOf(p *Plan) *Plan {
	t := reflect.StructOf([]reflect.StructField{{Name: "Key", Type: p.Type.Key()}, {Name: "Elem", Type: p.Type.Elem()}})
	entry := &Plan{Type: t, Size: int(t.Size()), typeWord: typeWordOf(t), kind: kindStruct, leads: p.key.leads || p.elem.leads}
	entry.fields = []field{{plan: p.key}, {plan: p.elem, offset: int(t.Field(1).Offset)}}
	entry.exposed = isExposed(entry)
	for _, f := range entry.fields {
		for _, d := range dialects {
			entry.programs[d] = entry.programs[d].addPart(d, f.plan, f.offset, nil)
		}
	}
	return entry
}

// entries makes, walks and fills the maps of one type. A map is passed as the pointer that it is,
// and its entries as values of [entryOf].
type entries interface {
	newMap(n int) unsafe.Pointer

	// each shows v copies of the entries, until it returns false.
	each(entry *Plan, m unsafe.Pointer, v entryVisitor)

	// read adds the next n entries of the input. Each must be whole as soon as it has been read.
	read(entry *Plan, m unsafe.Pointer, n int, d *decoder)

	put(m, entry unsafe.Pointer)
}

// An entryVisitor is given n entries at a time, and does not keep their address.
type entryVisitor interface {
	visit(entry *Plan, at unsafe.Pointer, n int) bool
}

// entriesOf picks compiled code if some has the layout of p's map, and otherwise package reflect.
func entriesOf(p *Plan) entries {
	var typed entries
	switch key := p.Type.Key(); {
	case p.entry.exposed: // compiled code has its entries on the stack
	case key.Kind() == reflect.String:
		typed = entriesByElem[string](p.Type.Elem())
	case isInteger(key) && key.Size() == 8:
		typed = entriesByElem[uint64](p.Type.Elem())
	case isInteger(key) && key.Size() == 4:
		typed = entriesByElem[uint32](p.Type.Elem())
	}
	if typed == nil {
		return &anyEntries{typ: p.Type, entry: p.entry.Type}
	}
	return typed
}

func isInteger(t reflect.Type) bool { return t.Kind() >= reflect.Int && t.Kind() <= reflect.Uintptr }

func entriesByElem[K comparable](elem reflect.Type) entries {
	switch elem.Kind() {
	case reflect.String:
		return typedEntries[K, string]{}
	case reflect.Slice:
		return typedEntries[K, []byte]{}
	case reflect.Pointer, reflect.Map:
		return typedEntries[K, unsafe.Pointer]{}
	case reflect.Interface:
		return typedEntries[K, any]{}
	}
	switch {
	case isFlatLike[struct{}](elem):
		return typedEntries[K, struct{}]{}
	case isFlatLike[uint8](elem):
		return typedEntries[K, uint8]{}
	case isFlatLike[uint32](elem):
		return typedEntries[K, uint32]{}
	case isFlatLike[uint64](elem):
		return typedEntries[K, uint64]{}
	}
	return nil
}

func isFlatLike[T any](t reflect.Type) bool {
	like := reflect.TypeFor[T]()
	return isPlainBytes(t) && t.Size() == like.Size() && t.Align() == like.Align()
}

// typedEntries treats a map as a map[K]V. A map does not record its type, so that is sound for any
// whose keys hash and compare as Ks do, and whose elements have V's size, alignment and pointers.
type typedEntries[K comparable, V any] struct{}

func asMap[K comparable, V any](m unsafe.Pointer) map[K]V { return *(*map[K]V)(unsafe.Pointer(&m)) }

func mapLen(m unsafe.Pointer) int { return len(asMap[int, int](m)) }

func (typedEntries[K, V]) newMap(n int) unsafe.Pointer {
	m := make(map[K]V, n)
	return *(*unsafe.Pointer)(unsafe.Pointer(&m))
}

// An entryBatch is as many entries as one run of their program takes.
type entryBatch[K comparable, V any] [4]typedEntry[K, V]

type typedEntry[K comparable, V any] struct {
	key  K
	elem V
}

func (typedEntries[K, V]) each(entry *Plan, m unsafe.Pointer, v entryVisitor) {
	var batch entryBatch[K, V]
	n, left := 0, mapLen(m)
	for key, elem := range asMap[K, V](m) {
		batch[n].key, batch[n].elem = key, elem
		n++
		left--
		if n < len(batch) && left > 0 {
			continue
		}
		// To look for one more after the last would cost as much as an entry.
		if !v.visit(entry, unwatched(unsafe.Pointer(&batch)), n) || left == 0 {
			return
		}
		n = 0
	}
}

func (typedEntries[K, V]) read(entry *Plan, m unsafe.Pointer, n int, d *decoder) {
	for n > 0 && d.err == nil {
		var batch entryBatch[K, V]
		some := batch[:min(n, len(batch))]
		d.run(entry, unwatched(unsafe.Pointer(&batch)), len(some))
		for i := range some {
			asMap[K, V](m)[some[i].key] = some[i].elem
		}
		n -= len(some)
	}
}

func (typedEntries[K, V]) put(m, entry unsafe.Pointer) {
	e := (*typedEntry[K, V])(entry)
	asMap[K, V](m)[e.key] = e.elem
}

// anyEntries serves every map, since only package reflect can hash a key of any type.
type anyEntries struct {
	typ, entry reflect.Type
	cells      sync.Pool // of *entryCell
}

// An entryCell has room for one entry. It is zero while it is not in use.
type entryCell struct {
	at               unsafe.Pointer
	whole, key, elem reflect.Value
}

func (a *anyEntries) cell() *entryCell {
	if c, ok := a.cells.Get().(*entryCell); ok {
		return c
	}
	at := reflect.New(a.entry)
	return &entryCell{at.UnsafePointer(), at.Elem(), at.Elem().Field(0), at.Elem().Field(1)}
}

func (a *anyEntries) newMap(n int) unsafe.Pointer {
	return reflect.MakeMapWithSize(a.typ, n).UnsafePointer()
}

func (a *anyEntries) each(entry *Plan, m unsafe.Pointer, v entryVisitor) {
	c := a.cell()
	for it, left := valueInWord(a.typ, m).MapRange(), mapLen(m); left > 0 && it.Next(); left-- {
		c.key.SetIterKey(it)
		c.elem.SetIterValue(it)
		if !v.visit(entry, c.at, 1) {
			break
		}
	}
	c.whole.SetZero()
	a.cells.Put(c)
}

func (a *anyEntries) read(entry *Plan, m unsafe.Pointer, n int, d *decoder) {
	c, to := a.cell(), valueInWord(a.typ, m)
	for ; n > 0 && d.err == nil; n-- {
		d.value(entry, c.at)
		to.SetMapIndex(c.key, c.elem)
		c.whole.SetZero()
	}
	a.cells.Put(c)
}

func (a *anyEntries) put(m, entry unsafe.Pointer) {
	e := reflect.NewAt(a.entry, entry).Elem()
	valueInWord(a.typ, m).SetMapIndex(e.Field(0), e.Field(1))
}
