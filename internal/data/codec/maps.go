package codec

import (
	"reflect"
	"sync"
	"unsafe"
)

// entries makes, walks and fills the maps of one type. A map is passed as the pointer that it is.
type entries interface {
	newMap(n int) unsafe.Pointer

	// each shows v a copy of each entry, until it returns false.
	each(p *Plan, m unsafe.Pointer, v entryVisitor)

	// read adds the next n entries of the input. Each must be whole as soon as it has been read.
	read(p *Plan, m unsafe.Pointer, n int, d *decoder)

	put(m, key, elem unsafe.Pointer)
}

// An entryVisitor does not keep the addresses that it is given.
type entryVisitor interface {
	entry(p *Plan, key, elem unsafe.Pointer) bool
}

// entriesOf picks compiled code if some has the layout of p's map, and otherwise package reflect.
func entriesOf(p *Plan) entries {
	var typed entries
	switch key := p.Type.Key(); {
	case isExposed(p.key) || isExposed(p.elem): // compiled code has its entries on the stack
	case key.Kind() == reflect.String:
		typed = entriesByElem[string](p.Type.Elem())
	case isInteger(key) && key.Size() == 8:
		typed = entriesByElem[uint64](p.Type.Elem())
	case isInteger(key) && key.Size() == 4:
		typed = entriesByElem[uint32](p.Type.Elem())
	}
	if typed == nil {
		return &anyEntries{typ: p.Type}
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

func (typedEntries[K, V]) each(p *Plan, m unsafe.Pointer, v entryVisitor) {
	left := mapLen(m)
	for key, elem := range asMap[K, V](m) {
		left-- // finding that there is no more costs as much as an entry
		if !v.entry(p, unwatched(unsafe.Pointer(&key)), unwatched(unsafe.Pointer(&elem))) || left == 0 {
			return
		}
	}
}

func (typedEntries[K, V]) read(p *Plan, m unsafe.Pointer, n int, d *decoder) {
	for ; n > 0 && d.err == nil; n-- {
		var key K
		var elem V
		d.value(p.key, unwatched(unsafe.Pointer(&key)))
		d.value(p.elem, unwatched(unsafe.Pointer(&elem)))
		asMap[K, V](m)[key] = elem
	}
}

func (typedEntries[K, V]) put(m, key, elem unsafe.Pointer) { asMap[K, V](m)[*(*K)(key)] = *(*V)(elem) }

// anyEntries serves every map, since only package reflect can hash a key of any type.
type anyEntries struct {
	typ   reflect.Type
	cells sync.Pool // of *entryCell
}

// An entryCell has room for one entry. It is zero while it is not in use.
type entryCell struct {
	key, elem     reflect.Value
	keyAt, elemAt unsafe.Pointer
}

func (a *anyEntries) cell() *entryCell {
	if c, ok := a.cells.Get().(*entryCell); ok {
		return c
	}
	key, elem := reflect.New(a.typ.Key()), reflect.New(a.typ.Elem())
	return &entryCell{key.Elem(), elem.Elem(), key.UnsafePointer(), elem.UnsafePointer()}
}

func (c *entryCell) clear() {
	c.key.SetZero()
	c.elem.SetZero()
}

func (a *anyEntries) newMap(n int) unsafe.Pointer {
	return reflect.MakeMapWithSize(a.typ, n).UnsafePointer()
}

func (a *anyEntries) each(p *Plan, m unsafe.Pointer, v entryVisitor) {
	c := a.cell()
	for it := valueInWord(a.typ, m).MapRange(); it.Next(); {
		c.key.SetIterKey(it)
		c.elem.SetIterValue(it)
		if !v.entry(p, c.keyAt, c.elemAt) {
			break
		}
	}
	c.clear()
	a.cells.Put(c)
}

func (a *anyEntries) read(p *Plan, m unsafe.Pointer, n int, d *decoder) {
	c, to := a.cell(), valueInWord(a.typ, m)
	for ; n > 0 && d.err == nil; n-- {
		d.value(p.key, c.keyAt)
		d.value(p.elem, c.elemAt)
		to.SetMapIndex(c.key, c.elem)
		c.clear()
	}
	a.cells.Put(c)
}

func (a *anyEntries) put(m, key, elem unsafe.Pointer) {
	valueInWord(a.typ, m).SetMapIndex(reflect.NewAt(a.typ.Key(), key).Elem(), reflect.NewAt(a.typ.Elem(), elem).Elem())
}
