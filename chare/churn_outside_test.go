package chare_test

import (
	"context"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/internal/object"
)

// This file has what comes from outside the job: clients' calls, and the request to stop.

var (
	churnAsks  = newChurnKind("Ask and Do")
	churnStops = newChurnKind("OnStop")
)

func init() {
	addChurnTaskTypes(
		churnTaskType{kind: churnAsks, draw: drawChurnGet, run: (*churnCell).askFromOutside, threaded: true},
		churnTaskType{kind: churnStops, draw: drawChurnStop, run: (*churnCell).awaitStop},
	)
	chare.Entry((*churnCell).Stopped)
	chare.Entry((*churnStopper).Stop)
}

func (cell *churnCell) askFromOutside(c *ctx, t churnTask) {
	if (*object.Context)(c).Check().Job().Simulated { // it has no goroutines, so only the real jobs have clients
		cell.callAndGet(c, t)
		return
	}
	cl, to := chare.NewClient(c), churnCellAt(c, t.To)
	var asked, done churnResult
	errs := chare.Go(c, func() (errs [3]error) {
		asked, errs[0] = chare.Ask(context.Background(), cl, to, (*churnCell).Answer, t, churnPriority(t.Priority)...)
		errs[1] = cl.Do(context.Background(), func(c *ctx) error {
			done = t.call(c, (*churnCell).Answer).Get(c)
			return nil
		})
		errs[2] = cl.Close()
		return errs
	}).Get(c)
	expect(c, "the errors of Ask, Do and Close", errs, [3]error{})
	expect(c, "the result of Do", done, asked)
	cell.Result(c, asked)
}

// The request comes at the script's end, so the callbacks of an earlier run are never sent.
func drawChurnStop(g *churnGenerator, _ int, t *churnTask) bool {
	if g.nearCheckpoint() {
		return false
	}
	t.To = g.permanentKey()
	if g.run == len(g.pes)-1 {
		g.expect(t.Kind, t.To)
	}
	return true
}

func (*churnCell) awaitStop(c *ctx, t churnTask) {
	chare.OnStop(c, chare.To(churnCellAt(c, t.To), (*churnCell).Stopped, churnPriority(t.Priority)...))
}

func (cell *churnCell) Stopped(c *ctx, _ none) { cell.note(c, churnStops, cell.key) }

// A churnStopper does in its process what a signal would.
type churnStopper struct{}

func (*churnStopper) Stop(c *ctx, _ none) {
	(*object.Context)(c).Check().Job().AskToStop()
	expect(c, "the error of the context", c.Context().Err(), context.Canceled)
}
