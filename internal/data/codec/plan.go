// Package codec copies arguments and chare state to and from bytes, with no help from the user.
//
// A [Plan] is compiled once per type and picks the cheapest of three wire forms:
//
//   - flat: a value without pointers travels as its own bytes;
//   - direct: strings, slices, arrays and structs of those are laid end to end (direct.go);
//   - graph: pointers, maps, interfaces and marshalers need headers, which the plan's program
//     writes and reads (program.go).
//
// Wire forms are for processes of one binary. Checkpoints use the portable form of [Writer] and
// [Reader], which is the graph form with its types described.
package codec

import (
	"fmt"
	"reflect"
	"slices"
	"sync"
	"unsafe"

	keys "github.com/charmgo-hpc/charmgo/internal/data/registry"
)

// A Plan says how the values of one type are copied. It is safe for concurrent use, and changes
// only in [RegisterCodec].
type Plan struct {
	Flat bool // the wire form is the value's own Size bytes
	Size int
	Type reflect.Type
	Hash uint64 // of the type's name and layout; the same in every process of a binary

	kind   kind
	align  int
	count  int     // of an array's elements
	elem   *Plan   // of an array, slice, pointer or map
	key    *Plan   // of a map
	fields []field // those that are copied
	err    error

	form   *form                             // of kindMarshaler
	matrix *matrix                           // of a struct that is one
	mend   func(*Plan, unsafe.Pointer) error // is called for a decoded value, once all of it is in place

	direct    bool   // has the direct form, as flat types do
	steps     []step // how to copy it in that form
	short     *Short // the same, for some shapes
	minDirect int    // the fewest bytes that a value takes in it
	minGraph  int    // the same for the graph form
	refers    bool   // may hold a pointer, a map or an interface value
	leads     bool   // has such a value, or a slice, within its own bytes
	inWord    bool   // an interface holds the value itself, not its address

	programs  [len(dialects)]program // how to copy it in the graph form, by dialect
	unmended  *Plan                  // has only the programs for the parts of a type that has a mend
	typeWord  unsafe.Pointer         // Type, as the runtime knows it
	exposed   bool                   // see isExposed; such a value is never on a stack
	repeats   bool                   // may refer to one map or target twice
	fewParts  bool                   // has too few strings and slices for a slab
	entry     *Plan                  // of a map: a key and an element
	entries   entries                // of a map
	looseKeys bool                   // of a map whose keys hold an interface, and so may not be hashable
	tenants   tenants                // of an interface

	saved *savedLayout // only in plans bound to a checkpoint's types
}

type field struct {
	name   string
	offset int
	plan   *Plan
}

type kind uint8

const (
	kindUnsupported kind = iota
	kindScalar
	kindString
	kindArray
	kindStruct
	kindSlice
	kindPointer
	kindMap
	kindInterface
	kindMarshaler
)

// Err reports why values of the type cannot travel, with the path to the field at fault.
func (p *Plan) Err() error { return p.err }

// Name is the type's name with full package paths. It does not change when a program is rebuilt.
func (p *Plan) Name() string { return typeName(p.Type) }

var (
	plans     sync.Map // reflect.Type to *Plan
	hashes    sync.Map // uint64 to *Plan
	compiling sync.Mutex
)

// For returns the plan of T. Callers on a hot path keep the result.
func For[T any]() *Plan {
	if p := recent.Get(keys.TypeKey[T]()); p != nil {
		return *p
	}
	p := Of(reflect.TypeFor[T]())
	recent.Put(keys.TypeKey[T](), p)
	return p
}

var recent keys.TypeCache[*Plan]

// Of returns the plan of t.
func Of(t reflect.Type) *Plan {
	if p, ok := plans.Load(t); ok {
		return p.(*Plan)
	}
	compiling.Lock()
	defer compiling.Unlock()
	c := compiler{}
	root := c.plan(t)
	c.finishAll()
	for _, p := range c {
		hashes.LoadOrStore(p.Hash, p)
		plans.Store(p.Type, p)
	}
	return root
}

// ByHash returns a plan that this process has compiled, or nil.
func ByHash(h uint64) *Plan {
	p, _ := hashes.Load(h)
	plan, _ := p.(*Plan)
	return plan
}

// A compiler holds the plans that are not yet published.
type compiler map[reflect.Type]*Plan

// plan links t's plan to those of its parts, which may lead back to it.
func (c compiler) plan(t reflect.Type) *Plan {
	if p, ok := plans.Load(t); ok {
		return p.(*Plan)
	}
	if p := c[t]; p != nil {
		return p
	}
	p := &Plan{Type: t, Size: int(t.Size()), align: t.Align()}
	c[t] = p
	if p.form = formOf(t); p.form != nil {
		p.kind = kindMarshaler
		return p
	}
	p.link(c.plan)
	if p.matrix = matrixOf(t); p.matrix != nil {
		p.mend = p.matrix.mend
	}
	return p
}

