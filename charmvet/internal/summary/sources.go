package summary

import (
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"
)

// A perishable is something that is valid only during a method: its Ctx, or the slices that it borrows.
type perishable struct {
	is   func(types.Type) bool
	fate func(*Param) *Fate
}

var (
	ctxs       = &perishable{isCtx, func(p *Param) *Fate { return &p.Ctx }}
	borrowable = &perishable{is[*types.Slice], func(p *Param) *Fate { return &p.Slices }}
)

// isIn reports whether a type shows that its values may have the thing in them.
func (p *perishable) isIn(t types.Type) bool { return p.search(t, map[types.Type]bool{}) }

func (p *perishable) search(t types.Type, seen map[types.Type]bool) bool {
	if p.is(t) {
		return true
	}
	if seen[t] || strings.HasPrefix(originID(t), CharePath+".") || formOf(t) != byParts {
		return false
	}
	seen[t] = true
	return slices.ContainsFunc(partsOf(t), func(part part) bool { return p.search(part.typ, seen) })
}

// mayBeIn is isIn, or a type that can hide anything.
func (p *perishable) mayBeIn(t types.Type) bool {
	return p.isIn(t) || is[*types.Interface](t) || is[*types.Signature](t)
}

// A tracker traces values back to the parameters whose perishables they hold.
type tracker struct {
	*unit
	thing    *perishable
	contents map[ssa.Value][]store          // what is put in, or behind, each local object
	given    map[*ssa.Parameter][]ssa.Value // the arguments of the unit's calls of its literals
}

// A search is one question to a tracker.
type search struct {
	*tracker
	seen    map[ssa.Value]bool
	found   []*ssa.Parameter
	entered []*ssa.Function // closures, which do not hold what they are called with
}

func (t *tracker) sources(v ssa.Value) []*ssa.Parameter {
	s := search{tracker: t, seen: map[ssa.Value]bool{}}
	s.visit(v)
	return s.found
}

// usedBy returns the parameters whose perishables an instruction touches.
func (t *tracker) usedBy(instr ssa.Instruction) []*ssa.Parameter {
	s := search{tracker: t, seen: map[ssa.Value]bool{}}
	s.visitUses(instr)
	return s.found
}

func (s *search) visit(v ssa.Value) {
	v = s.outer(v)
	if s.seen[v] {
		return
	}
	s.seen[v] = true
	switch v := v.(type) {
	case *ssa.Parameter:
		if s.thing.mayBeIn(v.Type()) {
			s.found = append(s.found, v)
			if !slices.Contains(s.entered, v.Parent()) {
				s.visitAll(s.given[v])
			}
		}
	case *ssa.Alloc, *ssa.MakeSlice, *ssa.MakeMap:
		s.visitContents(place{root: v}, v.Type(), nil)
	case *ssa.Phi:
		s.visitAll(v.Edges)
	case *ssa.ChangeType, *ssa.ChangeInterface, *ssa.MakeInterface, *ssa.SliceToArrayPointer, *ssa.Range, *ssa.Next:
		s.visitAll(operands(v.(ssa.Instruction)))
	case *ssa.Slice:
		if !isZero(v.Max) { // as in append(s[:0:0], s...)
			s.visit(v.X)
		}
	case *ssa.FieldAddr:
		s.visitAddress(v, v.X)
	case *ssa.IndexAddr:
		s.visitAddress(v, v.X)
	case *ssa.Field, *ssa.Index, *ssa.Lookup, *ssa.TypeAssert, *ssa.Extract:
		if s.thing.isIn(v.Type()) || is[*types.Tuple](v.Type()) {
			s.visit(operands(v.(ssa.Instruction))[0])
		}
	case *ssa.UnOp:
		s.visitLoad(v)
	case *ssa.MakeClosure:
		s.visitClosure(v)
	case *ssa.Call:
		s.visitResult(v)
	}
}

func (s *search) visitAll(values []ssa.Value) {
	for _, v := range values {
		s.visit(v)
	}
}

