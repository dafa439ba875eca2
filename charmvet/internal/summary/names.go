package summary

import (
	"fmt"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"
)

// pointee returns what a pointer type points at, and nil for any other type.
func pointee(t types.Type) types.Type {
	if p, ok := types.Unalias(t).(*types.Pointer); ok {
		return types.Unalias(p.Elem())
	}
	return nil
}

// bare takes one pointer off a type, if it has one.
func bare(t types.Type) types.Type {
	if elem := pointee(t); elem != nil {
		return elem
	}
	return types.Unalias(t)
}

func is[T types.Type](t types.Type) bool {
	_, ok := t.Underlying().(T)
	return ok
}

// originID names a defined type without its type arguments. It is empty for any other.
func originID(t types.Type) string {
	named, ok := types.Unalias(t).(*types.Named)
	if !ok || named.Obj().Pkg() == nil {
		return ""
	}
	return named.Obj().Pkg().Path() + "." + named.Obj().Name()
}

// unknownType is in the ID of a type that has a type parameter in it.
const unknownType = "?"

// typeID is the same for identical types, however they are spelled.
func typeID(t types.Type) string {
	var parts []string
	switch t := types.Unalias(t).(type) {
	case *types.TypeParam:
		return unknownType
	case *types.Basic:
		return types.Typ[t.Kind()].Name()
	case *types.Named:
		for arg := range t.TypeArgs().Types() {
			parts = append(parts, typeID(arg))
		}
		return fmt.Sprint(originID(t), parts)
	case *types.Map:
		return "map[" + typeID(t.Key()) + "]" + typeID(t.Elem())
	case *types.Array:
		return fmt.Sprintf("[%d]%s", t.Len(), typeID(t.Elem()))
	case interface{ Elem() types.Type }:
		return fmt.Sprintf("%T %s", t, typeID(t.Elem()))
	case *types.Struct:
		for f := range t.Fields() {
			parts = append(parts, f.Name(), typeID(f.Type()))
		}
	case *types.Tuple:
		for v := range t.Variables() {
			parts = append(parts, typeID(v.Type()))
		}
	case *types.Signature:
		return "func" + typeID(t.Params()) + typeID(t.Results())
	case *types.Interface:
		return fmt.Sprint("interface", methodIDs(t))
	}
	return fmt.Sprint(parts)
}

// methodIDs lists a type's method set.
func methodIDs(t types.Type) (ids []string) {
	for m := range types.NewMethodSet(t).Methods() {
		ids = append(ids, methodID(m))
	}
	return ids
}

func methodID(m *types.Selection) string { return m.Obj().Id() + typeID(m.Obj().Type()) }

func typesOf(entry types.Type) (t Types) {
	chare, arg := entryTypes(entry)
	if chare == nil {
		return t
	}
	t.Chare = originID(chare)
	if id := typeID(chare) + ", " + typeID(arg); !strings.Contains(id, unknownType) {
		t.Exact = id
	}
	return t
}

func typeName(t types.Type) string { return types.TypeString(t, (*types.Package).Name) }

// objectKey is as in "example.com/mesh.Cell.Step".
func objectKey(f *types.Func) string {
	if receiver := f.Signature().Recv(); receiver != nil {
		return originID(bare(receiver.Type())) + "." + f.Name()
	}
	return f.Pkg().Path() + "." + f.Name()
}

// methodKey returns the key of a type's method, or "" if it has none of that name.
func methodKey(t types.Type, pkg *types.Package, name string) string {
	if m := types.NewMethodSet(t).Lookup(pkg, name); m != nil {
		return objectKey(m.Obj().(*types.Func))
	}
	return ""
}

// funcKey gives a wrapper or an instance the key of the function that it stands for.
func funcKey(f *ssa.Function) string {
	if f.Origin() != nil {
		f = f.Origin()
	}
	if parent := f.Parent(); parent != nil {
		return fmt.Sprint(funcKey(parent), "$", slices.Index(parent.AnonFuncs, f)+1)
	}
	if object, ok := f.Object().(*types.Func); ok && !isInit(f) {
		return objectKey(object)
	}
	return f.String()
}

func isInit(f *ssa.Function) bool {
	return f.Parent() == nil && f.Signature.Recv() == nil && (f.Name() == "init" || strings.HasPrefix(f.Name(), "init#"))
}

// funcName is as in "mesh.Cell.Step".
func (b *builder) funcName(f *ssa.Function) string {
	if f.Parent() != nil {
		return "at " + b.site(f.Pos()).Line
	}
	return b.pass.Pkg.Name() + strings.TrimPrefix(funcKey(f), b.out.Path)
}

// ParamCell is the cell of a function's parameter. A receiver is the first.
func ParamCell(key string, i int) string { return fmt.Sprint(key, paramMark, i) }

// ParamOwner returns the key of the function whose parameter a cell is, if it is one.
func ParamOwner(cell string) (string, bool) {
	key, _, ok := strings.Cut(cell, paramMark)
	return key, ok
}

// IsParam reports whether a cell is a parameter.
func IsParam(cell string) bool { return strings.Contains(cell, paramMark) }

const paramMark = " parameter "

func resultCell(key string, i int) string { return fmt.Sprint(key, " result ", i) }

func cellOf(p *ssa.Parameter) string { return ParamCell(funcKey(p.Parent()), paramIndex(p)) }

func paramIndex(p *ssa.Parameter) int { return slices.Index(p.Parent().Params, p) }

// fieldOf returns a field of a struct or of a pointer to one, and the name of the struct's type.
// The field is nil if the type is a type parameter.
func fieldOf(t types.Type, i int) (field *types.Var, owner string) {
	if p, ok := t.Underlying().(*types.Pointer); ok {
		t = p.Elem()
	}
	if named, ok := types.Unalias(t).(*types.Named); ok {
		owner = named.Obj().Name()
	}
	if s, ok := t.Underlying().(*types.Struct); ok {
		field = s.Field(i)
	}
	return field, owner
}

func globalName(g *ssa.Global) string { return g.Pkg.Pkg.Name() + "." + g.Name() }
