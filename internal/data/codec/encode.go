package codec

import (
	"encoding/binary"
	"fmt"
	"runtime"
	"slices"
	"strings"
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

// An encoder runs programs to write one value in the graph form. It lives on the stack.
type encoder struct {
	output
	dialect  dialect
	cyclic   bool    // whether the value may be
	portable *Writer // nil on the wire

	depth      int
	trail      trail
	objects    int
	references *references    // nil if the value cannot refer to an object twice
	backings   *backings      // nil if it has no views
	rare       *encoderExtras // nil until it is needed
}

// lent is e, for a call through a func or an interface, which would otherwise move it to the heap.
func (e *encoder) lent() *encoder { return (*encoder)(unwatched(unsafe.Pointer(e))) }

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

// reuse empties a scratch slice, and lets a large one go.
func reuse[T any](s []T) []T {
	if cap(s) > maxScratch {
		return nil
	}
	clear(s)
	return s[:0]
}

const maxScratch = 1 << 10

// root writes a whole value. state is nil unless that is a state.
func (e *encoder) root(p *Plan, v unsafe.Pointer, state *backings) error {
	if p.err != nil {
		return p.err
	}
	if state != nil && state.needed {
		e.backings = state
	}
	if p.repeats {
		e.references = idleReferences.Get().(*references)
	}
	if p.repeats && e.cyclic { // an argument is a copy, which nothing points at
		e.references.seen.slot(identityOf(p, v))
	}
	e.objects = 1
	e.value(p, v)
	if e.rare != nil {
		e.catchUp()
	}
	runtime.KeepAlive(v) // for the ledger
	if p.repeats {
		if e.err == nil && e.references.hasCycle(e.objects) {
			e.err = errCyclic
		}
		e.references.release()
	}
	if e.err != nil {
		return e.failure(p)
	}
	return nil
}

// catchUp writes what has been put off.
func (e *encoder) catchUp() {
	for x := e.rare; len(x.later) > 0 && e.err == nil; {
		next := x.later[0]
		x.later, e.trail = x.later[1:], next.trail
		if e.contents(next.object); e.err != nil {
			e.failedIn("…")
		}
	}
}

func (e *encoder) failure(p *Plan) error {
	path := e.more().path
	if slices.Reverse(path); len(path) > 12 {
		path = slices.Replace(path, 6, len(path)-6, "…")
	}
	return fmt.Errorf("copying %v%s: %w", p.Type, strings.Join(path, ""), e.err)
}

func (e *encoder) failedIn(path ...string) { e.more().path = append(e.more().path, path...) }

func (e *encoder) value(p *Plan, v unsafe.Pointer) { e.run(p, v, 1) }

func (e *encoder) elements(p *Plan, v unsafe.Pointer, n int) {
	if done := e.run(p, v, n); done < n {
		e.failedAt(done)
	}
}

func (e *encoder) failedAt(index int) { e.failedIn(fmt.Sprintf("[%d]", index)) }

// run writes the n values at v by p's program, and returns how many it has finished.
func (e *encoder) run(p *Plan, v unsafe.Pointer, n int) (done int) {
	code := p.programs[e.dialect&1]
	for ; done < n; done++ {
		if e.file != nil && len(e.b) >= spillBytes {
			e.spill()
		}
		value := unsafe.Add(v, done*p.Size)
		for i := range code {
			ins := &code[i]
			part := unsafe.Add(value, ins.offset)
			switch ins.op {
			case opOpen:
				e.code(msgpcode.FixedArrayLow | byte(ins.n))
				continue
			case opWord:
				e.b = binary.NativeEndian.AppendUint64(e.b, binary.NativeEndian.Uint64((*[8]byte)(part)[:]))
				continue
			case opBytes:
				e.b = append(e.b, bytesAt(part, ins.n)...)
				continue
			case opString:
				s := *(*string)(part)
				if len(s) < shortStrings {
					e.code(msgpcode.FixedStrLow | byte(len(s)))
					e.b = append(e.b, s...)
					continue
				}
				e.text(s)
			case opFlatSlice:
				h := (*sliceHeader)(part)
				if bytes := h.len * ins.n; bytes > 0 && bytes <= maxBin8 && e.backings == nil {
					e.objects++
					e.b = append(e.b, msgpcode.Bin8, byte(bytes))
					e.b = append(e.b, bytesAt(h.data, bytes)...)
					continue
				}
				e.slice(ins.plan.elem, h)
			case opSlice:
				e.slice(ins.plan.elem, (*sliceHeader)(part))
			case opPointer:
				target := *(*unsafe.Pointer)(part)
				if target == nil {
					e.null()
					continue
				}
				e.pointer(ins.plan.elem, target)
			case opMap:
				e.mapping(ins.plan, *(*unsafe.Pointer)(part))
			case opInterface:
				e.dynamic(ins.plan, part)
			default:
				e.rarePart(ins, part)
			}
			if e.err != nil {
				e.failedIn(ins.path...)
				return done
			}
		}
	}
	return done
}

func (e *encoder) rarePart(ins *instruction, v unsafe.Pointer) {
	switch p := ins.plan; ins.op {
	case opOpenWide:
		e.arrayOf(ins.n)
	case opScalar:
		e.scalar(p, v)
	case opBlock:
		e.block(p.elem, v, p.count)
	case opArray:
		e.elements(p.elem, v, p.count)
	case opForm:
		p.form.write(e.lent(), p, v)
	case opMended:
		if p.matrix != nil && !e.cyclic { // only a state keeps a view joined
			v = p.matrix.packed(p, v)
		}
		e.value(p.unmended, v)
	}
}

// isNew numbers a pointer's target or a map. If that has been seen before, it writes the number.
func (e *encoder) isNew(p *Plan, at unsafe.Pointer) bool {
	number, isNew := e.references.seen.slot(identityOf(p, at))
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
	if e.backings != nil && e.view(elem, sliceHeader{at, 1, 1}) || e.references != nil && !e.isNew(elem, at) {
		return
	}
	owner, slices := e.trail.pass(e.objects - 1)
	if e.depth < maxDepth {
		e.code(msgpcode.FixedArrayLow | 1)
		e.depth++
		e.target(elem, at)
		e.depth--
	} else {
		e.arrayOf(0)
		e.postpone(object{plan: elem, at: at, count: 1})
	}
	e.trail.owner, e.trail.slices = owner, slices
}

// target writes what a pointer or an interface leads to.
func (e *encoder) target(p *Plan, at unsafe.Pointer) {
	if p.Flat && e.isFar(p.Size) {
		e.putOff(bytesAt(at, p.Size))
		return
	}
	e.value(p, at)
}

func (e *encoder) mapping(p *Plan, m unsafe.Pointer) {
	if m == nil {
		e.null()
		return
	}
	if e.references != nil && !e.isNew(p, m) {
		return
	}
	owner, slices := e.trail.pass(e.objects - 1)
	if e.depth < maxDepth {
		e.mapOf(mapLen(m))
		e.depth++
		p.entries.each(p.entry, m, e.lent())
		e.depth--
	} else {
		e.arrayOf(1)
		e.number(mapLen(m))
		e.postpone(object{plan: p, at: m, role: roleMap})
	}
	e.trail.owner, e.trail.slices = owner, slices
}

func (e *encoder) visit(entry *Plan, at unsafe.Pointer, n int) bool {
	if e.run(entry, at, n); e.err != nil {
		e.failedIn("[]")
	}
	return e.err == nil
}

func (e *encoder) slice(elem *Plan, h *sliceHeader) {
	switch {
	case h.data == nil:
		e.null()
	case e.backings != nil && e.view(elem, *h):
	case elem.direct && !elem.Flat && h.len > 0 && h.len < shortCounts && e.depth < maxDepth: // a short cut
		e.objects++
		e.code(msgpcode.FixedArrayLow | byte(h.len))
		e.depth++
		if done := e.run(elem, h.data, h.len); e.err != nil {
			e.failedAt(done)
		}
		e.depth--
	default:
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
	outer := e.trail
	switch {
	case !e.trail.enter(identityOf(elem, at), n):
		e.check(fmt.Errorf("a slice contains itself: %w", errCyclic))
	case now:
		e.arrayOf(n)
		e.depth++
		e.elements(elem, at, n)
		e.depth--
	default:
		e.number(n)
		e.postpone(object{plan: elem, at: at, count: n, role: roleSlice})
	}
	e.trail = outer
}

// postpone leaves o's contents until the root's value has ended.
func (e *encoder) postpone(o object) {
	x := e.more()
	x.later = append(x.later, postponed{o, e.trail})
}

func (e *encoder) contents(o object) {
	switch o.role {
	case roleSlice:
		e.elements(o.plan, o.at, o.count)
	case roleMap:
		o.plan.entries.each(o.plan.entry, o.at, e.lent())
	default:
		e.target(o.plan, o.at)
	}
}
