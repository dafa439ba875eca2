package main

import (
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
)

// The cells check their values themselves, and a lost message is a deadlock.
func TestEachPairOfStylesRuns(t *testing.T) {
	for first := range words {
		for second := range words {
			if first <= second && (words[first]|words[second])&(threaded|priority) != threaded|priority {
				err := chare.Run(chare.Config{PEs: 2}, func(c *chare.Ctx) error { return run(c, []string{first + "+" + second, "3"}) })
				if err != nil {
					t.Errorf("%s+%s: %v", first, second, err)
				}
			}
		}
	}
}

func TestMixesRunInAnyOrderOfMessages(t *testing.T) {
	for _, mix := range []string{"two+balanced+moved+tagged+priority", "sparse+moved+nested+threaded"} {
		charetest.Run(t, charetest.Config{PEs: 3, Seeds: 2}, func(c *chare.Ctx) error { return run(c, []string{mix, "3"}) })
	}
}

func TestBadArgumentsAreRefused(t *testing.T) {
	for _, args := range [][]string{{}, {"plain"}, {"plain+other", "1"}, {"plain", "0"}, {"threaded+priority", "1"}} {
		if _, _, err := parse(args); err == nil {
			t.Errorf("%v was taken", args)
		}
	}
}
