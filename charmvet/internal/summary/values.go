package summary

import (
	"fmt"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"
)

// This file follows func values, and the handles of registered entries. It keeps one cell for each
// field of a type, whatever struct that is in.

func isFollowed(t types.Type) bool { return is[*types.Signature](t) || isMethodHandle(t) }

func (u *unit) valueOf(v ssa.Value) Value {
	var out Value
	u.gather(v, &out, map[ssa.Value]bool{})
	return out
}

func (u *unit) gather(v ssa.Value, out *Value, seen map[ssa.Value]bool) {
	if seen[v] {
		return
	}
	seen[v] = true
	if !isFollowed(v.Type()) { // a type parameter hides it
		out.Unknown = true
		return
	}
	switch v := v.(type) {
	case *ssa.Const:
	case *ssa.Function:
		out.Refs = append(out.Refs, u.refTo(v))
	case *ssa.MakeClosure:
		ref := u.refTo(v.Fn.(*ssa.Function))
		ref.Bound = isBound(v)
		out.Refs = append(out.Refs, ref)
	case *ssa.Parameter:
		out.addCell(cellOf(v))
	case *ssa.ChangeType:
		u.gather(v.X, out, seen)
	case *ssa.Phi:
		for _, edge := range v.Edges {
			u.gather(edge, out, seen)
		}
	case *ssa.Field:
		out.addCell(fieldCell(v.X.Type(), v.Field))
	case *ssa.Extract:
		u.gatherResult(v.Tuple, v.Index, out, seen)
	case *ssa.Call:
		u.gatherResult(v, 0, out, seen)
	default:
		variable, ok := u.outer(loaded(v)).(*ssa.Alloc)
		if !ok {
			out.addCell(cellAt(loaded(v)))
			return
		}
		out.Unknown = out.Unknown || isAliased(variable)
		for _, s := range u.assigned[variable] {
			u.gather(s.value, out, seen)
		}
	}
}

func (u *unit) gatherResult(of ssa.Value, i int, out *Value, seen map[ssa.Value]bool) {
	instr, ok := of.(*ssa.Call)
	if !ok {
		out.Unknown = true
		return
	}
	switch c := u.callOf(instr); {
	case returnsEntry(c.name):
		u.gather(c.args[0], out, seen)
	case u.lookup(c.key) != nil:
		out.addCell(resultCell(c.key, i))
	default:
		out.Unknown = true
	}
}

func (v *Value) addCell(cell string) {
	if cell == Escaped {
		v.Unknown = true
	} else {
		v.Cells = append(v.Cells, cell)
	}
}

func cellAt(address ssa.Value) string {
	switch address := address.(type) {
	case *ssa.Global:
		return address.String()
	case *ssa.FieldAddr:
		return fieldCell(address.X.Type(), address.Field)
	}
	return Escaped
}

func fieldCell(t types.Type, i int) string {
	field, owner := fieldOf(t, i)
	if field == nil || !isFollowed(field.Origin().Type()) {
		return Escaped
	}
	return fmt.Sprint(field.Pkg().Path(), " field ", owner, ".", field.Name())
}

// isAliased reports whether an address is used for more than loads and stores.
func isAliased(address ssa.Value) bool {
	return slices.ContainsFunc(*address.Referrers(), func(instr ssa.Instruction) bool {
		switch instr := instr.(type) {
		case *ssa.UnOp:
			return false
		case *ssa.Store:
			return instr.Val == address
		case *ssa.MakeClosure:
			return isAliased(instr.Fn.(*ssa.Function).FreeVars[slices.Index(instr.Bindings, address)])
		}
		return true
	})
}

func (b *builder) refTo(f *ssa.Function) Ref {
	if ref, ok := b.refs[f]; ok {
		return ref
	}
	ref := Ref{Key: funcKey(f)}
	if chare, _ := entryTypes(f.Signature); chare != nil {
		ref.IsEntry = true
		ref.Types = typesOf(f.Signature)
		ref.Result = f.Signature.Results().Len() > 0
		ref.Arrived = hook(chare, "Arrived", 1)
		ref.Regroup = hook(chare, "Regroup", 2)
		switch object := f.Object(); {
		case strings.HasSuffix(f.Name(), "$thunk"):
			ref.Expr = fmt.Sprintf("(*%s).%s", typeName(chare), object.Name())
			if ref.Types.Exact == "" {
				ref.Made = fmt.Sprint(b.out.Path, len(b.refs))
			}
		case object != nil:
			ref.Expr = object.Pkg().Name() + "." + object.Name()
		}
	}
	b.refs[f] = ref
	return ref
}

