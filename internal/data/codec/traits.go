package codec

import (
	"reflect"
	"slices"
)

// This file finds out from a type which work its values can be spared.

// isExposed reports whether the address of a part of p's value goes to a form or a mend, which may keep it.
func isExposed(p *Plan) bool {
	return p.kind == kindMarshaler || p.mend != nil || p.kind == kindArray && isExposed(p.elem) ||
		slices.ContainsFunc(p.fields, func(f field) bool { return isExposed(f.plan) })
}

// holdsInterface reports whether a value of t has an interface within its own bytes.
func holdsInterface(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Array:
		return holdsInterface(t.Elem())
	case reflect.Struct:
		for f := range t.Fields() {
			if holdsInterface(f.Type) {
				return true
			}
		}
	}
	return t.Kind() == reflect.Interface
}

// manyParts is the fewest strings and slices for which a slab pays.
const manyParts = 3

// countParts returns how many strings and slices a value has, or at least manyParts if that can vary.
func countParts(p *Plan) (n int) {
	switch {
	case p.Flat:
		return 0
	case p.kind == kindString, p.kind == kindSlice && p.elem.Flat:
		return 1
	case p.kind != kindStruct:
		return manyParts
	}
	for _, f := range p.fields {
		n += countParts(f.plan)
	}
	return n
}

// A census finds out whether one value can refer to a map or a pointer's target twice. If it
// cannot, nothing has to be remembered while the value is copied.
type census struct {
	references []*Plan // those that occur once
	inBulk     []*Plan // the types that have been looked at as elements
}

// repeats looks at a part p of root, of which there are many if it lies in an array, a slice or a map.
func (c *census) repeats(root, p *Plan, many bool) bool {
	if many && slices.Contains(c.inBulk, p) {
		return false
	}
	if many {
		c.inBulk = append(c.inBulk, p)
	}
	switch p.kind {
	case kindInterface:
		return true
	case kindArray, kindSlice:
		return c.repeats(root, p.elem, true)
	case kindPointer:
		return many || p.elem.Type == root.Type || c.metBefore(p) || c.repeats(root, p.elem, false)
	case kindMap:
		return many || c.metBefore(p) || c.repeats(root, p.key, true) || c.repeats(root, p.elem, true)
	}
	return slices.ContainsFunc(p.fields, func(f field) bool { return c.repeats(root, f.plan, many) })
}

// metBefore counts a pointer or a map. Pointers of two types may have one target.
func (c *census) metBefore(p *Plan) bool {
	met := slices.ContainsFunc(c.references, func(other *Plan) bool { return other.kind == p.kind && other.elem.Type == p.elem.Type })
	c.references = append(c.references, p)
	return met
}
