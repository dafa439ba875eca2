package summary

import (
	"go/ast"
	"go/types"
	"maps"
	"slices"
	"strings"

	"golang.org/x/tools/go/types/typeutil"
)

// An instance is a generic function, or a method of a generic type, with its type arguments.
type instance struct {
	name *ast.Ident
	key  string
	args *types.TypeList
	in   *Func // nil outside a function
}

// findCargo notes the types that must travel and those that have codecs. Where such a type has a
// type parameter in it, the role passes to the instances of the function around it.
func (b *builder) findCargo() {
	type task struct {
		name  *ast.Ident
		index int
	}
	instances, done := b.instances(), map[task]bool{}
	for before := -1; before < len(done); {
		before = len(done)
		for _, inst := range instances {
			wanted := roles[apiName(inst.key)]
			if callee := b.lookup(inst.key); callee != nil {
				wanted = callee.TypeParams
			}
			for _, i := range slices.Sorted(maps.Keys(wanted)) {
				if !done[task{inst.name, i}] && i < inst.args.Len() {
					done[task{inst.name, i}] = true
					b.cast(inst, inst.args.At(i), wanted[i])
				}
			}
		}
	}
}

func (b *builder) instances() (all []instance) {
	info := b.pass.TypesInfo
	for _, file := range b.pass.Files {
		for _, decl := range file.Decls {
			var in *Func
			if decl, ok := decl.(*ast.FuncDecl); ok {
				in = b.out.Funcs[objectKey(info.Defs[decl.Name].(*types.Func))]
			}
			for node := range ast.Preorder(decl) {
				name, _ := node.(*ast.Ident)
				f, ok := info.Uses[name].(*types.Func)
				if !ok {
					continue
				}
				args := info.Instances[name].TypeArgs
				if receiver := f.Signature().Recv(); receiver != nil {
					if named, ok := bare(receiver.Type()).(*types.Named); ok {
						args = named.TypeArgs()
					}
				}
				if args.Len() > 0 {
					all = append(all, instance{name, objectKey(f), args, in})
				}
			}
		}
	}
	return all
}

// cast gives a type a role.
func (b *builder) cast(inst instance, t types.Type, role Role) {
	passOn := func(p *types.TypeParam) {
		if inst.in == nil {
			return
		}
		if inst.in.TypeParams == nil {
			inst.in.TypeParams = map[int]Role{}
		}
		if inst.in.TypeParams[p.Index()] == "" || role == hasCodec {
			inst.in.TypeParams[p.Index()] = role
		}
	}
	if role == hasCodec {
		if p, ok := bare(t).(*types.TypeParam); ok {
			passOn(p)
		} else {
			b.out.Codecs = append(b.out.Codecs, codecFor(t))
		}
		return
	}
	s := survey{builder: b, passOn: passOn}
	s.visit(t)
	if slices.ContainsFunc(s.shapes, func(shape Shape) bool { return shape.Refused }) {
		s.addMethods()
		b.out.Cargo = append(b.out.Cargo, Cargo{b.site(inst.name.Pos()), role, s.shapes})
	}
}

func codecFor(t types.Type) Codec {
	if is[*types.Interface](t) {
		return Codec{Methods: methodIDs(t)}
	}
	if pointer, ok := t.Underlying().(*types.Pointer); ok {
		t = pointer.Elem()
	}
	if id := typeID(t); !strings.Contains(id, unknownType) {
		return Codec{Type: id}
	}
	return Codec{Type: originID(t)}
}

// A survey lists the types that the runtime would copy for one.
type survey struct {
	*builder
	passOn  func(*types.TypeParam)
	indices typeutil.Map
	types   []types.Type
	shapes  []Shape
}

func (s *survey) visit(t types.Type) int {
	t = types.Unalias(t)
	if i, ok := s.indices.At(t).(int); ok {
		return i
	}
	i, form := len(s.shapes), formOf(t)
	s.indices.Set(t, i)
	s.types = append(s.types, t)
	s.shapes = append(s.shapes, Shape{ID: typeID(t), Name: typeName(t), Origin: originID(t), Refused: form == refused})
	if named, ok := t.(*types.Named); ok && named.Obj().Exported() {
		s.shapes[i].Package = named.Obj().Pkg().Path()
	}
	if p, ok := t.(*types.TypeParam); ok {
		s.passOn(p)
	}
	for _, p := range partsOf(t) {
		if form != byParts || p.skipped {
			continue
		}
		link := Part{Path: p.path, Shape: s.visit(p.typ)}
		if f := p.field; f != nil && f.Pkg() == s.pass.Pkg && types.Identical(f.Type(), f.Origin().Type()) {
			link.Field = s.site(f.Pos())
		}
		s.shapes[i].Parts = append(s.shapes[i].Parts, link)
	}
	return i
}

// addMethods adds what is needed to tell whether an interface's codec covers each type.
func (s *survey) addMethods() {
	for i, t := range s.types {
		shape := &s.shapes[i]
		for m := range types.NewMethodSet(types.NewPointer(t)).Methods() {
			shape.Methods = append(shape.Methods, methodID(m))
			if len(m.Index()) == 1 && m.Obj().Exported() { // reflection shows the runtime no others
				shape.Declared = append(shape.Declared, methodID(m))
			}
		}
		for _, field := range embedded(t) {
			shape.Embedded = append(shape.Embedded, union(methodIDs(field), methodIDs(types.NewPointer(field))))
		}
	}
}
