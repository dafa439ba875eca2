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
	mentions []summary.Mention
	cargo    []summary.Cargo
	codecs   []summary.Codec
	escaped  []summary.Ref
	roots    []root
}

func newProgram(pass *analysis.Pass, packages map[string]*summary.Package) *program {
	p := &program{
		pass: pass, packages: packages, funcs: map[string]*summary.Func{}, inflows: map[string][]summary.Value{},
		whole: pass.Pkg.Name() == "main" || strings.HasSuffix(pass.Pkg.Name(), "_test"),
	}
	for _, path := range slices.Sorted(maps.Keys(packages)) {
		pkg := packages[path]
		maps.Copy(p.funcs, pkg.Funcs)
		p.mentions = append(p.mentions, pkg.Mentions...)
		p.cargo = append(p.cargo, pkg.Cargo...)
		p.codecs = append(p.codecs, pkg.Codecs...)
		for _, flow := range pkg.Flows {
			p.inflows[flow.To] = append(p.inflows[flow.To], flow.From)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(p.funcs)) {
		p.ordered = append(p.ordered, p.funcs[key])
	}
	p.escaped, _ = p.resolve(summary.Value{Cells: []string{summary.Escaped}})
	p.escaped = slices.DeleteFunc(p.escaped, func(r summary.Ref) bool { return !r.IsEntry })
	p.findRoots()
	return p
}

// resolve returns the functions that are seen to reach a value, and whether those are all.
func (p *program) resolve(v summary.Value) (refs []summary.Ref, all bool) {
	all = true
	seen, found := map[string]bool{}, map[summary.Ref]bool{}
	for next := []summary.Value{v}; len(next) > 0; next = next[1:] {
		all = all && !next[0].Unknown
		for _, ref := range next[0].Refs {
			if !found[ref] {
				found[ref] = true
				refs = append(refs, ref)
			}
		}
		for _, cell := range next[0].Cells {
			if !seen[cell] {
				seen[cell] = true
				next = append(next, p.inflows[cell]...)
			}
		}
	}
	return refs, all
}

// surely returns the functions that are seen to reach a mention.
func (p *program) surely(m summary.Mention) []summary.Ref {
	refs, _ := p.resolve(m.Value)
	return slices.DeleteFunc(refs, func(r summary.Ref) bool { return !compatible(r.Types, m.Types) })
}

// possibly adds those that may reach it unseen.
func (p *program) possibly(m summary.Mention) []summary.Ref {
	refs := p.surely(m)
	if m.Value.Unknown || len(m.Value.Cells) > 0 {
		for _, r := range p.escaped {
			if compatible(r.Types, m.Types) {
				refs = append(refs, r)
			}
		}
	}
	return refs
}

// compatible compares the types of entries, which are empty in generic code.
func compatible(a, b string) bool { return a == b || a == "" || b == "" }

// An entrySet answers whether an entry may be one of those in it.
type entrySet map[string][]summary.Ref

func (s entrySet) add(refs ...summary.Ref) {
	for _, r := range refs {
		s[r.Key] = append(s[r.Key], r)
	}
}

func (s entrySet) has(r summary.Ref) bool {
	return slices.ContainsFunc(s[r.Key], func(other summary.Ref) bool { return other.Made == r.Made && compatible(other.Types, r.Types) })
}

// mayBeChanged reports whether a package that is not in view could get hold of an entry's value or handle.
func (p *program) mayBeChanged(r summary.Ref) bool { return !p.whole && slices.Contains(p.escaped, r) }

// reachable returns the keys of the functions that are named, directly or not, by those that start holds for.
func (p *program) reachable(start func(*summary.Func) bool) map[string]bool {
	reached := map[string]bool{}
	var next []string
	for _, f := range p.ordered {
		if start(f) {
			next = append(next, f.Key)
		}
	}
	for ; len(next) > 0; next = next[1:] {
		if f := p.funcs[next[0]]; f != nil && !reached[f.Key] {
			reached[f.Key] = true
			next = append(next, f.Names...)
		}
	}
	return reached
}

// canEdit reports whether a site is in code that the program's author can change.
func (p *program) canEdit(s summary.Site) bool { return p.isHere(s) || p.packages[s.Package].Editable }
