package main

import (
	"fmt"
	"slices"

	"github.com/charmgo-hpc/charmgo/charmvet/internal/summary"
)

func checkMutexes(p *program) (found []finding) {
	for _, f := range p.ordered {
		if f.Package != p.pass.Pkg.Path() {
			continue
		}
		for _, t := range p.trails(f, summary.Wait, summary.Plainly, summary.Once) {
			at, held := t.holder()
			if at < 0 {
				continue
			}
			// A helper that runs a func under its lock is sound. The fault is in that func.
			if slices.ContainsFunc(t[at].Callee.Cells, summary.IsParam) {
				at++
			}
			found = append(found, finding{
				key:    t[at].Site.ID(),
				sites:  innermostFirst(t.sites()[:at+1]),
				fault:  fmt.Sprintf("%s is held across a wait in %s%s, so a method that locks it meanwhile can block the PE for ever", held[0], t.end().What, t.via(at)),
				remedy: "unlock it before the wait",
			})
		}
	}
	return found
}
