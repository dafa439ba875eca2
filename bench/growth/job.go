package main

import (
	"fmt"
	"os"
	"slices"
	"strconv"

	"github.com/charmgo-hpc/charmgo/chare"
)

// jobFlag makes the command one of its own jobs. A kind's name, n and a folder follow it.
const jobFlag = "-job"

// kind is a job whose work should be in proportion to n. Mostly it makes n things, and then n calls
// beside them.
type kind struct {
	name     string
	register func(i int) // is called n times before the job
	body     func(c *chare.Ctx, n int)
	options  string
	restarts bool // the job ends with a checkpoint, and a second one restarts from that
	most     int  // the limit of n, if it has one
}

func runJob(args []string) {
	i, n, err := -1, 0, error(nil)
	if len(args) >= 3 {
		i = slices.IndexFunc(kinds, func(k kind) bool { return k.name == args[0] })
		n, err = strconv.Atoi(args[1])
	}
	if i < 0 || err != nil {
		fmt.Fprintln(os.Stderr, "growth:", jobFlag, "needs a kind, a number and a folder")
		os.Exit(2)
	}
	k, dir := kinds[i], args[2]
	k.registerAll(n)
	chare.Main(func(c *chare.Ctx) error { return k.run(c, n, dir) })
}

func (k kind) registerAll(n int) {
	for i := 0; i < n && k.register != nil; i++ {
		k.register(i)
	}
}

func (k kind) run(c *chare.Ctx, n int, dir string) error {
	if chare.Restored(c, new(int)) || k.body == nil {
		return nil
	}
	k.body(c, n)
	chare.WaitQuiescence(c)
	if k.restarts {
		return chare.Checkpoint(c, dir, n)
	}
	return nil
}
