package codec

// In an argument, a pointer to a slice's element arrives as a pointer to a copy of it. In a tree,
// each such copy would bring another of its subtree. So a slice of a recursive type with pointers is
// written once, and when it is met again, as a map from nil to its number.

// treeSlice writes such a slice, which has elements.
func (e *encoder) treeSlice(o object) {
	id, again := e.treeSlices[o]
	if !again {
		id = e.objects // sequence gives it this number
	}
	e.link(id, again)
	if again {
		e.check(e.mp.EncodeMapLen(1))
		e.check(e.mp.EncodeNil())
		e.number(id)
		return
	}
	if e.treeSlices == nil {
		e.treeSlices = map[object]int{}
	}
	e.treeSlices[o] = id
	outer := e.trail
	e.trail = trail{owner: id}
	e.sequence(o.plan, o.at, o.count)
	e.trail = outer
}

func (d *decoder) repeatedSlice(elem *Plan) sliceHeader {
	id, ok := d.earlier(elem, roleSlice)
	if !ok {
		return sliceHeader{}
	}
	o := d.objects[id]
	return sliceHeader{o.at, o.count, o.count}
}
