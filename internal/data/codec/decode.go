package codec

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"reflect"
	"sync"
	"time"
	"unsafe"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

var errMalformed = errors.New("the data is malformed")

type source interface {
	io.Reader
	io.ByteScanner
}

// A decoder reads the graph form. After its first error every read gives zero and nothing is built.
type decoder struct {
	in       source
	mp       *msgpack.Decoder
	portable *Types // nil on the wire
	numbered bool

	// On the wire:
	wire     []byte
	farStart int // of the large blocks that have been taken
	borrow   bool
	oldTypes map[uint64]*Plan // the registered ones, if the wire is of format 1

	// budget is the input that no allocation has yet claimed. Whatever is allocated first claims
	// the least input it can take, so memory stays proportional to the input however lengths lie.
	budget int64

	depth    int
	objects  []object
	backings []span
	pointers []pointerSlot // for aliases
	later    []object
	entries  []mapEntries
	mendings []mending
	zones    []*time.Location
	scratch  []byte
	err      error
}

// mapEntries wait for the end of the value, because pointers and interfaces in them may change.
type mapEntries struct {
	object
	keys, elems unsafe.Pointer
}

type wireDecoder struct {
	decoder
	src bytes.Reader
}

var wireDecoders = sync.Pool{New: func() any {
	w := new(wireDecoder)
	w.in, w.mp = &w.src, msgpack.NewDecoder(&w.src)
	return w
}}

func decodeGraph(p *Plan, src []byte, v unsafe.Pointer, borrow bool) error {
	w := wireDecoders.Get().(*wireDecoder)
	w.src.Reset(src)
	w.budget = int64(len(src))
	w.wire, w.farStart, w.borrow = src, len(src), borrow
	err := w.root(p, v)
	if err == nil && !w.endsAt(len(src)-w.src.Len()) {
		err = errTrailing
	}
	w.src.Reset(nil)
	w.wire = nil
	wireDecoders.Put(w)
	return err
}

func (d *decoder) reset() {
	d.objects, d.pointers, d.entries = reuse(d.objects), reuse(d.pointers), reuse(d.entries)
	d.backings = reuse(d.backings)
	d.mendings, d.zones = reuse(d.mendings), reuse(d.zones)
	d.later, d.depth, d.err = nil, 0, nil
}

func (d *decoder) check(err error) bool {
	if err != nil && d.err == nil {
		if d.err = err; errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			d.err = errShort
		}
	}
	return d.err == nil
}

func (d *decoder) require(ok bool) bool {
	if !ok {
		d.check(errMalformed)
	}
	return d.err == nil
}

// claim reserves input for n things of at least size bytes.
func (d *decoder) claim(n, size int) bool {
	if size > 0 && int64(n) > d.budget/int64(size) {
		return d.check(errShort)
	}
	d.budget -= int64(n) * int64(size)
	return d.err == nil
}

func (d *decoder) peek() byte {
	c, err := d.mp.PeekCode()
	if !d.check(err) {
		return msgpcode.Nil
	}
	return c
}

// isNil consumes a nil. It is also true after an error.
func (d *decoder) isNil() bool {
	if d.peek() != msgpcode.Nil {
		return false
	}
	d.check(d.mp.DecodeNil())
	return true
}

func isNumber(c byte) bool {
	return c <= msgpcode.PosFixedNumHigh || c >= msgpcode.Uint8 && c <= msgpcode.Uint64
}

func isMap(c byte) bool { return msgpcode.IsFixedMap(c) }

func isArray(c byte) bool {
	return msgpcode.IsFixedArray(c) || c == msgpcode.Array16 || c == msgpcode.Array32
}

// length passes on a count that was read, or 0 after an error.
func (d *decoder) length(n int, err error) int {
	if d.check(err) && d.require(n >= 0) {
		return n
	}
	return 0
}

func (d *decoder) number() int {
	n, err := d.mp.DecodeUint64()
	if d.check(err) && d.require(n <= math.MaxInt) {
		return int(n)
	}
	return 0
}

func (d *decoder) arrayOf(n int) bool { return d.require(d.length(d.mp.DecodeArrayLen()) == n) }

func (d *decoder) root(p *Plan, v unsafe.Pointer) error {
	defer d.reset()
	if d.numbered = p.refers; d.numbered {
		d.objects = append(d.objects, object{plan: p, at: v, count: 1})
	}
	d.backings = append(d.backings, spanOf(p, v, 1))
	if d.claim(1, p.minGraph) {
		d.value(p, v)
	}
	for len(d.later) > 0 && d.err == nil {
		next := d.later[0]
		d.later = d.later[1:]
		d.contents(next)
	}
	if d.err == nil && (d.portable != nil || d.oldTypes != nil && d.numbered) {
		d.aliases()
	}
	d.mendAll()
	if d.err == nil {
		d.insertEntries()
	}
	return d.err
}

