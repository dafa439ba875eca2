package main

import (
	"fmt"

	"github.com/charmgo-hpc/charmgo/charmvet/internal/summary"
)

func checkGlobals(p *program) (found []finding) {
	for _, r := range p.roots {
		if r.kind == body || r.kind == request {
			continue
		}
		for _, t := range p.trails(r.Func, summary.Write, summary.Plainly, summary.OffPE, summary.Shared) {
			write := t.end()
			// Another package that guards its variable, as a cache or a logger does, means it to be the process's.
			locked, _ := t.holder()
			if !p.canEdit(write.Site) || locked >= 0 && write.in.Package != r.Package {
				continue
			}
			found = append(found, finding{
				key:    write.Site.ID(),
				sites:  innermostFirst(t.sites(), r.site),
				fault:  fmt.Sprintf("%v writes the package variable %s, which the PEs of a process share and other processes do not see", r, write.What),
				remedy: "keep it in the chare or in a group, or use a Readonly or a reduction",
			})
		}
	}
	return found
}
