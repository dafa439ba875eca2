package codec

import (
	"slices"
	"unsafe"
)

// A view is a slice or a pointer that is written as its place in a backing: a map from the backing's
// number to [length, capacity, path]. The first view of a backing starts that array with the backing
// itself: [type, spare units, padding, the filled units as a slice].
const (
	viewItems    = 3
	backingItems = 4

	// The padding has a byte for this many spare units. So what a decoder allocates stays in
	// proportion to its input, although spare units are not written.
	spareUnitsPerByte = 64
)

// view writes a slice or pointer of a state, if it is a view.
func (e *encoder) view(elem *Plan, h sliceHeader) bool {
	if h.cap == 0 || elem.Size == 0 {
		return false
	}
	b, capacity := e.backings.of(elem, h)
	if b == nil {
		return false
	}
	s := spanOf(elem, h.data, capacity)
	e.mapOf(1)
	if b.number == 0 && b != &e.backings.root {
		e.backing(b, s.unit)
	} else {
		e.number(b.number)
		e.arrayOf(viewItems)
	}
	var room [8]int
	path, _ := b.pathTo(s, room[:0])
	e.number(h.len)
	e.number(capacity)
	e.arrayOf(len(path))
	for _, step := range path {
		e.number(step)
	}
	return true
}

func (e *encoder) backing(b *backing, viewUnit *Plan) {
	e.backings.written++
	b.number = e.backings.written
	e.number(b.number)
	e.arrayOf(backingItems + viewItems)
	if b.unit == viewUnit {
		e.null()
	} else {
		e.route(b.unit)
	}
	spare := b.count - b.filled
	e.number(spare)
	e.binOf(spare / spareUnitsPerByte)
	e.write(make([]byte, spare/spareUnitsPerByte))
	e.sequence(b.unit, b.at, b.filled)
}

// view reads a slice of elem, or a pointer as a slice of one.
func (d *decoder) view(elem *Plan) sliceHeader {
	if !d.require(d.mapLen() == 1 && d.state.unit != nil) {
		return sliceHeader{}
	}
	one, number := spanOf(elem, nil, 1), d.number()
	x := d.more()
	if number == 1+len(x.backings) {
		d.arrayOf(backingItems + viewItems)
		d.backing(one.unit)
	} else {
		d.arrayOf(viewItems)
	}
	length, capacity, steps := d.number(), d.number(), d.arrayLen()
	if !d.require(number <= len(x.backings) && steps%2 == 1 && length <= capacity) {
		return sliceHeader{}
	}
	s := d.state
	if number > 0 {
		s = x.backings[number-1]
	}
	for step := range steps {
		switch i := d.number(); {
		case step%2 == 0 && d.require(i < s.count && s.unit.Size > 0):
			s = s.from(i)
		case d.require(s.unit.kind == kindStruct && i < len(s.unit.fields)):
			s = s.field(i)
		default:
			return sliceHeader{}
		}
	}
	if !d.require(alike(s.unit, one.unit) && capacity <= s.count/one.count) {
		return sliceHeader{}
	}
	return sliceHeader{s.at, length, capacity}
}

func (d *decoder) backing(unit *Plan) {
	if !d.isNil() {
		unit = d.route()
	}
	spare := d.number()
	padding := len(d.bytes())
	if d.err != nil || !d.require(padding == spare/spareUnitsPerByte && unit.kind != kindArray && unit.Size > 0) {
		return
	}
	if unit.Flat {
		data, n := d.flatSequence(unit, spare)
		d.lists.backings = append(d.lists.backings, span{unit, data, n + spare})
		return
	}
	data, n, now := d.openSequence(unit, spare)
	d.lists.backings = append(d.lists.backings, span{unit, data, n + spare})
	d.elements(unit, data, n, now)
}

// A view may be the first of a backing of another type, as a pointer to a field is. A route then
// names that type: it starts at the state's unit (nil) or at a type that an interface holds, and each
// step leads to one of the last type's parts.
type route struct {
	start *registration
	steps []int
}

// part returns the key for 0, the element for 1, and then the fields. It returns nil if there is none.
func (p *Plan) part(i int) *Plan {
	switch {
	case i == 0:
		return p.key
	case i == 1:
		return p.elem
	case i-2 < len(p.fields):
		return p.fields[i-2].plan
	}
	return nil
}

// routeTo returns the route to a type that the explorer has met.
func (b *backings) routeTo(p *Plan) route {
	if b.routes == nil {
		b.routes = map[*Plan]route{}
		b.addRoutes(b.root.unit, route{})
		for i := range b.dynamic {
			b.addRoutes(b.dynamic[i].plan, route{start: &b.dynamic[i]})
		}
	}
	return b.routes[p]
}

func (b *backings) addRoutes(p *Plan, to route) {
	if _, known := b.routes[p]; known || p == nil {
		return
	}
	b.routes[p] = to
	for i := range 2 + len(p.fields) {
		if p.part(i) != nil {
			b.addRoutes(p.part(i), route{to.start, append(slices.Clip(to.steps), i)})
		}
	}
}

func (e *encoder) route(to *Plan) {
	r := e.backings.routeTo(to)
	e.arrayOf(1 + len(r.steps))
	if r.start == nil {
		e.null()
	} else {
		e.typeOf(*r.start)
	}
	for _, step := range r.steps {
		e.number(step)
	}
}

func (d *decoder) route() *Plan {
	steps := d.arrayLen() - 1
	p := d.state.unit
	if d.require(steps >= 0) && !d.isNil() {
		p = d.concreteType(d.unsigned())
	}
	for i := 0; i < steps && d.err == nil; i++ {
		p = p.part(d.number())
		d.require(p != nil)
	}
	return p
}

// pointerView reads a pointer that is a view.
func (d *decoder) pointerView(elem *Plan) unsafe.Pointer {
	h := d.view(elem)
	if !d.require(h.len == 1) {
		return nil
	}
	return h.data
}