func (d *decoder) value(p *Plan, v unsafe.Pointer) {
	if p.Flat && d.portable == nil {
		d.read(bytesAt(v, p.Size))
		return
	}
	if p.mend != nil {
		d.mendings = append(d.mendings, mending{p, v})
	}
	switch p.kind {
	case kindScalar:
		d.scalar(valueAt(p, v))
	case kindString:
		*(*string)(v) = d.text()
	case kindStruct:
		d.arrayOf(len(p.fields))
		for i := 0; i < len(p.fields) && d.err == nil; i++ {
			d.value(p.fields[i].plan, unsafe.Add(v, p.fields[i].offset))
		}
	case kindArray:
		if !p.Flat {
			d.arrayOf(p.count)
			d.elements(p.elem, v, p.count)
		} else if b := d.openBlock(p.elem); d.require(b.count == p.count) {
			b.readInto(p.elem, v)
		}
	case kindSlice:
		d.slice(p, (*sliceHeader)(v))
	case kindPointer:
		d.pointer(p, (*unsafe.Pointer)(v))
	case kindMap:
		d.mapping(p, (*unsafe.Pointer)(v))
	case kindInterface:
		d.dynamic(p, v)
	case kindMarshaler:
		p.form.read(d, p, v)
	}
}

func (d *decoder) read(b []byte) {
	if d.err == nil {
		_, err := io.ReadFull(d.in, b)
		d.check(err)
	}
}

func (d *decoder) elements(p *Plan, v unsafe.Pointer, n int) {
	for i := 0; i < n && d.err == nil; i++ {
		d.value(p, unsafe.Add(v, i*p.Size))
	}
}

func (d *decoder) slice(p *Plan, h *sliceHeader) {
	if d.isNil() {
		return
	}
	if isMap(d.peek()) {
		*h = d.view(p.elem)
		return
	}
	s := d.openSequence(p.elem, 0)
	*h = sliceHeader{s.at, s.count, s.count}
	d.readSequence(s)
}

// A sequence is a slice that has its memory, and is being read.
type sequence struct {
	object
	block block
	now   bool // rather than put off
	done  bool
}

// openSequence leaves room for spare more elements. After an error it returns an empty sequence.
func (d *decoder) openSequence(elem *Plan, spare int) sequence {
	s, least, far := sequence{object: object{plan: elem, role: roleSlice}}, elem.minGraph, false
	switch c := d.peek(); {
	case elem.Flat && d.portable == nil && isNumber(c):
		s.count, least, far = d.number(), max(elem.Size, 1), true
	case elem.Flat:
		s.block = d.openBlock(elem)
		s.count, least = s.block.count, max(elem.rawSize(), min(elem.Size, 1))
	case isArray(c):
		s.count, s.now = d.length(d.mp.DecodeArrayLen()), true
	default:
		s.count = d.number()
	}
	var raw []byte
	if d.claim(s.count, least) && far {
		raw = d.farBlock(s.count * elem.Size)
	}
	switch {
	case d.err != nil:
		return sequence{done: true}
	case far && spare == 0:
		s.at, s.done = adopt(raw, elem.align, d.borrow), true
	case far:
		s.at, s.done = newElements(elem, s.count+spare), true
		copy(bytesAt(s.at, len(raw)), raw)
	default:
		s.at = newElements(elem, s.count+spare)
	}
	if d.numbered && s.count > 0 {
		d.objects = append(d.objects, s.object)
	}
	return s
}

func (d *decoder) readSequence(s sequence) {
	switch {
	case s.done:
	case s.plan.Flat:
		s.block.readInto(s.plan, s.at)
	default:
		d.descend(s.object, s.now)
	}
}

// earlier reads the number of an object that was seen before.
func (d *decoder) earlier(p *Plan, r role) (id int, ok bool) {
	id = d.number()
	return id, d.require(id < len(d.objects) && d.objects[id].role == r && d.objects[id].plan.Type == p.Type)
}

func (d *decoder) pointer(p *Plan, slot *unsafe.Pointer) {
	if d.isNil() {
		return
	}
	if isMap(d.peek()) {
		*slot = d.pointerView(p.elem)
		return
	}
	if isNumber(d.peek()) {
		if id, ok := d.earlier(p.elem, roleTarget); ok {
			d.point(slot, id)
		}
		return
	}
	n := d.length(d.mp.DecodeArrayLen())
	if !d.require(n <= 1) || !d.claim(1, p.elem.minGraph) {
		return
	}
	o := object{plan: p.elem, at: reflect.New(p.elem.Type).UnsafePointer(), count: 1}
	d.objects = append(d.objects, o)
	d.point(slot, len(d.objects)-1)
	d.descend(o, n == 1)
}

func (d *decoder) point(slot *unsafe.Pointer, id int) {
	*slot = d.objects[id].at
	if d.portable != nil {
		d.pointers = append(d.pointers, pointerSlot{slot, id})
	}
}