// hook returns the key of a method that the runtime finds by its name, or "".
func hook(chare types.Type, name string, params int) string {
	m := types.NewMethodSet(types.NewPointer(chare)).Lookup(nil, name)
	if m == nil {
		return ""
	}
	f := m.Obj().(*types.Func)
	if s := f.Signature(); s.Params().Len() != params || s.Results().Len() > 0 || !isCtx(s.Params().At(0).Type()) {
		return ""
	}
	return objectKey(f)
}

func (u *unit) flow(v ssa.Value, to string) {
	if isFollowed(v.Type()) {
		u.out.Flows = append(u.out.Flows, Flow{u.valueOf(v), to})
	}
}

func (u *unit) findFlows(f *ssa.Function) {
	for instr := range instructions(f) {
		switch instr := instr.(type) {
		case *ssa.Store:
			u.flowTo(instr.Val, instr.Addr)
		case *ssa.Return:
			for i, v := range instr.Results {
				u.flow(v, resultCell(funcKey(f), i))
				u.flow(v, Escaped) // the caller may be out of sight
			}
		case ssa.CallInstruction:
			u.flowIntoCall(instr)
		case *ssa.ChangeType:
			if !isFollowed(instr.Type()) {
				u.flow(instr.X, Escaped)
			}
		case *ssa.FieldAddr:
			if isFollowed(bare(instr.Type())) && isAliased(instr) {
				u.out.Flows = append(u.out.Flows, Flow{Value{Cells: []string{cellAt(instr)}}, Escaped})
			}
		case *ssa.MakeInterface:
			u.flow(instr.X, Escaped)
			u.flowIntoInterface(instr)
		case *ssa.Phi, *ssa.BinOp, *ssa.MakeClosure:
		default:
			for _, v := range operands(instr) {
				u.flow(v, Escaped)
			}
		}
	}
}

// flowIntoInterface puts the methods of a value in the cells of an interface's methods.
func (u *unit) flowIntoInterface(boxed *ssa.MakeInterface) {
	for m := range types.NewMethodSet(boxed.Type()).Methods() {
		cell := methodCell(m.Obj().(*types.Func))
		if cell == "" {
			continue
		}
		key := methodKey(boxed.X.Type(), m.Obj().Pkg(), m.Obj().Name())
		u.out.Flows = append(u.out.Flows, Flow{Value{Refs: []Ref{{Key: key}}, Unknown: key == ""}, cell})
	}
}

// methodCell returns the cell of a named interface's method that takes a Ctx, and "" for any other.
// Only those are sure to be implemented in packages that have a summary.
func methodCell(m *types.Func) string {
	takesCtx := slices.ContainsFunc(slices.Collect(m.Signature().Params().Variables()), func(v *types.Var) bool { return isCtx(v.Type()) })
	if !takesCtx || originID(m.Signature().Recv().Type()) == "" {
		return ""
	}
	return "method " + objectKey(m)
}

func (u *unit) flowTo(v, address ssa.Value) {
	public := false
	switch address := u.outer(address).(type) {
	case *ssa.Alloc:
		if !isFollowed(v.Type()) || !isAliased(address) {
			return
		}
	case *ssa.Global:
		public = address.Object() != nil && address.Object().Exported()
	case *ssa.FieldAddr:
		field, _ := fieldOf(address.X.Type(), address.Field)
		public = field != nil && field.Exported()
	}
	u.flow(v, cellAt(address))
	if public {
		u.flow(v, Escaped)
	}
}

func (u *unit) flowIntoCall(instr ssa.CallInstruction) {
	c := u.callOf(instr)
	if strings.HasPrefix(c.name, "chare.") {
		return
	}
	var declared []*types.Var // where a type parameter hides a func, it is not followed
	if callee := instr.Common().StaticCallee(); callee != nil && callee.Origin() != nil {
		signature := callee.Origin().Signature
		declared = slices.Collect(signature.Params().Variables())
		if signature.Recv() != nil {
			declared = slices.Insert(declared, 0, signature.Recv())
		}
	}
	known := u.paramsOf(c) != nil
	for i, arg := range c.args {
		if known && (i >= len(declared) || isFollowed(declared[i].Type())) {
			u.flow(arg, ParamCell(c.key, i))
		} else {
			u.flow(arg, Escaped)
		}
	}
}
