package codec

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unsafe"
)

// Types is a saved type table. It binds saved types to this program's, and is for one goroutine.
//
// A bound plan is an ordinary one that describes the input: its Flat, its fields and their order
// are the saved type's, while its Type, Size and offsets are this program's.
type Types struct {
	table []description
	bound map[binding]*Plan
}

type binding struct {
	place int
	plan  *Plan
}

// savedLayout is how a flat type lay in memory when it was saved.
type savedLayout struct {
	size    int
	offsets []int // of the bound plan's fields
	same    bool  // its bytes are a valid value today
}

const (
	maxTypeDepth = 1000
	maxFlatBytes = 1<<31 - 1
)

var errTable = errors.New("the table of types is malformed")

// LoadTypes reads what [Writer.Types] returned.
func LoadTypes(b []byte) (*Types, error) {
	t := &Types{bound: map[binding]*Plan{}}
	if err := Unmarshal(b, &t.table); err != nil {
		return nil, fmt.Errorf("%w: %w", errTable, err)
	}
	known := func(place int) bool { return place >= 0 && place < len(t.table) }
	for _, d := range t.table {
		if !known(d.Key) || !known(d.Elem) || d.Size < 0 ||
			slices.ContainsFunc(d.Fields, func(f fieldDescription) bool { return !known(f.Type) }) {
			return nil, errTable
		}
	}
	return t, nil
}

func (t *Types) bindRoot(place uint64, p *Plan) (*Plan, error) {
	if place >= uint64(len(t.table)) {
		return nil, errMalformed
	}
	if bound := t.bound[binding{int(place), p}]; bound != nil {
		return bound, nil
	}
	b := binder{Types: t, fresh: map[binding]*Plan{}, finished: map[*Plan]bool{}}
	root, err := b.bind(int(place), p, p.Type.String(), 0)
	for _, bound := range b.fresh {
		if err == nil {
			err = b.finish(bound)
		}
	}
	if err != nil {
		return nil, err
	}
	for _, bound := range b.fresh {
		bound.refers = reachesReference(bound, map[*Plan]bool{})
	}
	for _, bound := range b.fresh {
		bound.compile()
	}
	maps.Copy(t.bound, b.fresh)
	return root, nil
}

// bindRegistered binds a type that an interface holds.
func (t *Types) bindRegistered(place uint64) (bound *Plan, err error) {
	if place >= uint64(len(t.table)) {
		return nil, errMalformed
	}
	name := t.table[place].Name
	candidates := registered.Load().byName[name]
	if len(candidates) == 0 {
		return nil, fmt.Errorf("an interface holds a %s, which is not registered: add chare.RegisterType to an init function", name)
	}
	if n := t.table[place].Nth; n > 0 && n <= len(candidates) {
		candidates = candidates[n-1 : n]
	}
	for _, p := range candidates {
		if err = p.err; err == nil {
			if bound, err = t.bindRoot(place, p); err == nil {
				break
			}
		}
	}
	return bound, err
}

type binder struct {
	*Types
	fresh    map[binding]*Plan
	finished map[*Plan]bool
}

// sameType compares names, but leaves unnamed types to be compared part by part, since an unnamed
// struct's name lists its fields.
func sameType(d description, p *Plan) bool {
	if d.Kind != p.kindName() || d.Len != p.count || p.kind == kindScalar && d.Size != p.Size {
		return false
	}
	return d.Name == p.Name() || p.Type.Name() == "" && p.kind != kindInterface && isUnnamed(d.Name)
}