func (d *decoder) mapping(p *Plan, slot *unsafe.Pointer) {
	if d.isNil() {
		return
	}
	o, now := object{plan: p, role: roleMap}, true
	switch c := d.peek(); {
	case isNumber(c):
		if id, ok := d.earlier(p, roleMap); ok {
			*slot = d.objects[id].at
		}
		return
	case isArray(c):
		d.arrayOf(1)
		o.count, now = d.number(), false
	default:
		o.count = d.length(d.mp.DecodeMapLen())
	}
	least := p.key.minGraph + p.elem.minGraph
	if !d.require(least > 0 || o.count <= 1) || !d.claim(o.count, least) {
		return
	}
	o.at = reflect.MakeMapWithSize(p.Type, o.count).UnsafePointer()
	*slot, d.objects = o.at, append(d.objects, o)
	d.descend(o, now)
}

func (d *decoder) descend(o object, now bool) {
	if !now {
		d.later = append(d.later, o)
	} else if d.require(d.depth < maxDepth) {
		d.depth++
		d.contents(o)
		d.depth--
	}
}

func (d *decoder) contents(o object) {
	if o.role != roleSlice && o.plan.Flat && o.plan.Size >= farBytes && d.portable == nil && d.oldTypes == nil {
		copy(bytesAt(o.at, o.plan.Size), d.farBlock(o.plan.Size))
		return
	}
	if o.role != roleMap {
		d.elements(o.plan, o.at, o.count)
		return
	}
	key, elem := o.plan.key, o.plan.elem
	if key.refers || elem.refers {
		m := mapEntries{o, newElements(key, o.count), newElements(elem, o.count)}
		for i := 0; i < o.count && d.err == nil; i++ {
			d.value(key, unsafe.Add(m.keys, i*key.Size))
			d.value(elem, unsafe.Add(m.elems, i*elem.Size))
		}
		d.entries = append(d.entries, m)
		return
	}
	m, k, v := mapAt(o), reflect.New(key.Type), reflect.New(elem.Type)
	for i := 0; i < o.count && d.err == nil; i++ {
		k.Elem().SetZero()
		v.Elem().SetZero()
		d.value(key, k.UnsafePointer())
		d.value(elem, v.UnsafePointer())
		d.insert(m, k.Elem(), v.Elem())
	}
}

func (d *decoder) insertEntries() {
	for _, e := range d.entries {
		m, key, elem := mapAt(e.object), e.plan.key, e.plan.elem
		for i := range e.count {
			d.insert(m, valueAt(key, unsafe.Add(e.keys, i*key.Size)), valueAt(elem, unsafe.Add(e.elems, i*elem.Size)))
		}
	}
}

func (d *decoder) insert(m, key, elem reflect.Value) {
	if d.require(hashable(key)) {
		m.SetMapIndex(key, elem)
	}
}

// hashable is like key.Comparable, which allocates and is wrong for an array of interfaces.
func hashable(key reflect.Value) bool {
	switch key.Kind() {
	case reflect.Interface:
		return key.IsNil() || key.Elem().Type().Comparable() && hashable(key.Elem())
	case reflect.Struct:
		for i := range key.NumField() {
			if !hashable(key.Field(i)) {
				return false
			}
		}
	case reflect.Array:
		for i := range key.Len() {
			if !hashable(key.Index(i)) {
				return false
			}
		}
	}
	return true
}

func (d *decoder) dynamic(slot *Plan, v unsafe.Pointer) {
	if d.isNil() {
		return
	}
	if !isArray(d.peek()) {
		key := d.text()
		if sentinel := registered.Load().sentinels[key]; sentinel == nil {
			d.check(fmt.Errorf("the error %q is not registered: add chare.RegisterError to an init function", key))
		} else if d.require(reflect.TypeOf(sentinel).Implements(slot.Type)) {
			valueAt(slot, v).Set(reflect.ValueOf(sentinel))
		}
		return
	}
	n := d.length(d.mp.DecodeArrayLen())
	p := d.concreteType()
	if d.err != nil || !d.require(n == 2 || n == 1 && !p.inWord) || !d.claim(1, p.minGraph) {
		return
	}
	if !p.Type.Implements(slot.Type) {
		d.check(fmt.Errorf("%v does not implement %v", p.Type, slot.Type))
		return
	}
	if at := box(slot, v, p); p.inWord && n == 2 {
		d.value(p, at)
	} else {
		d.descend(object{plan: p, at: at, count: 1, role: roleBox}, n == 2)
	}
}

func (d *decoder) concreteType() *Plan {
	id, err := d.mp.DecodeUint64()
	if !d.check(err) {
		return nil
	}
	if d.portable != nil {
		p, err := d.portable.bindRegistered(id)
		d.check(err)
		return p
	}
	p := registered.Load().byID[id]
	if d.oldTypes != nil {
		p = d.oldTypes[id]
	}
	if p == nil {
		d.check(errors.New("an interface holds a type that this process has not registered"))
		return nil
	}
	d.check(p.err)
	return p
}
