package codec

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync/atomic"
	"unsafe"
)

// A tenant is a type that the interfaces of one type have held.
type tenant struct {
	registration
	word    unsafe.Pointer // the first of such an interface value
	isError bool           // so a value may be a sentinel
}

// tenants saves reflection for all but the first value of each type. A registration is never
// undone, so none goes out of date.
type tenants struct{ known atomic.Pointer[[]tenant] }

func (ts *tenants) all() []tenant {
	if known := ts.known.Load(); known != nil {
		return *known
	}
	return nil
}

// add may lose a tenant that is added at the same time, which is then found again.
func (ts *tenants) add(r registration, word unsafe.Pointer) *tenant {
	known := append(slices.Clip(ts.all()), tenant{r, word, r.plan.Type.Implements(errorType)})
	ts.known.Store(&known)
	return &known[len(known)-1]
}

// tenantAt returns the type that the interface at v holds, or nil if that is none or is not registered.
func tenantAt(slot *Plan, v unsafe.Pointer) *tenant {
	word, known := (*interfaceWords)(v).typ, slot.tenants.all()
	if word == nil {
		return nil
	}
	for i := range known {
		if known[i].word == word {
			return &known[i]
		}
	}
	r, ok := registered.Load().byType[valueAt(slot, v).Elem().Type()]
	if !ok {
		return nil
	}
	return slot.tenants.add(r, word)
}

// tenantOf returns nil if the registered type p does not implement the interface.
func tenantOf(slot, p *Plan) *tenant {
	known := slot.tenants.all()
	for i := range known {
		if known[i].plan.typeWord == p.typeWord {
			return &known[i]
		}
	}
	if !p.Type.Implements(slot.Type) {
		return nil
	}
	sample := reflect.New(slot.Type)
	sample.Elem().Set(reflect.Zero(p.Type))
	return slot.tenants.add(registered.Load().byType[p.Type], (*interfaceWords)(sample.UnsafePointer()).typ)
}

// dynamic writes an interface value.
func (e *encoder) dynamic(slot *Plan, v unsafe.Pointer) {
	words := *(*interfaceWords)(v)
	if words.typ == nil {
		e.null()
		return
	}
	t := tenantAt(slot, v)
	if (t == nil || t.isError) && e.specialError(slot, v, t != nil) {
		return
	}
	if t == nil {
		e.check(notRegistered(slot.Type, valueAt(slot, v).Elem().Type()))
		return
	}
	p := t.plan
	if e.check(p.err); e.err != nil {
		return
	}
	now := p.inWord || e.depth < maxDepth // a pointer or a map minds the depth itself
	if now {
		e.arrayOf(2)
	} else {
		e.arrayOf(1)
	}
	e.typeOf(t.registration)
	switch {
	case p.inWord && p.exposed: // v may be on a stack
		e.value(p, unsafe.Pointer(new(words.data)))
	case p.inWord:
		e.value(p, contents(p, v))
	case now:
		e.depth++
		e.target(p, words.data)
		e.depth--
	default:
		e.postpone(object{plan: p, at: words.data, count: 1, role: roleBox})
	}
}

// specialError writes the interface at v if it holds a sentinel, or an error that needs a stand-in.
func (e *encoder) specialError(slot *Plan, v unsafe.Pointer, isRegistered bool) bool {
	err, isError := reflect.TypeAssert[error](valueAt(slot, v).Elem())
	if !isError {
		return false
	}
	reg := registered.Load()
	if key, ok := reg.sentinelKey(err); ok {
		e.stringOf(len(key))
		e.b = append(e.b, key...)
		return true
	}
	if isRegistered || !errorType.Implements(slot.Type) {
		return false
	}
	standIn := e.carry(reg, err)
	e.dynamic(For[error](), unsafe.Pointer(&standIn))
	return true
}

func (e *encoder) typeOf(r registration) {
	if e.portable != nil {
		r.id = uint64(e.portable.describe(r.plan))
	}
	e.unsigned(r.id)
}

func (d *decoder) dynamic(slot *Plan, v unsafe.Pointer) {
	if d.isNil() {
		return
	}
	if !isArray(d.peek()) {
		d.sentinel(slot, v)
		return
	}
	n := d.arrayLen()
	p, word := d.tenant(slot)
	if d.err != nil || !d.require(n == 2 || n == 1 && !p.inWord) || !d.claim(1, p.minGraph) {
		return
	}
	words := (*interfaceWords)(v)
	words.typ = word
	switch {
	case p.inWord && p.exposed && !d.isSaved(): // v may be on a stack
		onHeap := new(unsafe.Pointer)
		d.value(p, unsafe.Pointer(onHeap))
		words.data = *onHeap
	case p.inWord:
		d.value(p, unsafe.Pointer(&words.data))
	default: // the value is private to this interface, so it may be filled in
		words.data = newElements(p, 1)
		if n == 1 {
			d.postpone(object{plan: p, at: words.data, count: 1, role: roleBox})
		} else if d.enter() {
			d.target(p, words.data)
			d.depth--
		}
	}
}

func (d *decoder) sentinel(slot *Plan, v unsafe.Pointer) {
	key := d.text()
	if sentinel := registered.Load().sentinels[key]; sentinel == nil {
		d.fail(fmt.Errorf("the error %q is not registered: add chare.RegisterError to an init function", key))
	} else if d.require(reflect.TypeOf(sentinel).Implements(slot.Type)) {
		valueAt(slot, v).Set(reflect.ValueOf(sentinel))
	}
}

// tenant reads the type that an interface holds, and returns its plan and the interface's first word.
func (d *decoder) tenant(slot *Plan) (p *Plan, word unsafe.Pointer) {
	id := d.unsigned()
	if known := slot.tenants.all(); !d.isSaved() {
		for i := range known {
			if t := &known[i]; t.id == id && t.plan.err == nil {
				return t.plan, t.word
			}
		}
	}
	if p = d.concreteType(id); d.err != nil {
		return nil, nil
	}
	t := tenantOf(slot, p)
	if t == nil {
		d.fail(fmt.Errorf("%v does not implement %v", p.Type, slot.Type))
		return nil, nil
	}
	return p, t.word
}

func (d *decoder) concreteType(id uint64) *Plan {
	if d.err != nil {
		return nil
	}
	if d.portable != nil {
		p, err := d.portable.bindRegistered(id)
		d.check(err)
		return p
	}
	types := d.oldTypes
	if types == nil {
		types = registered.Load().byID
	}
	p := types[id]
	if p == nil {
		d.fail(errors.New("an interface holds a type that this process has not registered"))
		return nil
	}
	d.check(p.err)
	return p
}
