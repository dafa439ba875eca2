package codec

import (
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"sync"
	"unsafe"

	"github.com/vmihailenco/msgpack/v5"
)

// The graph form is the MessagePack described in docs/checkpoint-format.md. On the wire it takes
// short cuts: a flat value is its bare bytes, a type is its hash, and large blocks come last (far.go).
//
// The root, each pointer's target, each map and each slice with elements is an object, numbered in
// order of appearance. A pointer or map that was seen before is written as that number. Contents
// that lie more than maxDepth references down are put off until the value ends, so the stack stays
// shallow however long a list is.
const maxDepth = 100

type sink interface {
	io.Writer
	io.ByteWriter
}

// An object is count values of a plan at an address, or a map.
type object struct {
	plan  *Plan
	at    unsafe.Pointer
	count int
	role  role
}

type role uint8

const (
	roleTarget role = iota
	roleSlice
	roleMap
	roleBox // what an interface holds; not numbered
)

type identity struct {
	plan *Plan
	at   unsafe.Pointer
	role role
}

// A trail is what the encoder knows of the way to the current value.
type trail struct {
	owner  int    // the nearest object that is not a slice
	slices int    // entered since the owner
	mark   object // one of them; meeting it again proves a cycle (Brent's method)
}

type postponed struct {
	object
	trail trail
}

type encoder struct {
	out      sink
	mp       *msgpack.Encoder
	portable *Writer // nil on the wire
	cyclic   bool    // whether the value may be
	numbered bool    // whether objects are counted: only pointers and maps need them
	backings backings
	far      [][]byte

	depth   int
	trail   trail
	objects int
	seen    map[identity]int
	edges   [][2]int // between objects, in arguments
	shared  bool
	later   []postponed
	carried map[error]error
	zones   map[*zone]int

	err  error
	path []string // to the failure, innermost first
}

var errCyclic = errors.New("an argument cannot be cyclic, though chare state can: send what it holds in a slice, or give its type a marshaler or a codec")

type appender struct{ b []byte }

func (a *appender) Write(p []byte) (int, error) {
	a.b = append(a.b, p...)
	return len(p), nil
}

func (a *appender) WriteByte(c byte) error {
	a.b = append(a.b, c)
	return nil
}

type wireEncoder struct {
	encoder
	appender
}

var wireEncoders = sync.Pool{New: func() any {
	w := new(wireEncoder)
	w.out, w.mp = &w.appender, msgpack.NewEncoder(&w.appender)
	return w
}}

func (w *wireEncoder) split(p *Plan, dst []byte, v unsafe.Pointer) (Pieces, error) {
	w.b = dst
	err := w.root(p, v)
	if err != nil {
		return Pieces{Head: dst, start: len(dst)}, err
	}
	return Pieces{w.b, len(dst), w.far}, nil
}

func (w *wireEncoder) release() {
	w.b = nil
	w.reset()
	wireEncoders.Put(w)
}

func splitGraph(p *Plan, dst []byte, v unsafe.Pointer) (Pieces, error) {
	w := wireEncoders.Get().(*wireEncoder)
	defer w.release()
	return w.split(p, dst, v)
}

func appendGraph(p *Plan, dst []byte, v unsafe.Pointer) ([]byte, error) {
	pieces, err := splitGraph(p, dst, v)
	return pieces.joined(), err
}

// reuse empties a scratch slice, and lets a large one go.
func reuse[T any](s []T) []T {
	if cap(s) > maxScratch {
		return nil
	}
	clear(s)
	return s[:0]
}

const maxScratch = 256

func (e *encoder) reset() {
	if len(e.seen) > maxScratch {
		e.seen = nil
	}
	clear(e.seen)
	e.backings.reset()
	*e = encoder{out: e.out, mp: e.mp, portable: e.portable, backings: e.backings, seen: e.seen, edges: reuse(e.edges)}
}

func (e *encoder) check(err error) {
	if err != nil && e.err == nil {
		e.err = err
	}
}

