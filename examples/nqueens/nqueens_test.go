package main

import (
	"fmt"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
)

// A busy chare keeps the job from ever being quiescent.
type busy struct{}

func init() { chare.Entry((*busy).Spin) }

func (*busy) Spin(c *chare.Ctx, _ chare.None) {
	chare.Send(c, chare.Self[busy](c), (*busy).Spin, chare.None{})
}

func TestTheSearchEndsBesideOtherWork(t *testing.T) {
	charetest.Run(t, charetest.Config{Seeds: 5, MaxSteps: 2_000_000}, func(c *chare.Ctx) error {
		chare.New(c, (*busy).Spin, chare.None{})
		if got := count(c, 6, 3); got != 4 {
			return fmt.Errorf("got %d solutions, want 4", got)
		}
		return nil
	})
}
