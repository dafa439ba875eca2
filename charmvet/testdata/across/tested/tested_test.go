package tested_test

import (
	"testing"

	"example.com/vetted/across/tested"
	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
)

func TestCell(t *testing.T) {
	chare.Entry((*tested.Cell).Init)
	charetest.Run(t, charetest.Config{}, func(c *chare.Ctx) error {
		cell := chare.New(c, (*tested.Cell).Init, 0)
		chare.Send(c, cell, (*tested.Cell).Step, 0) // want unregistered `tested.Cell.Step`
		chare.WaitQuiescence(c)
		return nil
	})
}
