package main

import (
	"fmt"

	"github.com/charmgo-hpc/charmgo/charmvet/internal/summary"
)

func checkReceivers(p *program) (found []finding) {
	roots := map[string]root{}
	for _, r := range p.roots {
		if r.hasState() {
			roots[r.Key] = r
		}
	}
	onPE := p.reachable(takesCtx, nil)
	for _, f := range p.ordered {
		r, isRoot := roots[f.Key]
		for _, w := range f.CopyWrites {
			// A helper that reads what it wrote may be using its copy as scratch. An entry's is the chare's state.
			if !onPE[f.Key] || w.Read && !isRoot || !p.canEdit(w.Site) {
				continue
			}
			found = append(found, finding{
				key:    w.Site.ID(),
				sites:  []summary.Site{w.Site, r.site},
				fault:  fmt.Sprintf("%s has a value receiver, so this write to %s is lost when it returns", f.Name, w.What),
				remedy: "give it a pointer receiver",
			})
		}
	}
	return found
}
