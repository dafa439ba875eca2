package codec

import (
	"cmp"
	"slices"
	"unsafe"
)

// DecodeInto is [Decode] that puts the elements of each slice in the memory of the one that *v had
// in its place, if that has the capacity. It does not look behind pointers, maps or interfaces, and
// reuses nothing if two of those slices overlap. The result does not point into src.
func DecodeInto[T any](p *Plan, src []byte, v *T) error {
	if !p.leads {
		return Decode(p, src, v, false)
	}
	var fresh T
	if err := Decode(p, src, &fresh, p.direct); err != nil {
		return err
	}
	to, old := unsafe.Pointer(&fresh), unsafe.Pointer(v)
	few := [8]extent{extentOf(old, p.Size)}
	if overlap(appendReused(few[:1], p, to, old)) {
		old = nil
	}
	rehouse(p, to, old, p.direct)
	*v = fresh
	return nil
}

// extent is the addresses of some memory.
type extent struct{ start, end uintptr }

func extentOf(v unsafe.Pointer, bytes int) extent {
	return extent{uintptr(v), uintptr(v) + uintptr(bytes)}
}

func overlap(all []extent) bool {
	slices.SortFunc(all, func(a, b extent) int { return cmp.Compare(a.start, b.start) })
	for i := 1; i < len(all); i++ {
		if all[i].start < all[i-1].end {
			return true
		}
	}
	return false
}

// canHouse reports whether the memory of old, which may be nil, can take the elements of h.
func canHouse(old, h *sliceHeader) bool {
	return old != nil && old.data != nil && h.data != nil && h.len <= old.cap
}

// oldElement returns nil beyond the length of old: what lies there may be in use elsewhere.
func oldElement(old *sliceHeader, elem *Plan, i int) unsafe.Pointer {
	if old == nil || i >= old.len {
		return nil
	}
	return unsafe.Add(old.data, i*elem.Size)
}

// appendReused lists the memory of the value at old that rehouse may read or write.
func appendReused(all []extent, p *Plan, v, old unsafe.Pointer) []extent {
	switch {
	case !p.leads || old == nil:
	case p.kind == kindStruct:
		for _, f := range p.fields {
			all = appendReused(all, f.plan, unsafe.Add(v, f.offset), unsafe.Add(old, f.offset))
		}
	case p.kind == kindArray:
		for i := range p.count {
			all = appendReused(all, p.elem, unsafe.Add(v, i*p.elem.Size), unsafe.Add(old, i*p.elem.Size))
		}
	case p.kind == kindSlice:
		h, was := (*sliceHeader)(v), (*sliceHeader)(old)
		if bytes := min(h.len, was.cap) * p.elem.Size; bytes > 0 {
			all = append(all, extentOf(was.data, bytes))
		}
		for i := 0; p.elem.leads && i < h.len; i++ {
			all = appendReused(all, p.elem, unsafe.Add(h.data, i*p.elem.Size), oldElement(was, p.elem, i))
		}
	}
	return all
}

// rehouse moves the slices of the value at v to the memory of those at old, which may be nil. If
// the flat ones are borrowed, those that do not fit there are copied.
func rehouse(p *Plan, v, old unsafe.Pointer, borrowed bool) {
	within := func(offset int) unsafe.Pointer {
		if old == nil {
			return nil
		}
		return unsafe.Add(old, offset)
	}
	switch {
	case !p.leads:
	case p.kind == kindStruct:
		for _, f := range p.fields {
			rehouse(f.plan, unsafe.Add(v, f.offset), within(f.offset), borrowed)
		}
	case p.kind == kindArray:
		for i := range p.count {
			rehouse(p.elem, unsafe.Add(v, i*p.elem.Size), within(i*p.elem.Size), borrowed)
		}
	case p.kind == kindSlice:
		rehouseSlice(p.elem, (*sliceHeader)(v), (*sliceHeader)(old), borrowed)
	}
}

func rehouseSlice(elem *Plan, h, old *sliceHeader, borrowed bool) {
	for i := 0; elem.leads && i < h.len; i++ {
		rehouse(elem, unsafe.Add(h.data, i*elem.Size), oldElement(old, elem, i), borrowed)
	}
	switch bytes := h.len * elem.Size; {
	case !canHouse(old, h):
		if borrowed && elem.Flat && bytes > 0 {
			h.data = cloneFlat(bytesAt(h.data, bytes))
		}
		return
	case elem.Flat:
		copy(bytesAt(old.data, bytes), bytesAt(h.data, bytes))
	default:
		for i := range h.len {
			valueAt(elem, unsafe.Add(old.data, i*elem.Size)).Set(valueAt(elem, unsafe.Add(h.data, i*elem.Size)))
		}
	}
	h.data, h.cap = old.data, old.cap
}
