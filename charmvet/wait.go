package main

import (
	"fmt"

	"github.com/charmgo-hpc/charmgo/charmvet/internal/summary"
)

func checkWaits(p *program) (found []finding) {
	for _, r := range p.roots {
		var fault, remedy string
		switch {
		case r.kind == entry && r.registered && !r.threaded && !p.mayBeChanged(r.ref):
			fault, remedy = "is not threaded, but waits", fmt.Sprintf("register it with %s.Threaded()", registration(r.ref))
			if r.borrowed {
				remedy += ", in place of Borrowed()"
			}
		case r.kind == hook || r.kind == guard:
			fault, remedy = "cannot wait, but does", "send the chare a threaded entry, and wait there"
		default:
			continue
		}
		for _, t := range p.trails(r.Func, summary.Wait, summary.Plainly, summary.Once) {
			// The fault is the entry's, so it is shown there and not in a helper that others may share.
			last := 0
			for i, h := range t {
				if h.in.Top == r.Top {
					last = i
				}
			}
			f := finding{
				key:    r.Key + t[last].Site.ID(),
				sites:  append(t.sites()[last:], r.site),
				fault:  fmt.Sprintf("%v %s in %s%s", r, fault, t.end().What, t.via(last)),
				remedy: remedy,
			}
			if t.end().What == "chare.Checkpoint" {
				f.remedy = "only the body may call that"
			}
			found = append(found, f)
		}
	}
	return found
}
