// Charmvet finds mistakes in programs that use package chare, before they run.
//
//	go -C charmvet install .
//	go vet -vettool="$(command -v charmvet)" ./...
//
// docs/charmvet.md lists the checks.
package main

import (
	"maps"
	"os"
	"reflect"
	"slices"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/analysis/unitchecker"

	"github.com/charmgo-hpc/charmgo/charmvet/internal/summary"
)

// A check finds one kind of mistake. Its name is also the flag that turns it off.
type check struct {
	name, doc string
	run       func(*program) []finding
}

var checks = []check{
	{"unregistered", "report an entry that is used but not registered", checkUnregistered},
	{"wait", "report a wait that an entry without Threaded can reach", checkWaits},
	{"travel", "report an argument or state that cannot travel", checkTravel},
	{"receiver", "report a value receiver that writes to its copy", checkReceivers},
	{"ctx", "report a Ctx that is kept, or used on another goroutine", checkCtx},
	{"mutex", "report a mutex that is held across a wait", checkMutexes},
	{"global", "report an entry that writes a package variable", checkGlobals},
	{"block", "report an entry that blocks its PE", checkBlocking},
	{"borrowed", "report a Borrowed slice that is kept", checkBorrowed},
}

func main() {
	var analyzers []*analysis.Analyzer
	for _, c := range checks {
		analyzers = append(analyzers, &analysis.Analyzer{
			Name: c.name, Doc: c.doc, Requires: []*analysis.Analyzer{core},
			Run: func(pass *analysis.Pass) (any, error) {
				for _, d := range pass.ResultOf[core].(diagnostics)[c.name] {
					pass.Report(d)
				}
				return nil, nil
			},
		})
	}
	os.Args = reportOnImports(os.Args)
	unitchecker.Main(analyzers...)
}

// core runs all the checks, so that they share one fact. The others only pick their findings.
var core = &analysis.Analyzer{
	Name:       "charmvet",
	Doc:        "check a package together with all that it imports",
	Run:        analyse,
	FactTypes:  []analysis.Fact{new(knowledge)},
	ResultType: reflect.TypeFor[diagnostics](),
}

// diagnostics has those of each check, by its name.
type diagnostics map[string][]analysis.Diagnostic

// knowledge is of a package and of all below it, since a package gets only the facts of its direct imports.
type knowledge struct {
	Packages map[string]*summary.Package
	Reported map[string]bool // the keys of the findings
}

func (*knowledge) AFact() {}

func analyse(pass *analysis.Pass) (any, error) {
	known := &knowledge{map[string]*summary.Package{}, map[string]bool{}}
	for _, imported := range pass.Pkg.Imports() {
		var below knowledge
		pass.ImportPackageFact(imported, &below)
		maps.Copy(known.Packages, below.Packages)
		maps.Copy(known.Reported, below.Reported)
	}
	found := diagnostics{}
	own := summary.Of(pass, slices.Collect(maps.Values(known.Packages)))
	if own == nil {
		return found, nil
	}
	known.Packages[own.Path] = own
	if own.UsesChare {
		p := newProgram(pass, known.Packages)
		for _, c := range checks {
			found[c.name] = p.report(c, known.Reported)
		}
	}
	pass.ExportPackageFact(known)
	return found, nil
}
