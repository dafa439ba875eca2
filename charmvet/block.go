package main

import (
	"fmt"
	"strings"

	"github.com/charmgo-hpc/charmgo/charmvet/internal/summary"
)

func checkBlocking(p *program) (found []finding) {
	for _, r := range p.roots {
		if r.kind == body {
			continue
		}
		for _, t := range p.trails(r.Func, summary.Block, summary.Plainly, summary.Once) {
			block := t.end()
			if !p.canEdit(block.Site) {
				continue
			}
			remedy := "do that in chare.Go, or use a future or a chare.Channel"
			if block.What == "time.Sleep" {
				remedy = "use Ctx.After, or sleep in chare.Go"
			} else if strings.HasPrefix(block.What, "chare.") {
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