// root writes a whole value. The caller resets e.
func (e *encoder) root(p *Plan, v unsafe.Pointer) error {
	if p.err != nil {
		return p.err
	}
	if e.numbered = p.refers; e.numbered {
		e.known(object{plan: p, at: v, count: 1})
	}
	e.value(p, v)
	for len(e.later) > 0 && e.err == nil {
		next := e.later[0]
		e.later, e.trail = e.later[1:], next.trail
		if e.contents(next.object); e.err != nil {
			e.path = append(e.path, "…")
		}
	}
	if e.err == nil && e.shared && !e.cyclic && hasCycle(e.objects, e.edges) {
		e.err = errCyclic
	}
	if e.err == nil && e.portable != nil {
		e.check(e.mp.EncodeArrayLen(0)) // no aliases
	}
	if e.err == nil {
		return nil
	}
	if slices.Reverse(e.path); len(e.path) > 12 {
		e.path = slices.Replace(e.path, 6, len(e.path)-6, "…")
	}
	return fmt.Errorf("copying %v%s: %w", p.Type, strings.Join(e.path, ""), e.err)
}

func (e *encoder) value(p *Plan, v unsafe.Pointer) {
	if p.Flat && e.portable == nil {
		e.write(bytesAt(v, p.Size))
		return
	}
	switch p.kind {
	case kindScalar:
		e.scalar(valueAt(p, v))
	case kindString:
		e.text(*(*string)(v))
	case kindStruct:
		if p.matrix != nil && !e.cyclic { // only a state keeps a view joined
			v = p.matrix.packed(p, v)
		}
		e.check(e.mp.EncodeArrayLen(len(p.fields)))
		for _, f := range p.fields {
			if e.value(f.plan, unsafe.Add(v, f.offset)); e.err != nil {
				e.path = append(e.path, "."+f.name)
				return
			}
		}
	case kindArray:
		if p.Flat {
			e.block(p.elem, v, p.count)
			return
		}
		e.check(e.mp.EncodeArrayLen(p.count))
		e.elements(p.elem, v, p.count)
	case kindSlice:
		e.slice(p, (*sliceHeader)(v))
	case kindPointer:
		e.pointer(p.elem, *(*unsafe.Pointer)(v))
	case kindMap:
		e.reference(object{plan: p, at: *(*unsafe.Pointer)(v), role: roleMap})
	case kindInterface:
		e.dynamic(p, v)
	case kindMarshaler:
		p.form.write(e, p, v)
	}
}

func (e *encoder) write(b []byte) {
	_, err := e.out.Write(b)
	e.check(err)
}

func (e *encoder) elements(p *Plan, v unsafe.Pointer, n int) {
	for i := range n {
		if e.value(p, unsafe.Add(v, i*p.Size)); e.err != nil {
			e.path = append(e.path, fmt.Sprintf("[%d]", i))
			return
		}
	}
}

// known numbers o, unless it has been seen before.
func (e *encoder) known(o object) (id int, ok bool) {
	who := identity{o.plan, o.at, o.role}
	if id, ok = e.seen[who]; ok {
		return id, true
	}
	if e.seen == nil {
		e.seen = map[identity]int{}
	}
	id = e.objects
	e.seen[who] = id
	e.objects++
	return id, false
}

func (e *encoder) pointer(elem *Plan, at unsafe.Pointer) {
	isView := at != nil && e.view(elem, sliceHeader{at, 1, 1})
	if !isView {
		e.reference(object{plan: elem, at: at, count: 1})
	}
}

// reference writes a pointer or a map.
func (e *encoder) reference(o object) {
	if o.at == nil {
		e.check(e.mp.EncodeNil())
		return
	}
	id, again := e.known(o)
	if !e.cyclic {
		e.edges = append(e.edges, [2]int{e.trail.owner, id})
		if again && id == e.trail.owner { // a tree with parent pointers would take long to get to the end
			e.check(errCyclic)
		}
	}
	if again {
		e.shared = true
		e.check(e.mp.EncodeUint(uint64(id)))
		return
	}
	now := e.depth < maxDepth
	if o.role == roleMap {
		o.count = mapAt(o).Len()
	}
	switch {
	case o.role == roleMap && now:
		e.check(e.mp.EncodeMapLen(o.count))
	case o.role == roleMap:
		e.check(e.mp.EncodeArrayLen(1))
		e.check(e.mp.EncodeUint(uint64(o.count)))
	case now:
		e.check(e.mp.EncodeArrayLen(1))
	default:
		e.check(e.mp.EncodeArrayLen(0))
	}
	e.descend(o, trail{owner: id}, now)
}

func mapAt(o object) reflect.Value {
	m := o.at
	return valueAt(o.plan, unsafe.Pointer(&m))
}

func (e *encoder) slice(p *Plan, h *sliceHeader) {
	if h.data == nil {
		e.check(e.mp.EncodeNil())
		return
	}
	isView := e.view(p.elem, *h)
	if !isView {
		e.sequence(p.elem, h.data, h.len)
	}
}

