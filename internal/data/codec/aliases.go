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
		d.extras.pointers = append(d.extras.pointers, pointerSlot{slot, id})
	}
}

func (d *decoder) aliases() {
	n := d.arrayLen()
	for i := 0; i < n && d.err == nil; i++ {
		steps := d.arrayLen() - 3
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
	for i := 0; n > 0 && i < len(d.extras.pointers); i++ {
		*d.extras.pointers[i].at = d.objects[d.extras.pointers[i].id].at
	}
}
