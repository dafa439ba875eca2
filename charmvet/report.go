package main

import (
	"cmp"
	"go/token"
	"regexp"
	"slices"

	"golang.org/x/tools/go/analysis"

	"github.com/charmgo-hpc/charmgo/charmvet/internal/summary"
)

// A finding is reported by the first package that has enough in view to be sure of it.
type finding struct {
	key           string         // the same in every package that finds it
	sites         []summary.Site // where it could be shown, best first
	fault, remedy string
}

func (p *program) report(c check, reported map[string]bool) (all []analysis.Diagnostic) {
	for _, f := range c.run(p) {
		key := c.name + " " + f.key
		if reported[key] {
			continue
		}
		reported[key] = true
		if f.sites[0].Ignored || p.place(f).Ignored {
			continue
		}
		// A call into another package is one thing to mend, however much lies behind it.
		if at := p.place(f); p.isHere(at) && at != f.sites[0] && isTaken(all, at.Pos()) {
			continue
		}
		message := f.fault + "; " + f.remedy
		if !p.isHere(f.sites[0]) {
			message = f.sites[0].Line + ": " + message
		}
		all = append(all, analysis.Diagnostic{Pos: p.position(p.place(f)), Message: p.unqualify(message)})
	}
	slices.SortStableFunc(all, func(a, b analysis.Diagnostic) int { return cmp.Compare(a.Pos, b.Pos) })
	return all
}

func isTaken(all []analysis.Diagnostic, pos token.Pos) bool {
	return slices.ContainsFunc(all, func(d analysis.Diagnostic) bool { return d.Pos == pos })
}

func (p *program) isHere(s summary.Site) bool { return s.Package == p.pass.Pkg.Path() }

// place returns the first site in this package or, if there is none, the best.
func (p *program) place(f finding) summary.Site {
	return f.sites[max(slices.IndexFunc(f.sites, p.isHere), 0)]
}

// position is that of a site or, for one in another package, of the import that leads there.
func (p *program) position(s summary.Site) token.Pos {
	if p.isHere(s) {
		return s.Pos()
	}
	for _, file := range p.pass.Files {
		for _, spec := range file.Imports {
			var below knowledge
			if name := p.pass.TypesInfo.PkgNameOf(spec); name != nil {
				p.pass.ImportPackageFact(name.Imported(), &below)
			}
			if below.Packages[s.Package] != nil {
				return spec.Pos()
			}
		}
	}
	return p.pass.Files[0].Package
}

// unqualify spells this package's names as its own source does.
func (p *program) unqualify(message string) string {
	qualifier := regexp.MustCompile(`(^|[ (*\[\],])` + regexp.QuoteMeta(p.pass.Pkg.Name()) + `\.`)
	return qualifier.ReplaceAllString(message, "$1")
}

// innermostFirst returns a trail's sites from its end, and then some others.
func innermostFirst(trail []summary.Site, others ...summary.Site) []summary.Site {
	sites := slices.Clone(trail)
	slices.Reverse(sites)
	return append(sites, others...)
}