func (s *search) visitAddress(address, base ssa.Value) {
	p := s.placeOf(address)
	if p.isVariable() {
		s.visitContents(p, address.Type(), nil)
	} else if s.thing == borrowable || s.thing.isIn(address.Type()) {
		s.visit(base)
	}
}

func (s *search) visitLoad(load *ssa.UnOp) {
	address := loaded(load)
	if address == nil {
		return
	}
	if p := s.placeOf(address); p.isVariable() {
		s.visitContents(p, load.Type(), load)
	} else if s.thing.isIn(load.Type()) {
		s.visit(address)
	}
}

// visitContents visits what a part of a local object holds when an instruction reads it, or for nil
// at any time.
func (s *search) visitContents(p place, t types.Type, read ssa.Instruction) {
	for _, put := range s.contents[p.root] {
		whole := within(put.path, p.path)
		part := within(p.path, put.path) && s.thing.isIn(t)
		if (whole || part) && !s.isReplaced(p, put, read) {
			s.visit(put.value)
		}
	}
}

// isReplaced reports whether a later store may have taken the place of one, as in m.Data = slices.Clone(m.Data).
func (s *search) isReplaced(p place, put store, read ssa.Instruction) bool {
	return slices.ContainsFunc(s.contents[p.root], func(later store) bool {
		overlaps := within(later.path, put.path) && (within(later.path, p.path) || within(p.path, later.path))
		if !overlaps || strings.Contains(later.path, "[]") || !s.thing.mayBeIn(later.value.Type()) {
			return false
		}
		return dominates(put.at, later.at) && (read == nil || s.precedes(later.at, read) && !dominates(read, later.at))
	})
}

// visitClosure visits what a closure uses, which may be less than what it has captured.
func (s *search) visitClosure(closure *ssa.MakeClosure) {
	f := closure.Fn.(*ssa.Function)
	if isBound(closure) {
		method := s.lookup(funcKey(f))
		if receiver := closure.Bindings[0]; s.thing.is(receiver.Type()) || method != nil && len(method.Params) > 0 && s.thing.fate(&method.Params[0]).Used {
			s.visit(receiver)
		}
		return
	}
	s.entered = append(s.entered, f)
	before := len(s.found)
	for instr := range instructions(f) {
		s.visitUses(instr)
	}
	outside := slices.DeleteFunc(s.found[before:], func(p *ssa.Parameter) bool { return isInside(p.Parent(), f) })
	s.found = s.found[:before+len(outside)]
}

func isInside(f, outer *ssa.Function) bool {
	for f != nil && f != outer {
		f = f.Parent()
	}
	return f != nil
}

func (s *search) visitUses(instr ssa.Instruction) {
	for _, v := range operands(instr) {
		if s.thing.is(v.Type()) || is[*types.Signature](v.Type()) {
			s.visit(v)
		}
	}
	if instr, ok := instr.(ssa.CallInstruction); ok {
		c := s.callOf(instr)
		params := s.paramsOf(c)
		for i := range params {
			if s.thing.fate(&params[i]).Used {
				s.visit(c.args[i])
			}
		}
	}
}

func (s *search) visitResult(instr *ssa.Call) {
	c := s.callOf(instr)
	switch {
	case c.name == "append", c.name == "slices.Insert":
		s.visit(c.args[0])
		elements, ok := instr.Type().Underlying().(*types.Slice)
		if added := c.args[len(c.args)-1]; ok && (s.thing.isIn(elements.Elem()) || s.placeOf(added).isVariable()) {
			s.visit(added)
		}
	case slices.Contains(views, c.name):
		s.visit(c.args[0])
	case c.name == "context.WithValue", slices.Contains(mappers, c.name):
		s.visitAll(c.args)
	default:
		params := s.paramsOf(c)
		for i := range params {
			if s.thing.fate(&params[i]).Returned {
				s.visit(c.args[i])
			}
		}
	}
}
