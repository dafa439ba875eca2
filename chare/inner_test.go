package chare_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
)

func init() {
	inner := func(pes int) error {
		return chare.Run(chare.Config{PEs: pes}, func(c *ctx) error {
			fmt.Println("inner job of", c.NumNodes())
			return nil
		})
	}
	for name, pes := range map[string]int{"sized inner jobs": 1, "unsized inner jobs": 0} {
		programs[name] = func() {
			if err := inner(pes); err != nil {
				panic(err)
			}
			chare.Main(func(c *ctx) error {
				fmt.Println("outer job of", c.NumNodes())
				return inner(0)
			})
		}
	}
}

func TestRunBeforeAndInsideMain(t *testing.T) {
	for program, warnings := range map[string]int{"sized inner jobs": 0, "unsized inner jobs": 1} {
		r := jobtest.Run(t, jobtest.Job{Program: program, Args: []string{"+p2"}})
		out := r.OK(t)
		if strings.Count(out, "inner job of 1") != 3 || strings.Count(out, "outer job of 2") != 1 || strings.Count(r.Stderr, "\n") != warnings {
			t.Errorf("%s: want %d warnings, got %v", program, warnings, r)
		}
	}
}
