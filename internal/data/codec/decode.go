package codec

import (
	"math/bits"
	"reflect"
	"sync"
	"time"
	"unsafe"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// A decoder runs programs to read the graph form. After its first error nothing more is built.
type decoder struct {
	input
	dialect  dialect
	portable *Types // nil on the wire
	numbered bool   // whether objects are listed

	// On the wire:
	farStart int // of the large blocks that have been taken
	borrow   bool
	oldTypes map[uint64]*Plan // the registered ones, if the wire is of format 1

	// budget is the input that no allocation has yet claimed. Whatever is allocated first claims
	// the least input it can take, so memory stays proportional to the input however lengths lie.
	budget int64

	slab     slab
	onePart  bool // whether a slab would be wasted
	depth    int
	objects  []object
	backings []span // empty for an argument, which has no views

	hasExtras bool
	extras    decoderExtras
}

// decoderExtras is what most values do without.
type decoderExtras struct {
	pointers []pointerSlot // for aliases
	later    []object
	entries  []mapEntries
	mendings []mending
	zones    []*time.Location
	scratch  []byte
}

func (d *decoder) more() *decoderExtras {
	d.hasExtras = true
	return &d.extras
}

// mapEntries wait for the end of the value, because what they hold may change.
type mapEntries struct {
	object
	keys, elems unsafe.Pointer
}

var wireDecoders = sync.Pool{New: func() any { return new(decoder) }}

// A rootKind says whether the parts of a value may point at the value itself.
type rootKind bool

const (
	argumentRoot rootKind = false // they cannot, so its address is not kept
	stateRoot    rootKind = true
)

func decodeGraph(p *Plan, src []byte, v unsafe.Pointer, kind rootKind, borrow bool) error {
	d := wireDecoders.Get().(*decoder)
	d.in, d.at, d.farStart = src, 0, len(src)
	d.budget, d.borrow, d.onePart = int64(len(src)), borrow, p.onePart
	err := d.root(p, v, kind)
	if err == nil && !d.atEnd() {
		err = errTrailing
	}
	d.in, d.slab = nil, slab{}
	wireDecoders.Put(d)
	return err
}

// isSaved reports whether the input is from a checkpoint, which may have aliases.
func (d *decoder) isSaved() bool { return d.portable != nil || d.oldTypes != nil }

// claim reserves input for n things of at least size bytes.
func (d *decoder) claim(n, size int) bool {
	over, bytes := bits.Mul64(uint64(n), uint64(size))
	if over != 0 || bytes > uint64(d.budget) {
		d.fail(errShort)
		return false
	}
	d.budget -= int64(bytes)
	return d.err == nil
}

func (d *decoder) root(p *Plan, v unsafe.Pointer, kind rootKind) error {
	d.numbered = p.repeats || p.refers && d.isSaved()
	if kind == stateRoot {
		d.backings = append(d.backings, spanOf(p, v, 1))
		d.list(object{plan: p, at: v, count: 1})
	} else {
		d.list(object{role: roleBox}) // which no number can stand for
	}
	if d.claim(1, p.minGraph) {
		d.value(p, v)
	}
	if d.hasExtras || d.isSaved() {
		d.finish()
	}
	if d.numbered {
		d.objects = reuse(d.objects)
	}
	if kind == stateRoot {
		d.backings = reuse(d.backings)
	}
	err := d.err
	d.err = nil
	return err
}

// finish does what has waited for the end of the root's value.
func (d *decoder) finish() {
	x := &d.extras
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
	*x = decoderExtras{reuse(x.pointers), nil, reuse(x.entries), reuse(x.mendings), reuse(x.zones), x.scratch}
	d.hasExtras = false
}

// list gives o the next number.
func (d *decoder) list(o object) {
	if d.numbered {
		d.objects = append(d.objects, o)
	}
}

// value runs p's program for the zero value at v.
func (d *decoder) value(p *Plan, v unsafe.Pointer) {
	code := p.programs[d.dialect&1]
	for i := 0; i < len(code) && d.err == nil; i++ {
		ins := &code[i]
		part := unsafe.Add(v, ins.offset)
		switch ins.op {
		case opOpen:
			if ins.n >= shortCounts || !d.accept(msgpcode.FixedArrayLow|byte(ins.n)) {
				d.arrayOf(ins.n)
			}
		case opBytes:
			d.read(bytesAt(part, ins.n))
		case opWord:
			if len(d.in)-d.at < 8 {
				d.fail(errShort)
				return
			}
			*(*[8]byte)(part) = [8]byte(d.in[d.at:])
			d.at += 8
		case opScalar:
			d.scalar(ins.plan, part)
		case opBlock:
			if b := d.openBlock(ins.plan.elem); d.require(b.count == ins.plan.count) {
				b.readInto(ins.plan.elem, part)
			}
		case opString:
			*(*string)(part) = d.text()
		case opFlatSlice:
			d.flatSlice(ins.plan.elem, (*sliceHeader)(part))
		case opSlice:
			d.slice(ins.plan.elem, (*sliceHeader)(part))
		case opArray:
			d.elements(ins.plan.elem, part, ins.plan.count)
		case opPointer:
			d.pointer(ins.plan.elem, (*unsafe.Pointer)(part))
		case opMap:
			d.mapping(ins.plan, (*unsafe.Pointer)(part))
		case opInterface:
			d.dynamic(ins.plan, part)
		case opForm:
			ins.plan.form.read(d, ins.plan, part)
		case opMend:
			d.more().mendings = append(d.extras.mendings, mending{p, v})
		case opMended:
			d.value(ins.plan, part)
		}
	}
}

func (d *decoder) elements(p *Plan, v unsafe.Pointer, n int) {
	for i := 0; i < n && d.err == nil; i++ {
		d.value(p, unsafe.Add(v, i*p.Size))
	}
}

// rest is the most that the strings and slices to come can take of a slab.
func (d *decoder) rest() int {
	if d.onePart {
		return 0
	}
	return int(min(d.left(), slabBytes))
}

// flatSlice is slice, with a short cut for a few flat values.
func (d *decoder) flatSlice(elem *Plan, h *sliceHeader) {
	next := d.in[d.at:]
	if len(next) < 2 || next[0] != msgpcode.Bin8 || next[1] == 0 || int(next[1]) > len(next)-2 || !elem.keepsBytes() {
		d.slice(elem, h)
		return
	}
	raw := next[2:][:next[1]]
	n := int(uint32(len(raw)) / uint32(min(max(elem.Size, 1), maxBin8+1)))
	if !d.require(n*elem.Size == len(raw)) || !d.claim(1, len(raw)) {
		return
	}
	d.at += 2 + len(raw)
	h.data, h.len, h.cap = d.slab.clone(raw, d.rest()), n, n
	d.list(object{plan: elem, at: h.data, count: n, role: roleSlice})
}

func (d *decoder) slice(elem *Plan, h *sliceHeader) {
	switch c := d.peek(); {
	case c == msgpcode.Nil:
		d.accept(c)
	case isShortMap(c):
		*h = d.view(elem)
	case elem.Flat:
		data, n := d.flatSequence(elem, 0)
		h.data, h.len, h.cap = data, n, n
	default:
		o, now := d.openSequence(elem, 0)
		h.data, h.len, h.cap = o.at, o.count, o.count
		d.descend(o, now)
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
		d.list(object{plan: elem, at: data, count: n, role: roleSlice})
	}
	return data, n
}

// openSequence makes a slice of values that are not flat, with room for spare more. After an error
// that is empty. Its contents follow now, or have been put off.
func (d *decoder) openSequence(elem *Plan, spare int) (o object, now bool) {
	o = object{plan: elem, role: roleSlice}
	n := 0
	if now = isArray(d.peek()); now {
		n = d.arrayLen()
	} else {
		n = d.number()
	}
	if d.claim(n, elem.minGraph) {
		o.at, o.count = newElements(elem, n+spare), n
	}
	if o.count > 0 {
		d.list(o)
	}
	return o, now
}

// earlier reads the number of an object that was seen before.
func (d *decoder) earlier(p *Plan, r role) (id int, ok bool) {
	id = d.number()
	return id, d.require(id < len(d.objects) && d.objects[id].role == r && d.objects[id].plan.typeWord == p.typeWord)
}

func (d *decoder) pointer(elem *Plan, slot *unsafe.Pointer) {
	switch c := d.peek(); {
	case c == msgpcode.Nil:
		d.accept(c)
	case isShortMap(c):
		*slot = d.pointerView(elem)
	case isNumber(c):
		if id, ok := d.earlier(elem, roleTarget); ok {
			*slot = d.objects[id].at
			d.notePointer(slot, id)
		}
	default:
		now := d.accept(msgpcode.FixedArrayLow | 1)
		if !d.require(now || d.accept(msgpcode.FixedArrayLow)) || !d.claim(1, elem.minGraph) {
			return
		}
		o := object{plan: elem, at: newElements(elem, 1), count: 1}
		*slot = o.at
		d.notePointer(slot, len(d.objects))
		d.list(o)
		d.descend(o, now)
	}
}

func (d *decoder) mapping(p *Plan, slot *unsafe.Pointer) {
	o, now := object{plan: p, role: roleMap}, true
	switch c := d.peek(); {
	case c == msgpcode.Nil:
		d.accept(c)
		return
	case isNumber(c):
		if id, ok := d.earlier(p, roleMap); ok {
			*slot = d.objects[id].at
		}
		return
	case isArray(c):
		d.arrayOf(1)
		o.count, now = d.number(), false
	default:
		o.count = d.mapLen()
	}
	least := p.key.minGraph + p.elem.minGraph
	if !d.require(least > 0 || o.count <= 1) || !d.claim(o.count, least) {
		return
	}
	o.at = p.entries.newMap(o.count)
	*slot = o.at
	d.list(o)
	d.descend(o, now)
}

func (d *decoder) descend(o object, now bool) {
	if !now {
		d.more().later = append(d.extras.later, o)
	} else if d.require(d.depth < maxDepth) {
		d.depth++
		d.contents(o)
		d.depth--
	}
}

func (d *decoder) contents(o object) {
	switch p := o.plan; {
	case o.role == roleSlice:
		d.elements(p, o.at, o.count)
	case o.role == roleMap && d.entriesWait(p):
		d.readEntries(o)
	case o.role == roleMap:
		p.entries.read(p, o.at, o.count, d)
	case p.Flat && p.Size >= farBytes && !d.isSaved():
		copy(bytesAt(o.at, p.Size), d.farBlock(p.Size))
	default:
		d.value(p, o.at)
	}
}

// entriesWait reports whether an entry of the map may change after it has been read: by a mend, by
// an alias, or because its key holds an interface, whose contents may have been put off.
func (d *decoder) entriesWait(p *Plan) bool {
	return p.looseKeys || p.key.exposed || p.elem.exposed || d.isSaved() && (p.key.refers || p.elem.refers)
}

func (d *decoder) readEntries(o object) {
	key, elem := o.plan.key, o.plan.elem
	m := mapEntries{o, newElements(key, o.count), newElements(elem, o.count)}
	for i := 0; i < o.count && d.err == nil; i++ {
		d.value(key, unsafe.Add(m.keys, i*key.Size))
		d.value(elem, unsafe.Add(m.elems, i*elem.Size))
	}
	d.more().entries = append(d.extras.entries, m)
}

func (d *decoder) insert(m mapEntries) {
	p := m.plan
	for i := 0; i < m.count && d.err == nil; i++ {
		key := unsafe.Add(m.keys, i*p.key.Size)
		if d.require(!p.looseKeys || hashable(valueAt(p.key, key))) {
			p.entries.put(m.at, key, unsafe.Add(m.elems, i*p.elem.Size))
		}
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
