package codec

import (
	"encoding/binary"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"unsafe"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// The graph form is the MessagePack described in docs/checkpoint-format.md. The wire keeps only its
// headers: a flat value is its bare bytes, a type is its hash, and large blocks come last (far.go).
//
// The root, each pointer's target, each map and each slice with elements is an object, numbered in
// order of appearance. A pointer or map that was seen before is written as that number. Contents
// that lie more than maxDepth references down are put off until the value ends, so the stack stays
// shallow however long a list is.
const maxDepth = 100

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

type postponed struct {
	object
	trail trail
}

// An encoder runs programs to write the graph form.
type encoder struct {
	output
	dialect  dialect
	portable *Writer // nil on the wire
	cyclic   bool    // whether the value may be
	repeats  bool    // whether it may refer to an object twice

	depth      int
	trail      trail
	objects    int
	seen       ledger // the objects' numbers
	references references
	backings   backings

	rare *encoderExtras // nil until it is needed
}

// encoderExtras is what most values do without.
type encoderExtras struct {
	far      [][]byte
	later    []postponed
	carried  map[error]error
	standIns []error // kept alive for the ledger
	zones    map[*zone]int
	path     []string // to the failure, innermost first
}

func (e *encoder) more() *encoderExtras {
	if e.rare == nil {
		e.rare = new(encoderExtras)
	}
	return e.rare
}

var wireEncoders = sync.Pool{New: func() any { return new(encoder) }}

// split is the end of e's use.
func (e *encoder) split(p *Plan, dst []byte, v unsafe.Pointer) (Pieces, error) {
	e.b = dst
	pieces := Pieces{Head: dst, start: len(dst)}
	err := e.root(p, v)
	if err == nil {
		pieces.Head = e.b
	}
	if err == nil && e.rare != nil {
		pieces.far = e.rare.far
	}
	e.release()
	return pieces, err
}

func (e *encoder) release() {
	e.b = nil
	e.reset()
	wireEncoders.Put(e)
}

func splitGraph(p *Plan, dst []byte, v unsafe.Pointer) (Pieces, error) {
	return wireEncoders.Get().(*encoder).split(p, dst, v)
}

// reuse empties a scratch slice, and lets a large one go.
func reuse[T any](s []T) []T {
	if cap(s) > maxScratch {
		return nil
	}
	clear(s)
	return s[:0]
}

const maxScratch = 1 << 10

func (e *encoder) reset() {
	if e.cyclic {
		e.backings.reset()
	}
	if e.repeats {
		e.seen.reset()
		e.references.reset()
	}
	e.cyclic, e.trail = false, trail{}
	e.rare, e.err = nil, nil
}

// root writes a whole value. The caller resets e.
func (e *encoder) root(p *Plan, v unsafe.Pointer) error {
	if p.err != nil {
		return p.err
	}
	e.objects, e.repeats = 1, p.repeats
	if e.repeats && e.cyclic { // an argument is a copy, which nothing points at
		e.seen.slot(identityOf(p, v))
	}
	e.value(p, v)
	for e.rare != nil && len(e.rare.later) > 0 && e.err == nil {
		next := e.rare.later[0]
		e.rare.later, e.trail = e.rare.later[1:], next.trail
		if e.contents(next.object); e.err != nil {
			e.failedIn("…")
		}
	}
	runtime.KeepAlive(v) // for the ledger
	if e.err == nil && e.repeats && e.references.hasCycle(e.objects) {
		e.err = errCyclic
	}
	if e.err == nil {
		return nil
	}
	path := e.more().path
	if slices.Reverse(path); len(path) > 12 {
		path = slices.Replace(path, 6, len(path)-6, "…")
	}
	return fmt.Errorf("copying %v%s: %w", p.Type, strings.Join(path, ""), e.err)
}

func (e *encoder) failedIn(path ...string) { e.more().path = append(e.more().path, path...) }

// value runs p's program for the value at v.
func (e *encoder) value(p *Plan, v unsafe.Pointer) {
	if len(e.b) >= spillBytes && e.file != nil {
		e.spill()
	}
	code := p.programs[e.dialect&1]
	for i := range code {
		ins := &code[i]
		part := unsafe.Add(v, ins.offset)
		switch ins.op {
		case opOpen:
			e.arrayOf(ins.n)
		case opBytes:
			e.b = append(e.b, bytesAt(part, ins.n)...)
		case opWord:
			e.b = binary.NativeEndian.AppendUint64(e.b, binary.NativeEndian.Uint64((*[8]byte)(part)[:]))
		case opScalar:
			e.scalar(ins.plan, part)
		case opBlock:
			e.block(ins.plan.elem, part, ins.plan.count)
		case opString:
			e.text(*(*string)(part))
		case opFlatSlice:
			e.flatSlice(ins.plan.elem, (*sliceHeader)(part))
		case opSlice:
			e.slice(ins.plan.elem, (*sliceHeader)(part))
		case opArray:
			e.elements(ins.plan.elem, part, ins.plan.count)
		case opPointer:
			e.pointer(ins.plan.elem, *(*unsafe.Pointer)(part))
		case opMap:
			e.mapping(ins.plan, *(*unsafe.Pointer)(part))
		case opInterface:
			e.dynamic(ins.plan, part)
		case opForm:
			ins.plan.form.write(e, ins.plan, part)
		case opMend:
			if p.matrix != nil && !e.cyclic { // only a state keeps a view joined
				v = p.matrix.packed(p, v)
			}
		case opMended:
			e.value(ins.plan, part)
		}
		if e.err != nil {
			e.failedIn(ins.path...)
			return
		}
	}
}

func (e *encoder) elements(p *Plan, v unsafe.Pointer, n int) {
	for i := range n {
		if e.value(p, unsafe.Add(v, i*p.Size)); e.err != nil {
			e.failedIn(fmt.Sprintf("[%d]", i))
			return
		}
	}
}

// isNew numbers a pointer's target or a map. If that has been seen before, it writes the number.
func (e *encoder) isNew(p *Plan, at unsafe.Pointer) bool {
	number, isNew := e.seen.slot(identityOf(p, at))
	if isNew {
		*number = uint64(e.objects)
		e.objects++
	}
	id := int(*number)
	if !e.cyclic {
		e.references.edges = append(e.references.edges, edge{from: e.trail.owner, to: id})
	}
	if isNew {
		return true
	}
	e.references.shared = !e.cyclic
	if !e.cyclic && id == e.trail.owner { // a tree with parent pointers would take long to get to the end
		e.check(errCyclic)
	}
	e.number(id)
	return false
}

func (e *encoder) pointer(elem *Plan, at unsafe.Pointer) {
	if at == nil {
		e.null()
		return
	}
	if e.backings.needed && e.view(elem, sliceHeader{at, 1, 1}) || e.repeats && !e.isNew(elem, at) {
		return
	}
	now := e.depth < maxDepth
	if now {
		e.arrayOf(1)
	} else {
		e.arrayOf(0)
	}
	e.own(object{plan: elem, at: at, count: 1}, now)
}

func (e *encoder) mapping(p *Plan, m unsafe.Pointer) {
	if m == nil {
		e.null()
		return
	}
	if e.repeats && !e.isNew(p, m) {
		return
	}
	now := e.depth < maxDepth
	if now {
		e.mapOf(mapLen(m))
	} else {
		e.arrayOf(1)
		e.number(mapLen(m))
	}
	e.own(object{plan: p, at: m, role: roleMap}, now)
}

// own is descend for the object that was numbered last, which owns what it leads to.
func (e *encoder) own(o object, now bool) {
	outer := e.trail
	e.trail = trail{owner: e.objects - 1}
	e.descend(o, now)
	e.trail = outer
}

// flatSlice is slice, with a short cut for a few flat values.
func (e *encoder) flatSlice(elem *Plan, h *sliceHeader) {
	bytes := h.len * elem.Size
	if bytes == 0 || bytes > maxBin8 || e.backings.needed || e.portable != nil {
		e.slice(elem, h)
		return
	}
	e.objects++
	e.b = append(e.b, msgpcode.Bin8, byte(bytes))
	e.b = append(e.b, bytesAt(h.data, bytes)...)
}

func (e *encoder) slice(elem *Plan, h *sliceHeader) {
	if h.data == nil {
		e.null()
		return
	}
	isView := e.backings.needed && e.view(elem, *h)
	if !isView {
		e.sequence(elem, h.data, h.len)
	}
}

// sequence writes n values as a slice of their own.
func (e *encoder) sequence(elem *Plan, at unsafe.Pointer, n int) {
	if n > 0 {
		e.objects++
	}
	if elem.Flat && e.isFar(n*elem.Size) {
		e.number(n)
		e.putOff(bytesAt(at, n*elem.Size))
		return
	}
	if elem.Flat {
		e.block(elem, at, n)
		return
	}
	now := e.depth < maxDepth && n <= maxChunkBytes
	if now {
		e.arrayOf(n)
	} else {
		e.number(n)
	}
	outer := e.trail
	if e.trail.enter(identityOf(elem, at), n) {
		e.descend(object{plan: elem, at: at, count: n, role: roleSlice}, now)
	} else {
		e.check(fmt.Errorf("a slice contains itself: %w", errCyclic))
	}
	e.trail = outer
}

// descend writes o's contents, now or when the root's value has ended.
func (e *encoder) descend(o object, now bool) {
	if !now {
		e.more().later = append(e.more().later, postponed{o, e.trail})
		return
	}
	e.depth++
	e.contents(o)
	e.depth--
}

func (e *encoder) contents(o object) {
	switch {
	case o.role == roleSlice:
		e.elements(o.plan, o.at, o.count)
	case o.role == roleMap:
		o.plan.entries.each(o.plan, o.at, e)
	case o.plan.Flat && e.isFar(o.plan.Size):
		e.putOff(bytesAt(o.at, o.plan.Size))
	default:
		e.value(o.plan, o.at)
	}
}

func (e *encoder) entry(p *Plan, key, elem unsafe.Pointer) bool {
	if e.value(p.key, key); e.err == nil {
		e.value(p.elem, elem)
	}
	if e.err != nil {
		e.failedIn("[]")
	}
	return e.err == nil
}
