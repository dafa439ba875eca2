package codec

import (
	"encoding/binary"
	"math/bits"
	"reflect"
	"sync"
	"time"
	"unsafe"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// A decoder runs programs to read the graph form. After its first error nothing more is built. On the
// wire it lives on the stack.
type decoder struct {
	input
	dialect  dialect
	numbered bool   // whether objects are listed
	portable *Types // nil on the wire

	// On the wire:
	borrow   bool
	farStart int              // of the large blocks that have been taken
	oldTypes map[uint64]*Plan // the registered ones, if the wire is of format 1

	// budget is the input that no allocation has yet claimed. Whatever is allocated before it has been
	// read claims the least input it can take, so memory stays proportional to the input however lengths lie.
	budget int64

	slab  slab
	depth int
	state span          // the root, unless that is an argument, which has no views
	lists *decoderLists // nil until it is needed
}

// lent is d, for a call through a func or an interface, which would otherwise move it to the heap.
func (d *decoder) lent() *decoder { return (*decoder)(unwatched(unsafe.Pointer(d))) }

// decoderLists is what many values do without.
type decoderLists struct {
	objects  []object
	backings []span        // but for the root
	pointers []pointerSlot // for aliases
	later    []object
	entries  []mapEntries
	mendings []mending
	zones    []*time.Location
	scratch  []byte
}

var idleLists = sync.Pool{New: func() any { return new(decoderLists) }}

func (d *decoder) more() *decoderLists {
	if d.lists == nil {
		d.lists = idleLists.Get().(*decoderLists)
	}
	return d.lists
}

func (x *decoderLists) release() {
	x.objects, x.backings, x.pointers = reuse(x.objects), reuse(x.backings), reuse(x.pointers)
	x.entries, x.mendings, x.zones = reuse(x.entries), reuse(x.mendings), reuse(x.zones)
	x.later = nil
	idleLists.Put(x)
}

// mapEntries wait for the end of the value, because what they hold may change.
type mapEntries struct {
	object
	entries unsafe.Pointer
}

// A rootKind says whether the parts of a value may point at the value itself.
type rootKind bool

const (
	argumentRoot rootKind = false // they cannot, so its address is not kept
	stateRoot    rootKind = true
)

func decodeGraph(p *Plan, src []byte, v unsafe.Pointer, kind rootKind, borrow bool) error {
	var d decoder
	d.in, d.farStart, d.budget = src, len(src), int64(len(src))
	d.borrow, d.slab.fewParts = borrow, p.fewParts
	if d.root(p, v, kind); d.err == nil && !d.atEnd() {
		d.err = errTrailing
	}
	return decodeError(p, d.err)
}

// isSaved reports whether the input is from a checkpoint, which may have aliases.
func (d *decoder) isSaved() bool { return d.portable != nil || d.oldTypes != nil }

// spend reserves input for n things of at least size bytes, if that much is left.
func (d *decoder) spend(n, size int) bool {
	over, bytes := bits.Mul64(uint64(n), uint64(size))
	if over != 0 || bytes > uint64(d.budget) {
		return false
	}
	d.budget -= int64(bytes)
	return true
}

// claim is spend, and fails if that does.
func (d *decoder) claim(n, size int) bool {
	if !d.spend(n, size) {
		d.fail(errShort)
	}
	return d.err == nil
}

func (d *decoder) root(p *Plan, v unsafe.Pointer, kind rootKind) {
	d.numbered = p.repeats || p.refers && d.isSaved()
	root := object{role: roleBox} // which no number can stand for
	if kind == stateRoot {
		d.state, root = spanOf(p, v, 1), object{plan: p, at: v, count: 1}
	}
	if d.numbered {
		d.more().objects = append(d.more().objects, root)
	}
	if d.spend(1, p.minGraph) {
		d.value(p, v)
	} else {
		d.fail(errShort)
	}
	if d.lists != nil || d.portable != nil {
		d.finish()
	}
}

// finish does what has waited for the end of the root's value.
func (d *decoder) finish() {
	x := d.more()
	for len(x.later) > 0 && d.err == nil {
		next := x.later[0]
		x.later = x.later[1:]
		d.contents(next)
	}
	if d.err == nil && (d.portable != nil || d.oldTypes != nil && d.numbered) {
		d.aliases()
	}
	d.mendAll()
	for _, m := range x.entries {
		d.insert(m)
	}
	d.lists = nil
	x.release()
}

// list gives an object the next number.
func (d *decoder) list(p *Plan, at unsafe.Pointer, count int, r role) {
	if d.numbered {
		d.lists.objects = append(d.lists.objects, object{p, at, count, r})
	}
}

func (d *decoder) value(p *Plan, v unsafe.Pointer) { d.run(p, v, 1) }

// run fills the n zero values at v by p's program.
func (d *decoder) run(p *Plan, v unsafe.Pointer, n int) {
	code := p.programs[d.dialect&1]
	for done := 0; done < n && d.err == nil; done++ {
		value := unsafe.Add(v, done*p.Size)
		for i := range code {
			ins := &code[i]
			part := unsafe.Add(value, ins.offset)
			switch ins.op {
			case opOpen:
				if d.accept(msgpcode.FixedArrayLow | byte(ins.n)) {
					continue
				}
				d.arrayOf(ins.n)
			case opWord:
				if len(d.in)-d.at >= 8 {
					binary.NativeEndian.PutUint64((*[8]byte)(part)[:], binary.NativeEndian.Uint64(d.in[d.at:]))
					d.at += 8
					continue
				}
				fallthrough
			case opBytes:
				d.read(bytesAt(part, ins.n))
			case opString:
				if size := d.shortString(); size > 0 && size <= d.slab.free {
					text := d.slab.cut(size)
					*(*string)(part) = stringAt(text, size)
					d.at += 1 + size
					copy(bytesAt(text, size), d.in[d.at-size:d.at])
					continue
				}
				*(*string)(part) = d.text()
			case opFlatSlice:
				size := d.shortBin()
				count := int(uint32(size) / uint32(ins.n))
				if size == 0 || size != count*ins.n {
					d.slice(ins.plan.elem, (*sliceHeader)(part))
					break
				}
				h := (*sliceHeader)(part)
				h.len, h.cap = count, count
				d.at += 2 + size
				h.data = d.slab.clone(d.in[d.at-size:d.at], len(d.in)-d.at)
				d.list(ins.plan.elem, h.data, h.len, roleSlice)
				continue
			case opSlice:
				d.slice(ins.plan.elem, (*sliceHeader)(part))
			case opPointer:
				if d.accept(msgpcode.Nil) {
					continue
				}
				d.pointer(ins.plan.elem, (*unsafe.Pointer)(part))
			case opMap:
				d.mapping(ins.plan, (*unsafe.Pointer)(part))
			case opInterface:
				d.dynamic(ins.plan, part)
			default:
				d.rarePart(ins, part)
			}
			if d.err != nil {
				return
			}
		}
	}
}

func (d *decoder) rarePart(ins *instruction, v unsafe.Pointer) {
	switch p := ins.plan; ins.op {
	case opOpenWide:
		d.arrayOf(ins.n)
	case opScalar:
		d.scalar(p, v)
	case opBlock:
		if b := d.openBlock(p.elem); d.require(b.count == p.count) {
			b.readInto(p.elem, v)
		}
	case opArray:
		d.run(p.elem, v, p.count)
	case opForm:
		p.form.read(d.lent(), p, v)
	case opMended:
		d.more().mendings = append(d.more().mendings, mending{p, v})
		d.value(p.unmended, v)
	}
}

func (d *decoder) slice(elem *Plan, h *sliceHeader) {
	switch c := d.peek(); {
	case isShortArray(c) && c != msgpcode.FixedArrayLow && !elem.Flat && d.depth < maxDepth && d.spend(int(c%shortCounts), elem.minGraph): // a short cut
		d.at++
		n := int(c % shortCounts)
		h.data, h.len, h.cap = newElements(elem, n), n, n
		d.list(elem, h.data, n, roleSlice)
		d.depth++
		d.run(elem, h.data, n)
		d.depth--
	case c == msgpcode.Nil:
		d.accept(c)
	case isShortMap(c):
		*h = d.view(elem)
	case elem.Flat:
		data, n := d.flatSequence(elem, 0)
		h.data, h.len, h.cap = data, n, n
	default:
		data, n, now := d.openSequence(elem, 0)
		h.data, h.len, h.cap = data, n, n
		d.elements(elem, data, n, now)
	}
}

// flatSequence reads flat values, and leaves room for spare more.
func (d *decoder) flatSequence(elem *Plan, spare int) (data unsafe.Pointer, n int) {
	if d.portable == nil && isNumber(d.peek()) {
		data, n = d.farSequence(elem, spare)
	} else if b := d.openBlock(elem); d.claim(b.count, max(elem.rawSize(), min(elem.Size, 1))) {
		data, n = newElements(elem, b.count+spare), b.count
		b.readInto(elem, data)
	}
	if n > 0 {
		d.list(elem, data, n, roleSlice)
	}
	return data, n
}

// openSequence makes a slice of values that are not flat, with room for spare more. After an error
// that is empty. Its contents follow now, or have been put off.
func (d *decoder) openSequence(elem *Plan, spare int) (data unsafe.Pointer, n int, now bool) {
	if now = isArray(d.peek()); now {
		n = d.arrayLen()
	} else {
		n = d.number()
	}
	if !d.claim(n, elem.minGraph) {
		return nil, 0, true
	}
	if data = newElements(elem, n+spare); n > 0 {
		d.list(elem, data, n, roleSlice)
	}
	return data, n, now
}

func (d *decoder) elements(elem *Plan, data unsafe.Pointer, n int, now bool) {
	if !now {
		d.postpone(object{elem, data, n, roleSlice})
	} else if d.enter() {
		d.run(elem, data, n)
		d.depth--
	}
}

// earlier reads the number of an object that was seen before, and returns its address or nil.
func (d *decoder) earlier(p *Plan, r role) (id int, at unsafe.Pointer) {
	id, objects := d.number(), d.more().objects
	if !d.require(id < len(objects) && objects[id].role == r && objects[id].plan.typeWord == p.typeWord) {
		return 0, nil
	}
	return id, objects[id].at
}

func (d *decoder) pointer(elem *Plan, slot *unsafe.Pointer) {
	c := d.peek()
	switch {
	case c&^1 == msgpcode.FixedArrayLow:
		d.at++
	case c == msgpcode.Nil:
		d.accept(c)
		return
	case isShortMap(c):
		*slot = d.pointerView(elem)
		return
	default:
		if id, at := d.earlier(elem, roleTarget); at != nil {
			*slot = at
			d.notePointer(slot, id)
		}
		return
	}
	if !d.spend(1, elem.minGraph) {
		d.fail(errShort)
		return
	}
	at := newElements(elem, 1)
	*slot = at
	if d.numbered {
		d.notePointer(slot, len(d.lists.objects))
		d.list(elem, at, 1, roleTarget)
	}
	if c == msgpcode.FixedArrayLow {
		d.postpone(object{elem, at, 1, roleTarget})
	} else if d.enter() {
		d.target(elem, at)
		d.depth--
	}
}

// target reads what a pointer or an interface leads to.
func (d *decoder) target(p *Plan, at unsafe.Pointer) {
	if p.Flat && p.Size >= farBytes && !d.isSaved() {
		copy(bytesAt(at, p.Size), d.farBlock(p.Size))
		return
	}
	d.value(p, at)
}

func (d *decoder) mapping(p *Plan, slot *unsafe.Pointer) {
	var n int
	now := true
	switch c := d.peek(); {
	case isShortMap(c):
		n = int(c - msgpcode.FixedMapLow)
		d.at++
	case c == msgpcode.Nil:
		d.accept(c)
		return
	case isNumber(c):
		_, *slot = d.earlier(p, roleMap)
		return
	case isArray(c):
		d.arrayOf(1)
		n, now = d.number(), false
	default:
		n = d.mapLen()
	}
	least := p.key.minGraph + p.elem.minGraph
	if !d.require(least > 0 || n <= 1) || !d.claim(n, least) {
		return
	}
	m := p.entries.newMap(n)
	*slot = m
	d.list(p, m, n, roleMap)
	if !now {
		d.postpone(object{p, m, n, roleMap})
	} else if d.enter() {
		d.entries(p, m, n)
		d.depth--
	}
}

// entries reads those of the map m. They wait if they may change after they have been read: by a
// mend, by an alias, or because a key holds an interface, whose contents may have been put off.
func (d *decoder) entries(p *Plan, m unsafe.Pointer, n int) {
	wait := p.looseKeys || p.entry.exposed || d.isSaved() && (p.key.refers || p.elem.refers)
	if !wait {
		p.entries.read(p.entry, m, n, d.lent())
		return
	}
	entries := newElements(p.entry, n)
	d.run(p.entry, entries, n)
	d.more().entries = append(d.more().entries, mapEntries{object{p, m, n, roleMap}, entries})
}

func (d *decoder) insert(m mapEntries) {
	p := m.plan
	for i := 0; i < m.count && d.err == nil; i++ {
		entry := unsafe.Add(m.entries, i*p.entry.Size)
		if d.require(!p.looseKeys || hashable(valueAt(p.key, entry))) {
			p.entries.put(m.at, entry)
		}
	}
}

// enter goes one reference down, if the format allows that.
func (d *decoder) enter() bool {
	if d.depth == maxDepth {
		d.fail(errMalformed)
		return false
	}
	d.depth++
	return true
}

// postpone leaves o's contents until the root's value has ended.
func (d *decoder) postpone(o object) {
	x := d.more()
	x.later = append(x.later, o)
}

func (d *decoder) contents(o object) {
	switch o.role {
	case roleSlice:
		d.run(o.plan, o.at, o.count)
	case roleMap:
		d.entries(o.plan, o.at, o.count)
	default:
		d.target(o.plan, o.at)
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
