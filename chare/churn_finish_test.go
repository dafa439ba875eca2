package chare_test

import (
	"github.com/charmgo-hpc/charmgo/chare"
)

// This file has Finish. Some tasks wait for a little work of their own. And some scripts run inside
// one Finish, so that every feature has to account for what it keeps: the job deadlocks if a count is
// never made good, and aborts if one comes after the end.

var (
	churnFinishes     = newChurnKind("Finish")
	churnInsideFinish = newChurnKind("a script inside a Finish")
)

func init() {
	addChurnTaskTypes(churnTaskType{kind: churnFinishes, draw: drawChurnFinish, run: (*churnCell).finishRelay, threaded: true})
	chare.Entry((*churnCell).PassBaton)
}

func churnInFinish(c *ctx, script churnScript, dir string) error {
	chare.Finish(c, func() {
		switch saved, err := churnSteps(c, script, dir); {
		case err != nil:
			c.Abort(err)
		case saved: // what it has saved would never end
			c.Exit(0)
		}
	})
	return nil
}

// A churnBaton goes round the permanent cells, and at last to a future.
type churnBaton struct {
	Task churnTask
	Left int
	End  chare.Callback[churnResult]
}

func drawChurnFinish(g *churnGenerator, _ int, t *churnTask) bool {
	t.To = g.permanentKey()
	t.Size = g.IntN(4)
	g.expect(t.Kind, t.ID, t.Size)
	return true
}

func (cell *churnCell) finishRelay(c *ctx, t churnTask) {
	end := chare.NewFuture[churnResult](c)
	chare.Finish(c, func() { churnBaton{t, t.Size, end.Callback()}.pass(c) })
	if result, ok := end.GetWithin(c, 0); ok {
		cell.Result(c, result)
	}
}

func (b churnBaton) pass(c *ctx) {
	next := churnCellAt(c, (b.Task.To+b.Left)%churnScriptOf(c).Permanent)
	chare.Send(c, next, (*churnCell).PassBaton, b, churnPriority(b.Task.Priority)...)
}

func (*churnCell) PassBaton(c *ctx, b churnBaton) {
	if b.Left == 0 {
		b.End.Send(c, churnResult{b.Task.Kind, b.Task.ID, b.Task.Size})
		return
	}
	b.Left--
	b.pass(c)
}
