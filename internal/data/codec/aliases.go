package codec

import (
	"cmp"
	"slices"
	"unsafe"
)

// A pointer may point into another object: at a slice's element, or at a field, as those of a
// container/list do. That is known only once every object has been met. So its target is first
// written as an object of its own, and a closing list of aliases says where it really lies.

// An alias places object id within object host. path is an element's index, then the indices of
// fields and array elements.
type alias struct {
	id, host int
	path     []int
}

// A pointerSlot is a decoded pointer to object id.
type pointerSlot struct {
	at *unsafe.Pointer
	id int
}

func (o object) start() uintptr { return uintptr(o.at) }
func (o object) end() uintptr   { return o.start() + uintptr(o.count*o.plan.Size) }

func (e *encoder) aliases() {
	var found []alias
	if e.state && len(e.objects) > 1 {
		found = findAliases(e.objects)
	}
	e.check(e.mp.EncodeArrayLen(len(found)))
	for _, a := range found {
		e.check(e.mp.EncodeArrayLen(2 + len(a.path)))
		for _, n := range append([]int{a.id, a.host}, a.path...) {
			e.check(e.mp.EncodeUint(uint64(n)))
		}
	}
}

func findAliases(objects []object) []alias {
	var order []int
	for id, o := range objects {
		if o.role != roleMap && o.end() > o.start() {
			order = append(order, id)
		}
	}
	// A container sorts before what it contains, even if they cover the same bytes.
	slices.SortFunc(order, func(i, j int) int {
		a, b := objects[i], objects[j]
		if a.at != b.at {
			return cmp.Compare(a.start(), b.start())
		}
		return cmp.Or(cmp.Compare(b.end(), a.end()), cmp.Compare(min(i, 1), min(j, 1)), cmp.Compare(b.role, a.role),
			cmp.Compare(nesting(b.plan), nesting(a.plan)), cmp.Compare(i, j))
	})
	found := sweep(objects, order)
	if len(found) == 0 {
		return nil
	}
	// An alias's own copy is thrown away with its slices, so those cannot be hosts.
	dropped := make([]bool, len(objects))
	for _, a := range found {
		dropped[a.id] = true
	}
	return sweep(objects, slices.DeleteFunc(order, func(id int) bool {
		return objects[id].role == roleSlice && dropped[objects[id].owner]
	}))
}

// nesting counts the types that start at a value's first byte.
func nesting(p *Plan) (n int) {
	if p.kind == kindArray {
		n = nesting(p.elem)
	}
	for _, f := range p.fields {
		if f.offset == 0 {
			n = max(n, nesting(f.plan))
		}
	}
	return n + 1
}

func sweep(objects []object, byAddress []int) (found []alias) {
	host := -1
	for _, id := range byAddress {
		o := objects[id]
		if host < 0 || o.end() > objects[host].end() {
			host = id
		} else if o.role == roleTarget && id != 0 {
			if path := pathTo(objects[host], o); path != nil {
				found = append(found, alias{id, host, path})
			}
		}
	}
	return found
}

// pathTo returns nil if o is not a copied part of host.
func pathTo(host, o object) []int {
	p, offset := host.plan, int(o.start()-host.start())
	path := []int{offset / p.Size}
	for offset %= p.Size; p != o.plan; {
		if p.kind == kindArray {
			p = p.elem
			path, offset = append(path, offset/p.Size), offset%p.Size
			continue
		}
		i := slices.IndexFunc(p.fields, func(f field) bool { return f.offset <= offset && offset < f.offset+f.plan.Size })
		if i < 0 {
			return nil
		}
		path, offset, p = append(path, i), offset-p.fields[i].offset, p.fields[i].plan
	}
	return path
}

func (d *decoder) aliases() {
	n := d.length(d.mp.DecodeArrayLen())
	for i := 0; i < n && d.err == nil; i++ {
		steps := d.length(d.mp.DecodeArrayLen()) - 3
		id, host, index := d.number(), d.number(), d.number()
		if !d.require(steps >= 0 && max(id, host) < len(d.objects) && d.objects[id].role == roleTarget &&
			d.objects[host].role != roleMap && index < d.objects[host].count) {
			return
		}
		p := d.objects[host].plan
		at := unsafe.Add(d.objects[host].at, index*p.Size)
		for range steps {
			if index = d.number(); p.kind == kindArray && index < p.count && d.err == nil {
				p, at = p.elem, unsafe.Add(at, index*p.elem.Size)
			} else if d.require(index < len(p.fields)) {
				p, at = p.fields[index].plan, unsafe.Add(at, p.fields[index].offset)
			} else {
				return
			}
		}
		if d.require(p.Type == d.objects[id].plan.Type) {
			d.objects[id].at = at
		}
	}
	for i := 0; n > 0 && i < len(d.pointers); i++ {
		*d.pointers[i].at = d.objects[d.pointers[i].id].at
	}
}
