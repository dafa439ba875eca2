package summary

import (
	"go/ast"
	"go/token"
	"go/types"
	"maps"
	"slices"
	"strings"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/ssa"
)

type builder struct {
	pass     *analysis.Pass
	out      *Package
	imported map[string]*Func
	pending  map[string]*ssa.Function // declarations whose summary has not been begun
	ignored  map[line]bool
	refs     map[*ssa.Function]Ref
}

// Of summarises the package of a pass, given the summaries of all that it imports. It returns nil
// for the runtime, the standard library, and a dependency that does not use package chare: how
// those block or share memory is their own business.
func Of(pass *analysis.Pass, imported []*Package) *Package {
	out := &Package{Path: pass.Pkg.Path(), Editable: isEditable(pass), Funcs: map[string]*Func{}}
	out.UsesChare = slices.ContainsFunc(imported, func(p *Package) bool { return p.UsesChare }) ||
		slices.ContainsFunc(pass.Pkg.Imports(), func(p *types.Package) bool { return strings.HasPrefix(p.Path()+"/", CharePath+"/") })
	if isRuntime(out.Path) || !out.UsesChare && !out.Editable {
		return nil
	}
	b := &builder{
		pass: pass, out: out, imported: map[string]*Func{}, pending: map[string]*ssa.Function{},
		ignored: map[line]bool{}, refs: map[*ssa.Function]Ref{},
	}
	for _, p := range imported {
		maps.Copy(b.imported, p.Funcs)
	}
	for _, file := range pass.Files {
		b.findIgnored(file)
	}
	declared := declarations(pass)
	for _, f := range declared {
		b.pending[funcKey(f)] = f
	}
	for _, f := range declared {
		summary := b.lookup(funcKey(f))
		if decl, ok := f.Syntax().(*ast.FuncDecl); ok {
			summary.CopyWrites = b.copyWrites(decl)
		}
	}
	b.findCargo()
	return out
}

func isEditable(pass *analysis.Pass) bool {
	if m := pass.Module; m != nil && m.Path != "" {
		return m.Version == "" && m.Path != "std" && m.Path != "cmd"
	}
	return pass.Pkg.Path() == "command-line-arguments"
}

// declarations builds the package's functions, and the one that sets its variables. The analyzer
// buildssa would do that for every dependency, too.
func declarations(pass *analysis.Pass) []*ssa.Function {
	program := ssa.NewProgram(pass.Fset, 0)
	for _, p := range pass.Pkg.Imports() {
		program.CreatePackage(p, nil, nil, true)
	}
	pkg := program.CreatePackage(pass.Pkg, pass.Files, pass.TypesInfo, false)
	pkg.Build()
	all := []*ssa.Function{pkg.Func("init")}
	for _, file := range pass.Files {
		for _, decl := range file.Decls {
			if decl, ok := decl.(*ast.FuncDecl); ok && decl.Name.Name != "_" {
				all = append(all, program.FuncValue(pass.TypesInfo.Defs[decl.Name].(*types.Func)))
			}
		}
	}
	return all
}

// lookup returns a function's summary, or nil if it has none. Callees are summarised on demand, so
// one in a cycle of calls is seen unfinished, which can only hide a finding.
func (b *builder) lookup(key string) *Func {
	if f := b.pending[key]; f != nil {
		delete(b.pending, key)
		b.summarise(f)
	}
	if f := b.out.Funcs[key]; f != nil {
		return f
	}
	return b.imported[key]
}

func (b *builder) summarise(top *ssa.Function) {
	u := newUnit(b, top)
	for _, f := range u.funcs {
		b.out.Funcs[funcKey(f)] = b.describe(f, top)
	}
	for _, f := range u.funcs {
		u.findFlows(f)
		u.findMentions(f)
		u.findSteps(f, u.findLocks(f))
	}
	u.findFates(ctxs)
	u.findFates(borrowable)
}

func (b *builder) describe(f, top *ssa.Function) *Func {
	inTest := strings.HasSuffix(b.lineOf(f.Pos()).file, "_test.go")
	receiver := f.Signature.Recv()
	out := &Func{
		Key: funcKey(f), Name: b.funcName(f), Top: funcKey(top), Package: b.out.Path, Method: receiver != nil,
		Starts: f == top && receiver == nil && (isInit(f) || f.Name() == "main" || inTest),
		Public: f == top && token.IsExported(f.Name()) && !inTest && b.pass.Pkg.Name() != "main",
	}
	if receiver != nil {
		named, ok := bare(receiver.Type()).(*types.Named)
		out.Public = out.Public && ok && b.isNameable(named)
	}
	for _, p := range f.Params {
		out.Params = append(out.Params, Param{IsCtx: isCtx(p.Type()), HasSlice: borrowable.isIn(p.Type())})
	}
	return out
}

// isNameable reports whether another package can spell a type of this one, or one that embeds it.
func (b *builder) isNameable(t *types.Named) bool {
	scope := b.pass.Pkg.Scope()
	return slices.ContainsFunc(scope.Names(), func(name string) bool {
		other, ok := scope.Lookup(name).(*types.TypeName)
		if !ok || !other.Exported() {
			return false
		}
		isT := func(other types.Type) bool { return originID(bare(other)) == originID(t) }
		return isT(other.Type()) || slices.ContainsFunc(embedded(other.Type()), isT)
	})
}
