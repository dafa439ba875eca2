// Count prints how often it has run. It saves only a root, so its types fit any program.
package main

import (
	"fmt"
	"os"

	"github.com/charmgo-hpc/charmgo/chare"
)

func main() {
	chare.Main(func(c *chare.Ctx) error {
		var runs int
		chare.Restored(c, &runs)
		fmt.Print(runs + 1)
		return chare.Checkpoint(c, os.Args[1], runs+1)
	})
}
