//go:build long

package task_test

import (
	"os"
	"strconv"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/task"
	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/service/tasks"
)

// mostEntries is the limit of docs/tasks.md.
const mostEntries = 65_531

func init() { programs["full"] = fillLabels }

// fillLabels registers tasks up to the limit, and as many more as its argument says.
func fillLabels() {
	beyond, _ := strconv.Atoi(os.Args[1])
	entries := len(object.NewProgram().Entries()) - 1 // without the body
	for k := range mostEntries - entries - len(tasks.Registered()) + beyond {
		task.Register(adder(k))
	}
	chare.Main(func(c *ctx) error {
		twinsAreToldApart(c)
		recursion(c)
		prioritiesAndHeldMessages(c)
		return nil
	})
}

func TestTasksCountTowardsTheLimitOnEntries(t *testing.T) {
	run := func(beyond, ppn string) jobtest.Result {
		return jobtest.Run(t, jobtest.Job{Program: "full", Args: []string{"+p2", "++ppn", ppn, beyond}})
	}
	for _, ppn := range []string{"1", "2"} {
		run("0", ppn).OK(t)
		run("1", ppn).Fails(t, " entries and 65", " tasks are registered, and the limit is 65531 in all")
	}
}