func isUnnamed(name string) bool {
	return slices.ContainsFunc([]string{"*", "[", "map[", "struct {"}, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

func (b *binder) bind(place int, p *Plan, path string, depth int) (_ *Plan, err error) {
	who, d := binding{place, p}, b.table[place]
	if bound := b.bound[who]; bound != nil {
		b.finished[bound] = true
		return bound, nil
	}
	if bound := b.fresh[who]; bound != nil {
		return bound, nil
	}
	if depth > maxTypeDepth {
		return nil, errTable
	}
	p = p.savedAs(d.Kind)
	if !sameType(d, p) {
		was, is := d.Name, p.Name()
		if was == is {
			was, is = fmt.Sprintf("%s (%s)", was, d.Kind), fmt.Sprintf("%s (%s)", is, p.kindName())
		}
		return nil, fmt.Errorf("%s has changed type: it was saved as %s and is now %s", path, was, is)
	}
	bound := &Plan{Flat: d.Raw, Size: p.Size, Type: p.Type, kind: p.kind, count: p.count, inWord: p.inWord, form: p.form, mend: p.mend,
		saved: &savedLayout{size: d.Size, same: p.Flat && d.Raw && d.Size == p.Size && len(d.Fields) == len(p.fields)}}
	b.fresh[who] = bound
	if p.key != nil {
		if bound.key, err = b.bind(d.Key, p.key, path+"[key]", depth+1); err != nil {
			return nil, err
		}
	}
	if p.elem != nil {
		if p.kind != kindPointer {
			path += "[]"
		}
		if bound.elem, err = b.bind(d.Elem, p.elem, path, depth+1); err != nil {
			return nil, err
		}
	}
	for n, saved := range d.Fields {
		i := slices.IndexFunc(p.fields, func(f field) bool { return f.name == saved.Name })
		if i < 0 {
			return nil, fmt.Errorf("the saved field %s.%s (%s) has been removed, renamed or skipped", path, saved.Name, b.table[saved.Type].Name)
		}
		if slices.ContainsFunc(d.Fields[:n], func(f fieldDescription) bool { return f.Name == saved.Name }) {
			return nil, errTable
		}
		f := p.fields[i]
		if f.plan, err = b.bind(saved.Type, f.plan, path+"."+f.name, depth+1); err != nil {
			return nil, err
		}
		bound.fields, bound.saved.offsets = append(bound.fields, f), append(bound.saved.offsets, saved.Offset)
	}
	return bound, nil
}

// finish checks that a flat type's saved layout stays within its saved size, which makes convert
// safe, and works out the least input that a value takes.
func (b *binder) finish(p *Plan) error {
	if b.finished[p] {
		return nil
	}
	b.finished[p] = true
	s, ok := p.saved, true
	p.minGraph = 1
	switch p.kind {
	case kindScalar:
		ok = p.Flat
	case kindArray:
		if err := b.finish(p.elem); err != nil {
			return err
		}
		s.same = s.same && p.elem.saved.same
		if ok = p.Flat == p.elem.Flat; p.Flat {
			ok = ok && s.size%p.count == 0 && s.size/p.count == p.elem.saved.size
			p.minGraph += s.size
		} else {
			p.minGraph += p.count * p.elem.minGraph
		}
	case kindStruct:
		for i, f := range p.fields {
			if err := b.finish(f.plan); err != nil {
				return err
			}
			ok = ok && (!p.Flat || f.plan.Flat && s.offsets[i] >= 0 && s.offsets[i] <= s.size-f.plan.saved.size)
			s.same = s.same && f.plan.saved.same && s.offsets[i] == f.offset
			p.minGraph += f.plan.minGraph
		}
	default:
		ok = !p.Flat
	}
	if !ok || s.size > max(p.Size, maxFlatBytes) {
		return errTable
	}
	return nil
}

func reachesReference(p *Plan, seen map[*Plan]bool) bool {
	if p == nil || seen[p] {
		return false
	}
	seen[p] = true
	return p.kind == kindPointer || p.kind == kindMap || p.kind == kindInterface || p.mend != nil || reachesReference(p.elem, seen) ||
		slices.ContainsFunc(p.fields, func(f field) bool { return reachesReference(f.plan, seen) })
}

// convert moves one saved flat value into the fields of today's type.
func convert(p *Plan, src []byte, v unsafe.Pointer) {
	switch {
	case p.saved.same:
		copy(bytesAt(v, p.Size), src)
	case p.kind == kindArray:
		for i := range p.count {
			convert(p.elem, src[i*p.elem.saved.size:], unsafe.Add(v, i*p.elem.Size))
		}
	default:
		for i, f := range p.fields {
			convert(f.plan, src[p.saved.offsets[i]:], unsafe.Add(v, f.offset))
		}
	}
}
