package codec

import (
	"errors"
	"fmt"
	"reflect"
)

// A Layout locates the numbers in a wire form without the help of its Go type, so that it can be
// sent to a process that lacks the plan. It is a sequence of parts.
type Layout []Part

// A Part is a flat value, or a slice or array of anything a Layout describes.
type Part struct {
	Path  string // of the field, for messages
	Slice bool   // the wire gives the count
	Count int    // otherwise
	Size  int    // of one flat element
	Align int    // of a slice's flat elements
	Runs  []Run  // the numbers in one flat element
	Elem  Layout // of an element that is not flat
}

// A Run is consecutive numbers or booleans of one kind. A complex number is two floats.
type Run struct {
	Kind          reflect.Kind
	Offset, Count int
	Complex       bool
}

// Layout fails for a type with leaves other than numbers and booleans.
func (p *Plan) Layout() (Layout, error) {
	if !p.direct {
		return nil, fmt.Errorf("%v is not made of numbers, booleans, slices, arrays and structs alone", p.Type)
	}
	return layoutOf(nil, p, p.Type.String())
}

func layoutOf(l Layout, p *Plan, path string) (_ Layout, err error) {
	switch {
	case p.Flat:
		return append(l, Part{Path: path, Count: 1, Size: p.Size, Runs: runsOf(nil, p, 0)}), nil
	case p.kind == kindString:
		return nil, fmt.Errorf("%s is a string", path)
	case p.kind == kindStruct:
		for _, f := range p.fields {
			if l, err = layoutOf(l, f.plan, path+"."+f.name); err != nil {
				return nil, err
			}
		}
		if onlyEmptyFields(p) { // see stepFiller
			l = append(l, Part{Path: path, Count: 1, Size: 1})
		}
		return l, nil
	}
	part := Part{Path: path, Slice: p.kind == kindSlice, Count: p.count}
	if p.elem.Flat {
		part.Size, part.Align, part.Runs = p.elem.Size, p.elem.align, runsOf(nil, p.elem, 0)
	} else {
		part.Elem, err = layoutOf(nil, p.elem, path+"[]")
	}
	return append(l, part), err
}

func onlyEmptyFields(p *Plan) bool {
	for _, f := range p.fields {
		if !f.plan.Flat || f.plan.Size > 0 {
			return false
		}
	}
	return true
}

// Bytes is the length of the run.
func (r Run) Bytes() int { return r.Count * scalarBytes[r.Kind] }

var scalarBytes = map[reflect.Kind]int{
	reflect.Bool: 1, reflect.Int8: 1, reflect.Int16: 2, reflect.Int32: 4, reflect.Int64: 8,
	reflect.Uint8: 1, reflect.Uint16: 2, reflect.Uint32: 4, reflect.Uint64: 8,
	reflect.Float32: 4, reflect.Float64: 8,
}

// scalarRun describes a scalar by a kind of fixed size.
func scalarRun(p *Plan) Run {
	r := Run{Kind: p.Type.Kind(), Count: 1}
	switch r.Kind {
	case reflect.Int:
		r.Kind = reflect.Int32 + reflect.Kind(p.Size/8)
	case reflect.Uint, reflect.Uintptr:
		r.Kind = reflect.Uint32 + reflect.Kind(p.Size/8)
	case reflect.Complex64, reflect.Complex128:
		r = Run{Kind: reflect.Float32 + reflect.Kind(p.Size/16), Count: 2, Complex: true}
	}
	return r
}

// runsOf adds the numbers of a flat value that lies at offset.
func runsOf(runs []Run, p *Plan, offset int) []Run {
	add := func(r Run, offset int) {
		r.Offset += offset
		if n := len(runs) - 1; n >= 0 && runs[n].Kind == r.Kind && runs[n].Complex == r.Complex &&
			runs[n].Offset+runs[n].Bytes() == r.Offset {
			runs[n].Count += r.Count
			return
		}
		runs = append(runs, r)
	}
	switch p.kind {
	case kindScalar:
		add(scalarRun(p), offset)
	case kindArray:
		each := runsOf(nil, p.elem, 0)
		if len(each) == 1 && each[0].Bytes() == p.elem.Size {
			each[0].Count *= p.count
			add(each[0], offset)
			break
		}
		for i := 0; i < p.count && len(each) > 0; i++ {
			for _, r := range each {
				add(r, offset+i*p.elem.Size)
			}
		}
	default:
		for _, f := range p.fields {
			runs = runsOf(runs, f.plan, offset+f.offset)
		}
	}
	return runs
}

// Check reports whether a layout from another process is one that [Layout.Zip] can follow.
func (l Layout) Check() error {
	for _, part := range l {
		ok := part.Size >= 0 && (part.Slice || part.Count > 0) &&
			(len(part.Elem) == 0 || len(part.Runs) == 0 && part.Elem.takesBytes()) &&
			(!part.Slice || len(part.Elem) > 0 || part.Align > 0 && part.Align <= 8 && part.Align&(part.Align-1) == 0)
		for _, r := range part.Runs {
			size := scalarBytes[r.Kind]
			ok = ok && size > 0 && r.Offset >= 0 && r.Count > 0 && fits(r.Count, size, part.Size-r.Offset)
		}
		if !ok {
			return errors.New("malformed layout")
		}
		if err := part.Elem.Check(); err != nil {
			return err
		}
	}
	return nil
}

func (l Layout) takesBytes() bool {
	for _, part := range l {
		if part.Slice || part.Size > 0 || len(part.Elem) > 0 {
			return true
		}
	}
	return false
}

// Zip walks two wire forms whose slices must have equal lengths, so that their numbers lie at equal
// offsets. It calls visit for every n flat elements of a part that start at offset at.
func (l Layout) Zip(a, b []byte, visit func(part *Part, at, n int)) error {
	end, err := l.zip(a, b, 0, visit)
	if err == nil && (end != len(a) || end != len(b)) {
		return errTrailing
	}
	return err
}

func (l Layout) zip(a, b []byte, at int, visit func(*Part, int, int)) (_ int, err error) {
	for i := range l {
		part := &l[i]
		n := part.Count
		if part.Slice {
			m, next := getLength(b, at)
			if n, at = getLength(a, at); at < 0 || next < 0 {
				return 0, errShort
			}
			if n, m = max(n, 0), max(m, 0); n != m {
				return 0, fmt.Errorf("slice lengths differ: %s has length %d in one contribution and %d in another", part.Path, n, m)
			}
		}
		if len(part.Elem) > 0 {
			for range n {
				if at, err = part.Elem.zip(a, b, at, visit); err != nil {
					return 0, err
				}
			}
			continue
		}
		if part.Slice {
			at = alignUp(at, part.Align)
		}
		if !fits(n, part.Size, min(len(a), len(b))-at) {
			return 0, errShort
		}
		if n > 0 && len(part.Runs) > 0 {
			visit(part, at, n)
		}
		at += n * part.Size
	}
	return at, nil
}
