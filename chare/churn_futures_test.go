package chare_test

import (
	"errors"
	"slices"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
)

// This file has the futures and timers that one cell makes and another uses, some steps
// and perhaps some restarts later.

var (
	churnKeepsakes = newChurnKind("futures and a timer used elsewhere")
	churnAlarms    = newChurnKind("NewTimer")
)

func init() {
	addChurnTaskTypes(
		churnTaskType{kind: churnKeepsakes, draw: drawChurnKeepsake, run: (*churnCell).sendKeepsake},
		churnTaskType{kind: churnAlarms, draw: drawChurnAlarm, run: (*churnCell).setAlarm},
	)
	chare.Entry((*churnCell).OpenKeepsake).Threaded().When(func(cell *churnCell, p churnKeepsake) bool { return cell.next >= p.Task.NotBefore })
	chare.Entry((*churnCell).Alarmed)
	chare.Entry((*churnCell).FalseAlarm)
}

type churnKeepsake struct {
	Task churnTask
	// Answered gets its value at once, Held in some step, and Empty never.
	Answered, Held, Empty chare.Future[churnResult]
	Timer                 chare.Timer
}

const churnNever = 10_000 * time.Hour

func drawChurnKeepsake(g *churnGenerator, _ int, t *churnTask) bool {
	t.To = g.permanentKey()
	t.At = g.IntN(g.steps)
	t.Variant = g.IntN(3)
	g.expect(t.Kind, t.ID, churnAnswer(t.To, t.ID))
	g.expect(t.Kind, t.ID, churnAnswer(t.To, t.ID))
	return true
}

func (cell *churnCell) sendKeepsake(c *ctx, t churnTask) {
	held := t
	held.NotBefore = t.At
	chare.Send(c, churnCellAt(c, t.To), (*churnCell).OpenKeepsake, churnKeepsake{
		Task:     t,
		Answered: t.call(c, (*churnCell).Answer),
		Held:     held.call(c, (*churnCell).HeldAnswer),
		Empty:    chare.NewFuture[churnResult](c),
		Timer:    chare.NewTimer(c, churnNever, chare.To(churnCellAt(c, t.To), (*churnCell).FalseAlarm)),
	}, churnPriority(t.Priority)...)
}

func (cell *churnCell) OpenKeepsake(c *ctx, p churnKeepsake) {
	p.Timer.Stop(c)
	p.Held.Then(c, p.Task.resultTo(cell.self(c)))
	var result churnResult
	switch p.Task.Variant {
	case 0:
		result = p.Answered.Get(c)
	case 1:
		result, _ = p.Answered.GetWithin(c, churnNever)
	default:
		var index int
		index, result = chare.First(c, []chare.Future[churnResult]{p.Empty, p.Answered, p.Empty})
		expect(c, "the first future", index, 1)
	}
	p.Empty.Drop(c)
	cell.Result(c, result)
}

func (*churnCell) FalseAlarm(c *ctx, _ none) { c.Abort(errors.New("a timer fired after Stop")) }

// An alarm counts as a round, which the body waits for only after a checkpoint, so it may be saved.
func drawChurnAlarm(g *churnGenerator, _ int, t *churnTask) bool {
	if slices.Contains(g.checkpoints, g.now) { // an early guest's would pass for one of the rounds before it
		return false
	}
	t.To = g.permanentKey()
	t.Size = g.IntN(3000)
	g.due.Rounds++
	g.expect(t.Kind, t.To)
	return true
}

func (cell *churnCell) setAlarm(c *ctx, t churnTask) {
	to, rung := churnCellAt(c, t.To), chare.NewFuture[none](c)
	rung.Then(c, chare.To(to, (*churnCell).Alarmed, churnPriority(t.Priority)...))
	stopped := chare.NewTimer(c, t.delay(), chare.To(to, (*churnCell).FalseAlarm))
	chare.NewTimer(c, t.delay(), rung.Callback())
	stopped.Stop(c)
}

func (cell *churnCell) Alarmed(c *ctx, _ none) {
	cell.note(c, churnAlarms, cell.key)
	churnAdvance(c, churnProgress{Rounds: 1})
}
