package summary

import (
	"go/token"
	"iter"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"
)

// A unit is a declared function with the literals in it. They share variables, so they are
// looked at together.
type unit struct {
	*builder
	funcs    []*ssa.Function // a literal before the function that it is in
	closures map[*ssa.Function]*ssa.MakeClosure
	assigned map[ssa.Value][]store // what is stored right in each local variable
}

// A store puts a value in a place.
type store struct {
	at    ssa.Instruction
	path  string
	value ssa.Value
}

// A place is the memory that an address, a slice or a map leads to.
type place struct {
	root     ssa.Value
	path     string // from the root, as in ".rows[]"
	indirect bool   // the path goes through a pointer, a slice or a map that was loaded
}

func newUnit(b *builder, top *ssa.Function) *unit {
	u := &unit{builder: b, closures: map[*ssa.Function]*ssa.MakeClosure{}, assigned: map[ssa.Value][]store{}}
	u.add(top)
	for instr := range instructions(u.funcs...) {
		if closure, ok := instr.(*ssa.MakeClosure); ok {
			u.closures[closure.Fn.(*ssa.Function)] = closure
		}
	}
	assigned := map[ssa.Value][]store{}
	for instr := range instructions(u.funcs...) {
		if s, ok := instr.(*ssa.Store); ok {
			if p := u.placeOf(s.Addr); p.isVariable() {
				assigned[p.root] = append(assigned[p.root], store{s, p.path, s.Val})
			}
		}
	}
	u.assigned = assigned
	return u
}

func (u *unit) add(f *ssa.Function) {
	for _, literal := range f.AnonFuncs {
		u.add(literal)
	}
	u.funcs = append(u.funcs, f)
}

func (u *unit) summaryOf(f *ssa.Function) *Func { return u.out.Funcs[funcKey(f)] }

func instructions(funcs ...*ssa.Function) iter.Seq[ssa.Instruction] {
	return func(yield func(ssa.Instruction) bool) {
		for _, f := range funcs {
			for _, block := range f.Blocks {
				for _, instr := range block.Instrs {
					if !yield(instr) {
						return
					}
				}
			}
		}
	}
}

func operands(instr ssa.Instruction) (all []ssa.Value) {
	for _, operand := range instr.Operands(nil) {
		if *operand != nil {
			all = append(all, *operand)
		}
	}
	return all
}

// outer returns the variable that a literal has captured, and any other value as it is.
func (u *unit) outer(v ssa.Value) ssa.Value {
	for {
		free, ok := v.(*ssa.FreeVar)
		if !ok || u.closures[free.Parent()] == nil {
			return v
		}
		v = u.closures[free.Parent()].Bindings[slices.Index(free.Parent().FreeVars, free)]
	}
}

// loaded returns the address that v was loaded from, or nil.
func loaded(v ssa.Value) ssa.Value {
	if load, ok := v.(*ssa.UnOp); ok && load.Op == token.MUL {
		return load.X
	}
	return nil
}

// isLocal reports whether the place is in memory that the unit has made.
func (p place) isLocal() bool {
	switch p.root.(type) {
	case *ssa.Alloc, *ssa.MakeSlice, *ssa.MakeMap:
		return true
	}
	return false
}

func (p place) isVariable() bool { return p.isLocal() && !p.indirect }

func (p place) then(step string) place {
	p.path += step
	return p
}

// within reports whether a path is another, or goes on from it.
func within(path, outer string) bool {
	rest, ok := strings.CutPrefix(path, outer)
	return ok && (rest == "" || rest[0] == '.' || rest[0] == '[')
}

func fieldStep(of ssa.Value, i int) string {
	if field, _ := fieldOf(of.Type(), i); field != nil {
		return "." + field.Name()
	}
	return "." + unknownType
}

func (u *unit) placeOf(v ssa.Value) place { return u.trace(v, map[ssa.Value]bool{}) }

func (u *unit) trace(v ssa.Value, seen map[ssa.Value]bool) place {
	v = u.outer(v)
	switch v := v.(type) {
	case *ssa.FieldAddr:
		return u.trace(v.X, seen).then(fieldStep(v.X, v.Field))
	case *ssa.IndexAddr:
		return u.trace(v.X, seen).then("[]")
	case *ssa.Slice:
		return u.trace(v.X, seen)
	case *ssa.ChangeType:
		return u.trace(v.X, seen)
	case *ssa.Field:
		return u.trace(v.X, seen).then(fieldStep(v.X, v.Field))
	case *ssa.Lookup:
		p := u.trace(v.X, seen).then("[]")
		p.indirect = true
		return p
	case *ssa.Extract:
		if lookup, ok := v.Tuple.(*ssa.Lookup); ok {
			return u.trace(lookup, seen)
		}
	}
	if loaded(v) == nil || seen[v] {
		return place{root: v}
	}
	seen[v] = true
	from := u.trace(loaded(v), seen)
	if s, ok := u.onlyStore(from); ok {
		p := u.trace(s.value, seen).then(from.path[len(s.path):])
		p.indirect = p.indirect || s.path != from.path
		return p
	}
	from.indirect = true
	return from
}

// onlyStore returns what a local variable, or a part of one, holds if it is set just once.
func (u *unit) onlyStore(p place) (only store, ok bool) {
	if !p.isVariable() {
		return only, false
	}
	count := 0
	for _, s := range u.assigned[p.root] {
		if within(p.path, s.path) {
			only = s
			count++
		}
	}
	return only, count == 1
}

// precedes reports whether b can run after a. A literal counts as running where it is made.
func (u *unit) precedes(a, b ssa.Instruction) bool {
	for b.Parent() != a.Parent() {
		closure := u.closures[b.Parent()]
		if closure == nil {
			return false
		}
		b = closure
	}
	if a.Block() == b.Block() && dominates(a, b) {
		return true
	}
	seen := map[*ssa.BasicBlock]bool{}
	for next := slices.Clone(a.Block().Succs); len(next) > 0; next = next[1:] {
		if !seen[next[0]] {
			seen[next[0]] = true
			next = append(next, next[0].Succs...)
		}
	}
	return seen[b.Block()]
}

// dominates reports whether every way to b, in one function, has passed a.
func dominates(a, b ssa.Instruction) bool {
	if a.Block() == b.Block() {
		return slices.Index(a.Block().Instrs, a) < slices.Index(a.Block().Instrs, b)
	}
	return a.Parent() == b.Parent() && a.Block().Dominates(b.Block())
}

// siteOf returns the site of an instruction or, if it has none, of something near.
func (u *unit) siteOf(instr ssa.Instruction) Site {
	pos := instr.Pos()
	if i := slices.IndexFunc(operands(instr), isLoopBody); i >= 0 && !pos.IsValid() {
		pos = operands(instr)[i].(*ssa.MakeClosure).Fn.Pos()
	}
	for _, operand := range operands(instr) {
		if _, computed := operand.(ssa.Instruction); computed && !pos.IsValid() {
			pos = operand.Pos()
		}
	}
	if !pos.IsValid() {
		pos = instr.Parent().Pos()
	}
	return u.site(pos)
}
