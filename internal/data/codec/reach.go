package codec

import "unsafe"

// A reach is the memory that one slice or pointer of a state gives access to, up to its capacity.
type reach struct {
	span
	used int // the bytes within its length

	// who is the same each time that one reference is met, which happens again if a pointer leads to
	// the field that has it. All pointers to one value count as one reference.
	who uintptr
}

func (r reach) usedEnd() uintptr { return r.start() + uintptr(r.used) }

// An explorer lists the reaches of a state, in time linear in its size however they overlap.
type explorer struct {
	reaches []reach
	dynamic []registration // the types that interfaces hold

	pending []object
	marks   ledger  // of 64 consecutive values of one type, which have a bit each
	copied  uintptr // how many slices were met in maps and interfaces
}

func (x *explorer) reset() {
	x.marks.reset()
	x.reaches, x.dynamic, x.copied = reuse(x.reaches), reuse(x.dynamic), 0
	x.pending = reuse(x.pending)
}

// mark sets bits in a block of values that were met in one role, and returns those that were not set before.
func (x *explorer) mark(unit *Plan, block uintptr, r role, bits uint64) (fresh uint64) {
	const roles = uintptr(roleBox + 1)
	who := identityOf(unit, nil)
	who.at = block*roles + uintptr(r)
	marks, _ := x.marks.slot(who)
	fresh = bits &^ *marks
	*marks |= bits
	return fresh
}

// isNew reports whether o is met for the first time.
func (x *explorer) isNew(o object) bool {
	n := uintptr(o.at) / uintptr(max(spanOf(o.plan, o.at, 1).unit.Size, 1))
	return x.mark(o.plan, n/64, o.role, 1<<(n%64)) != 0
}

// explore lists what the values of s lead to, within the lengths of slices.
func (x *explorer) explore(s span) {
	for i := range s.count {
		x.value(s.unit, s.from(i).at, false)
	}
	for len(x.pending) > 0 {
		o := x.pending[len(x.pending)-1]
		x.pending[len(x.pending)-1] = object{}
		x.pending = x.pending[:len(x.pending)-1]
		switch o.role {
		case roleMap:
			o.plan.entries.each(o.plan.entry, o.at, x)
		case roleBox:
			x.value(o.plan, o.at, true)
		default:
			x.newValues(span{o.plan, o.at, o.count})
		}
	}
}

// newValues looks at the values of s that no other slice or pointer has led to.
func (x *explorer) newValues(s span) {
	first := s.start() / uintptr(s.unit.Size)
	for i := 0; i < s.count; {
		block, bit := (first+uintptr(i))/64, int((first+uintptr(i))%64)
		n := min(64-bit, s.count-i)
		fresh := x.mark(s.unit, block, roleSlice, (1<<n-1)<<bit) >> bit
		for j := 0; fresh != 0; j, fresh = j+1, fresh>>1 {
			if fresh&1 != 0 {
				x.value(s.unit, s.from(i+j).at, false)
			}
		}
		i += n
	}
}

func (x *explorer) visit(entry *Plan, at unsafe.Pointer, n int) bool {
	for i := range n {
		x.value(entry, unsafe.Add(at, i*entry.Size), true)
	}
	return true
}

// value notes the references in the value at v. The address of a copy does not tell which it is.
func (x *explorer) value(p *Plan, v unsafe.Pointer, isCopy bool) {
	if !p.leads {
		return
	}
	switch p.kind {
	case kindStruct:
		for _, f := range p.fields {
			x.value(f.plan, unsafe.Add(v, f.offset), isCopy)
		}
	case kindArray:
		for i := range p.count {
			x.value(p.elem, unsafe.Add(v, i*p.elem.Size), isCopy)
		}
	case kindSlice:
		who := uintptr(v)
		if isCopy {
			x.copied++
			who = 2*x.copied + 1 // odd, unlike any slice's address
		}
		x.add(p.elem, *(*sliceHeader)(v), who)
	case kindPointer:
		o := object{plan: p.elem, at: *(*unsafe.Pointer)(v)}
		if o.at != nil && x.isNew(o) {
			x.add(o.plan, sliceHeader{o.at, 1, 1}, 0)
		}
	case kindMap:
		o := object{plan: p, at: *(*unsafe.Pointer)(v), role: roleMap}
		if o.at != nil && (p.key.leads || p.elem.leads) && x.isNew(o) {
			x.pending = append(x.pending, o)
		}
	case kindInterface:
		x.held(p, v)
	}
}

func (x *explorer) add(elem *Plan, h sliceHeader, who uintptr) {
	if h.cap == 0 || elem.Size == 0 {
		return
	}
	x.reaches = append(x.reaches, reach{spanOf(elem, h.data, h.cap), h.len * elem.Size, who})
	if s := spanOf(elem, h.data, h.len); elem.leads && h.len > 0 {
		x.pending = append(x.pending, object{plan: s.unit, at: s.at, count: s.count, role: roleSlice})
	}
}

// held notes what an interface holds. It leaves a type that cannot travel for the encoder to refuse.
func (x *explorer) held(slot *Plan, v unsafe.Pointer) {
	r := tenantAt(slot, v)
	if r == nil || r.plan.err != nil || !r.plan.leads {
		return
	}
	if x.isNew(object{plan: r.plan, role: roleBox}) {
		x.dynamic = append(x.dynamic, r.registration)
	}
	if r.plan.inWord {
		x.value(r.plan, contents(r.plan, v), true)
	} else {
		x.pending = append(x.pending, object{plan: r.plan, at: contents(r.plan, v), role: roleBox})
	}
}
