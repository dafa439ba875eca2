package main

import (
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
)

// The program checks the matrix itself.
func TestEachWayTransposes(t *testing.T) {
	for _, args := range [][]string{{"1", "1"}, {"paced", "2", "4"}, {"naive", "1", "4"}} {
		if err := chare.Run(chare.Config{PEs: 2}, func(c *chare.Ctx) error { return run(c, args) }); err != nil {
			t.Errorf("%v: %v", args, err)
		}
	}
}

func TestBadArgumentsAreRefused(t *testing.T) {
	for _, args := range [][]string{{}, {"other", "1", "1"}, {"0", "1"}, {"1", "3"}, {"1", "64"}} {
		if chare.Run(chare.Config{PEs: 2}, func(c *chare.Ctx) error { return run(c, args) }) == nil {
			t.Errorf("%v was taken", args)
		}
	}
}
