package main

import (
	"maps"
	"slices"
	"strings"

	"golang.org/x/tools/go/analysis"

	"github.com/charmgo-hpc/charmgo/charmvet/internal/summary"
)

// A program is a package together with all that it imports.
type program struct {
	pass     *analysis.Pass
	whole    bool // no other package can add to it
	packages map[string]*summary.Package
	funcs    map[string]*summary.Func
	ordered  []*summary.Func
	inflows  map[string][]summary.Value // by cell
	asValue  map[string]bool            // the keys of the functions that are put in some cell
	mentions []summary.Mention
	cargo    []summary.Cargo
	codecs   []summary.Codec
	escaped  []summary.Ref
	roots    []root
}

func newProgram(pass *analysis.Pass, packages map[string]*summary.Package) *program {
	p := &program{
		pass: pass, packages: packages, funcs: map[string]*summary.Func{}, inflows: map[string][]summary.Value{},
		asValue: map[string]bool{}, whole: pass.Pkg.Name() == "main" || strings.HasSuffix(pass.Pkg.Name(), "_test"),
	}
	for _, path := range slices.Sorted(maps.Keys(packages)) {
		pkg := packages[path]
		maps.Copy(p.funcs, pkg.Funcs)
		p.mentions = append(p.mentions, pkg.Mentions...)
		p.cargo = append(p.cargo, pkg.Cargo...)
		p.codecs = append(p.codecs, pkg.Codecs...)
		for _, flow := range pkg.Flows {
			p.inflows[flow.To] = append(p.inflows[flow.To], flow.From)
			for _, ref := range flow.From.Refs {
				p.asValue[ref.Key] = true
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(p.funcs)) {
		p.ordered = append(p.ordered, p.funcs[key])
	}
	p.escaped = p.resolve(summary.Value{Cells: []string{summary.Escaped}}).refs
	p.escaped = slices.DeleteFunc(p.escaped, func(r summary.Ref) bool { return !r.IsEntry })
	p.findRoots()
	return p
}

// An origin is all that is seen to reach a value.
type origin struct {
	refs    []summary.Ref
	cells   []string
	unknown bool
}

func (p *program) resolve(v summary.Value) (o origin) {
	seen, found := map[string]bool{}, map[summary.Ref]bool{}
	for next := []summary.Value{v}; len(next) > 0; next = next[1:] {
		o.unknown = o.unknown || next[0].Unknown
		for _, ref := range next[0].Refs {
			if !found[ref] {
				found[ref] = true
				o.refs = append(o.refs, ref)
			}
		}
		for _, cell := range next[0].Cells {
			if !seen[cell] {
				seen[cell] = true
				o.cells = append(o.cells, cell)
				next = append(next, p.inflows[cell]...)
			}
		}
	}
	return o
}

// surely returns the functions that are seen to reach a mention.
func (p *program) surely(m summary.Mention) []summary.Ref {
	return slices.DeleteFunc(p.resolve(m.Value).refs, func(r summary.Ref) bool { return !r.Types.Fit(m.Types) })
}

// possibly adds those that may reach it unseen.
func (p *program) possibly(m summary.Mention) []summary.Ref {
	refs := p.surely(m)
	if o := p.resolve(m.Value); o.unknown || slices.ContainsFunc(o.cells, p.isOpen) {
		for _, r := range p.escaped {
			if r.Types.Fit(m.Types) {
				refs = append(refs, r)
			}
		}
	}
	return refs
}

// isOpen reports whether a cell may be set unseen: through a pointer, an interface or a func value.
func (p *program) isOpen(cell string) bool {
	key, isParam := summary.ParamOwner(cell)
	return !isParam || p.funcs[key].Method || p.asValue[key]
}

// An entrySet answers whether an entry may be one of those in it.
type entrySet map[string][]summary.Ref

func (s entrySet) add(refs ...summary.Ref) {
	for _, r := range refs {
		s[r.Key] = append(s[r.Key], r)
	}
}

func (s entrySet) has(r summary.Ref) bool {
	return slices.ContainsFunc(s[r.Key], func(other summary.Ref) bool { return other.Made == r.Made && other.Types.Fit(r.Types) })
}

// mayBeChanged reports whether a package that is not in view could get hold of an entry's value or handle.
func (p *program) mayBeChanged(r summary.Ref) bool { return !p.whole && slices.Contains(p.escaped, r) }

// reachable returns the keys of the functions that are named, directly or not, by those that start holds for.
// It does not enter those that avoid holds for, which may be nil.
func (p *program) reachable(start, avoid func(*summary.Func) bool) map[string]bool {
	reached := map[string]bool{}
	var next []string
	for _, f := range p.ordered {
		if start(f) {
			next = append(next, f.Key)
		}
	}
	for ; len(next) > 0; next = next[1:] {
		if f := p.funcs[next[0]]; f != nil && !reached[f.Key] && (avoid == nil || !avoid(f)) {
			reached[f.Key] = true
			next = append(next, f.Names...)
		}
	}
	return reached
}

// takesCtx reports whether a function can run only in a job.
func takesCtx(f *summary.Func) bool {
	return slices.ContainsFunc(f.Params, func(param summary.Param) bool { return param.IsCtx })
}

// canEdit reports whether a site is in code that the program's author can change.
func (p *program) canEdit(s summary.Site) bool { return p.isHere(s) || p.packages[s.Package].Editable }