// link makes p the plan of a type that is copied part by part.
func (p *Plan) link(planOf func(reflect.Type) *Plan) {
	t := p.Type
	switch k := t.Kind(); {
	case k >= reflect.Bool && k <= reflect.Complex128:
		p.kind = kindScalar
	case k == reflect.String:
		p.kind = kindString
	case k == reflect.Interface:
		p.kind = kindInterface
	case k == reflect.Array && t.Len() == 0:
		p.kind = kindStruct // markers such as [0]func() hold nothing
	case k == reflect.Array:
		p.kind, p.count, p.elem = kindArray, t.Len(), planOf(t.Elem())
	case k == reflect.Slice:
		p.kind, p.elem = kindSlice, planOf(t.Elem())
	case k == reflect.Pointer:
		p.kind, p.elem = kindPointer, planOf(t.Elem())
	case k == reflect.Map:
		p.kind, p.key, p.elem = kindMap, planOf(t.Key()), planOf(t.Elem())
	case k == reflect.Struct:
		p.kind = kindStruct
		for f := range t.Fields() {
			if f.Name != "_" && !skipped(f) {
				p.fields = append(p.fields, field{f.Name, int(f.Offset), planOf(f.Type)})
			}
		}
	}
}

func skipped(f reflect.StructField) bool { return f.Tag.Get("chare") == "-" }

func (c compiler) finishAll() {
	done := map[*Plan]bool{}
	for _, p := range c {
		c.finish(p, done)
	}
	c.compileAll()
}

func (c compiler) compileAll() {
	for _, p := range c {
		p.compile()
	}
}

// finish derives p's properties, after those of the values it contains in place.
func (c compiler) finish(p *Plan, done map[*Plan]bool) {
	if c[p.Type] == nil || done[p] {
		return
	}
	done[p] = true
	p.minGraph = 1
	switch p.kind {
	case kindArray:
		c.finish(p.elem, done)
		p.minGraph += p.count * p.elem.minGraph
		p.leads = p.elem.leads
	case kindStruct:
		for _, f := range p.fields {
			c.finish(f.plan, done)
			p.minGraph += f.plan.minGraph
			p.leads = p.leads || f.plan.leads
		}
	case kindSlice, kindPointer, kindMap, kindInterface:
		p.leads = true
	}
	if p.Flat = p.isFlat(); p.Flat {
		p.minGraph = p.Size
	}
	s := survey{seen: map[*Plan]int{}, open: map[*Plan]bool{}, direct: true}
	s.visit(p, "")
	p.Hash, p.direct, p.refers = hashOf(s.layout), s.direct, s.refers
	if s.fault.plan != nil {
		p.err = cannotTravel(p, s.fault, s.foreign)
	}
	if p.direct {
		p.steps, p.minDirect = compileSteps(p)
	} else {
		p.Hash += graphVersion
	}
	if p.kind != kindInterface && p.Size == int(unsafe.Sizeof(uintptr(0))) {
		p.inWord = storedInWord(p.Type)
	}
}

// isFlat reports whether copying a value's bytes obeys every rule.
func (p *Plan) isFlat() bool {
	partsAreFlat := !slices.ContainsFunc(p.fields, func(f field) bool { return !f.plan.isFlat() }) && (p.kind != kindArray || p.elem.isFlat())
	return p.kind != kindMarshaler && partsAreFlat && isPlainBytes(p.Type)
}

// isPlainBytes reports whether t has neither pointers nor skipped bytes.
func isPlainBytes(t reflect.Type) bool {
	switch k := t.Kind(); k {
	case reflect.Array:
		return t.Len() == 0 || isPlainBytes(t.Elem())
	case reflect.Struct:
		for f := range t.Fields() {
			if f.Type.Size() > 0 && skipped(f) || !skipped(f) && !isPlainBytes(f.Type) {
				return false
			}
		}
		return true
	default:
		return k >= reflect.Bool && k <= reflect.Complex128
	}
}

// A survey visits every type that a plan can reach.
type survey struct {
	seen           map[*Plan]int
	open           map[*Plan]bool
	layout         []byte
	direct, refers bool
	fault          place // the first part that cannot be copied
	foreign        place // the outermost type of another module around it
}

func (s *survey) visit(p *Plan, path string) {
	if n, ok := s.seen[p]; ok {
		s.direct = s.direct && !s.open[p] // a recursive type has no bound on its depth
		s.layout = fmt.Appendf(s.layout, "#%d;", n)
		return
	}
	s.seen[p], s.open[p] = len(s.seen), true
	defer delete(s.open, p)
	s.layout = fmt.Appendf(s.layout, "%s %d %v %d{", p.Name(), p.kind, p.Type.Kind(), p.Size)
	sound := s.fault.plan == nil
	if p.mend != nil { // a map's entries must wait for it
		s.direct, s.refers = false, true
	}
	switch p.kind {
	case kindUnsupported:
		if s.direct = false; sound {
			s.fault = place{p, path}
		}
	case kindMarshaler:
		if s.direct = false; p.form.name != binaryForm.name {
			s.layout = append(s.layout, p.form.name...)
		}
	case kindPointer, kindMap, kindInterface:
		s.direct, s.refers = false, true
	}
	if p.key != nil {
		s.visit(p.key, path+"[key]")
	}
	if p.kind == kindPointer {
		s.visit(p.elem, path)
	} else if p.elem != nil {
		s.visit(p.elem, path+"[]")
	}
	for _, f := range p.fields {
		s.layout = fmt.Appendf(s.layout, "%s@%d ", f.name, f.offset)
		s.visit(f.plan, path+"."+f.name)
	}
	s.layout = append(s.layout, '}')
	if sound && s.fault.plan != nil && s.fault.plan != p && isForeign(p.Type) {
		s.foreign = place{p, path}
	}
}
