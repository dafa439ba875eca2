package codec

import "unsafe"

// Format 1 had no views. A pointer into another object was written with a target of its own, and a
// closing list of aliases said where that really lies: [number, host, element, step, …]. The list
// is empty in later formats.

// A pointerSlot is a decoded pointer to object id.
type pointerSlot struct {
	at *unsafe.Pointer
	id int
}

func (d *decoder) notePointer(slot *unsafe.Pointer, id int) {
	if d.portable != nil {
		d.lists.pointers = append(d.lists.pointers, pointerSlot{slot, id})
	}
}

func (d *decoder) aliases() {
	n, x := d.arrayLen(), d.lists
	for i := 0; i < n && d.err == nil; i++ {
		steps := d.arrayLen() - 3
		id, host, index := d.number(), d.number(), d.number()
		if !d.require(steps >= 0 && max(id, host) < len(x.objects) && x.objects[id].role == roleTarget &&
			x.objects[host].role != roleMap && index < x.objects[host].count) {
			return
		}
		p := x.objects[host].plan
		at := unsafe.Add(x.objects[host].at, index*p.Size)
		for range steps {
			if index = d.number(); p.kind == kindArray && index < p.count && d.err == nil {
				p, at = p.elem, unsafe.Add(at, index*p.elem.Size)
			} else if d.require(index < len(p.fields)) {
				p, at = p.fields[index].plan, unsafe.Add(at, p.fields[index].offset)
			} else {
				return
			}
		}
		if d.require(p.Type == x.objects[id].plan.Type) {
			x.objects[id].at = at
		}
	}
	for i := 0; n > 0 && i < len(x.pointers); i++ {
		*x.pointers[i].at = x.objects[x.pointers[i].id].at
	}
}