// sequence writes n values as a slice of their own.
func (e *encoder) sequence(elem *Plan, at unsafe.Pointer, n int) {
	o := object{plan: elem, at: at, count: n, role: roleSlice}
	if e.numbered && n > 0 {
		e.objects++
	}
	if elem.Flat && e.isFar(n*elem.Size) {
		e.number(n)
		e.far = append(e.far, bytesAt(at, n*elem.Size))
		return
	}
	if elem.Flat {
		e.block(elem, at, n)
		return
	}
	next := e.trail
	if o == next.mark {
		e.check(fmt.Errorf("a slice contains itself: %w", errCyclic))
		return
	}
	if next.slices++; next.slices&(next.slices-1) == 0 {
		next.mark = o
	}
	now := e.depth < maxDepth && n <= maxChunkBytes
	if now {
		e.check(e.mp.EncodeArrayLen(n))
	} else {
		e.number(n)
	}
	e.descend(o, next, now)
}

// descend writes o's contents, now or when the root's value has ended.
func (e *encoder) descend(o object, next trail, now bool) {
	if !now {
		e.later = append(e.later, postponed{o, next})
		return
	}
	outer := e.trail
	e.trail = next
	e.depth++
	e.contents(o)
	e.depth--
	e.trail = outer
}

func (e *encoder) contents(o object) {
	switch o.role {
	case roleSlice:
		e.elements(o.plan, o.at, o.count)
	case roleMap:
		key, elem := reflect.New(o.plan.key.Type), reflect.New(o.plan.elem.Type)
		for it := mapAt(o).MapRange(); it.Next(); {
			key.Elem().SetIterKey(it)
			elem.Elem().SetIterValue(it)
			e.value(o.plan.key, key.UnsafePointer())
			if e.value(o.plan.elem, elem.UnsafePointer()); e.err != nil {
				e.path = append(e.path, "[]")
				return
			}
		}
	default:
		if o.plan.Flat && e.isFar(o.plan.Size) {
			e.far = append(e.far, bytesAt(o.at, o.plan.Size))
		} else {
			e.value(o.plan, o.at)
		}
	}
}

// dynamic writes an interface value.
func (e *encoder) dynamic(slot *Plan, v unsafe.Pointer) {
	held := valueAt(slot, v).Elem()
	if !held.IsValid() {
		e.check(e.mp.EncodeNil())
		return
	}
	reg := registered.Load()
	r, ok := reg.byType[held.Type()]
	if err, isError := reflect.TypeAssert[error](held); isError {
		if key, ok := reg.sentinelKey(err); ok {
			e.check(e.mp.EncodeString(key))
			return
		}
		if !ok && errorType.Implements(slot.Type) {
			standIn := e.carry(reg, err)
			e.dynamic(For[error](), unsafe.Pointer(&standIn))
			return
		}
	}
	if !ok {
		e.check(notRegistered(slot.Type, held.Type()))
		return
	}
	if e.check(r.plan.err); e.err != nil {
		return
	}
	if r.plan.inWord { // a pointer or a map, which minds the depth itself
		e.check(e.mp.EncodeArrayLen(2))
		e.typeOf(r)
		e.value(r.plan, contents(r.plan, v))
		return
	}
	now := e.depth < maxDepth
	if now {
		e.check(e.mp.EncodeArrayLen(2))
	} else {
		e.check(e.mp.EncodeArrayLen(1))
	}
	e.typeOf(r)
	e.descend(object{plan: r.plan, at: contents(r.plan, v), role: roleBox}, e.trail, now)
}

func (e *encoder) typeOf(r registration) {
	if e.portable != nil {
		r.id = uint64(e.portable.describe(r.plan))
	}
	e.check(e.mp.EncodeUint(r.id))
}

// hasCycle removes objects that nothing refers to, until none or only cycles are left.
func hasCycle(objects int, edges [][2]int) bool {
	targets, referrers := make([][]int, objects), make([]int, objects)
	for _, edge := range edges {
		targets[edge[0]] = append(targets[edge[0]], edge[1])
		referrers[edge[1]]++
	}
	if referrers[0] > 0 {
		return true
	}
	left := len(edges)
	for free := []int{0}; len(free) > 0; free = free[1:] {
		for _, t := range targets[free[0]] {
			left--
			if referrers[t]--; referrers[t] == 0 {
				free = append(free, t)
			}
		}
	}
	return left > 0
}
