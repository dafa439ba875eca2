package main

import (
	"fmt"

	"github.com/charmgo-hpc/charmgo/charmvet/internal/summary"
)

func checkBlocking(p *program) (found []finding) {
	for _, r := range p.roots {
		for _, t := range p.trails(r.Func, summary.Block, summary.Plainly, summary.Once, summary.Shared) {
			block := t.end()
			// The body may have nothing to hold up, but a call through a Client can need the very PE that it blocks.
			if !p.canEdit(block.Site) || r.kind == body && block.What != "chare.Ask" && block.What != "chare.Client.Do" {
				continue
			}
			remedy := "do that in chare.Go, or use a future or a chare.Channel"
			switch block.What {
			case "time.Sleep":
				remedy = "use Ctx.After, or sleep in chare.Go"
			case "chare.Ask":
				remedy = "use chare.Call, or call it in chare.Go"
			case "chare.Client.Do", "chare.Client.Close":
				remedy = "call it in chare.Go"
			}
			found = append(found, finding{
				key:    block.Site.ID(),
				sites:  innermostFirst(t.sites(), r.site),
				fault:  fmt.Sprintf("%v blocks its whole PE in %s", r, block.What),
				remedy: remedy,
			})
		}
	}
	return found
}
