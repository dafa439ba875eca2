package chare_test

import (
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
)

// This file has the tasks that wait or are waited for: futures, timers and
// tagged messages.
//
// A waiting method keeps a dying cell alive, and the next insert at its key waits
// too. So it waits only for permanent cells, never for one that may be absent. Nor
// does it wait for a timer: the job would be quiescent, and the insert a duplicate.

var (
	churnGets     = newChurnKind("Call and Get")
	churnThens    = newChurnKind("Call and Then")
	churnGos      = newChurnKind("Go")
	churnTimeouts = newChurnKind("GetWithin")
	churnTimers   = newChurnKind("After")
	churnTurns    = newChurnKind("WhenTag")
)

func init() {
	addChurnTaskTypes(
		churnTaskType{kind: churnGets, draw: drawChurnGet, run: (*churnCell).callAndGet, threaded: true},
		churnTaskType{kind: churnThens, draw: drawChurnThen, run: (*churnCell).callAndThen},
		churnTaskType{kind: churnGos, draw: drawChurnGo, run: (*churnCell).goAndWait, threaded: true},
		churnTaskType{kind: churnTimeouts, draw: drawChurnTimeout, run: (*churnCell).timeOut, threaded: true},
		churnTaskType{kind: churnTimers, draw: drawChurnTimer, run: (*churnCell).setTimer},
		churnTaskType{kind: churnTurns, draw: drawChurnTurns, run: (*churnCell).sendTurns},
	)
	chare.Callable((*churnCell).Answer)
	chare.Callable((*churnCell).HeldAnswer).When(func(cell *churnCell, t churnTask) bool { return cell.next >= t.NotBefore })
	chare.Entry((*churnCell).Result)
	chare.Entry((*churnCell).Ring)
	chare.Entry((*churnCell).Turn).WhenTag(
		func(cell *churnCell) int { return cell.turn / churnTurnsPerTag },
		func(turn int) int { return turn / churnTurnsPerTag })
	chare.Entry((*churnCell).Rewind)
}

// A churnResult is the outcome of a task.
type churnResult struct {
	Kind      churnKind
	ID, Value int
}

func (cell *churnCell) Result(c *ctx, r churnResult) { cell.note(c, r.Kind, r.ID, r.Value) }

func churnAnswer(key, id int) int { return churnHash(key, id) }

func (cell *churnCell) Answer(_ *ctx, t churnTask) churnResult {
	return churnResult{t.Kind, t.ID, churnAnswer(cell.key, t.ID)}
}

func (cell *churnCell) HeldAnswer(c *ctx, t churnTask) churnResult { return cell.Answer(c, t) }

func (t churnTask) call(c *ctx, method func(*churnCell, *ctx, churnTask) churnResult) chare.Future[churnResult] {
	return chare.Call(c, churnCellAt(c, t.To), method, t, churnPriority(t.Priority)...)
}

// resultTo returns the callback that has a cell note the task's result.
func (t churnTask) resultTo(cell chare.Proxy[churnCell]) chare.Callback[churnResult] {
	return chare.To(cell, (*churnCell).Result, churnPriority(t.Priority)...)
}

func drawChurnGet(g *churnGenerator, _ int, t *churnTask) bool {
	t.To = g.permanentKey()
	g.expect(t.Kind, t.ID, churnAnswer(t.To, t.ID))
	return true
}

func (cell *churnCell) callAndGet(c *ctx, t churnTask) {
	cell.Result(c, t.call(c, (*churnCell).Answer).Get(c))
}

func drawChurnThen(g *churnGenerator, _ int, t *churnTask) bool {
	g.expect(t.Kind, t.ID, churnAnswer(t.To, t.ID))
	return true
}

func (cell *churnCell) callAndThen(c *ctx, t churnTask) {
	t.call(c, (*churnCell).HeldAnswer).Then(c, t.resultTo(cell.self(c)))
}

func drawChurnGo(g *churnGenerator, _ int, t *churnTask) bool {
	t.Variant = g.IntN(2)
	g.expect(t.Kind, t.ID, churnHash(t.ID))
	return true
}

func (cell *churnCell) goAndWait(c *ctx, t churnTask) {
	result := chare.Go(c, func() churnResult { return churnResult{t.Kind, t.ID, churnHash(t.ID)} })
	if t.Variant == 0 {
		cell.Result(c, result.Get(c))
	} else {
		result.Then(c, t.resultTo(churnCellAt(c, t.To)))
	}
}

// drawDelay gives a task a timer, unless the body could not wait for that before a checkpoint.
func (g *churnGenerator) drawDelay(t *churnTask) bool {
	if g.nearCheckpoint() {
		return false
	}
	t.To = g.permanentKey()
	t.Size = g.IntN(300)
	g.due.Timers++
	return true
}

func (t churnTask) delay() time.Duration { return time.Duration(t.Size) * time.Microsecond }

func drawChurnTimeout(g *churnGenerator, key int, t *churnTask) bool {
	if key >= g.script.Permanent || !g.drawDelay(t) {
		return false
	}
	g.expect(t.Kind, t.ID, churnAnswer(t.To, t.ID))
	return true
}

func (cell *churnCell) timeOut(c *ctx, t churnTask) {
	future := chare.NewFuture[churnResult](c)
	result, ok := future.GetWithin(c, t.delay())
	expect(c, "a future that nobody has filled has a value", ok, false)
	t.call(c, (*churnCell).Answer).Then(c, future.Callback())
	for patience := t.delay() + time.Microsecond; !ok; patience *= 2 {
		result, ok = future.GetWithin(c, patience)
	}
	cell.Result(c, result)
	churnAdvance(c, churnProgress{Timers: 1})
}

func drawChurnTimer(g *churnGenerator, _ int, t *churnTask) bool {
	if !g.drawDelay(t) {
		return false
	}
	g.expect(t.Kind, t.To)
	return true
}

func (cell *churnCell) setTimer(c *ctx, t churnTask) {
	c.After(t.delay(), chare.To(churnCellAt(c, t.To), (*churnCell).Ring, churnPriority(t.Priority)...))
}

func (cell *churnCell) Ring(c *ctx, _ none) {
	cell.note(c, churnTimers, cell.key)
	churnAdvance(c, churnProgress{Timers: 1})
}

// A permanent cell takes turns in order. Each task sends it the next few in reverse,
// so that it holds more than the runtime keeps in a list.

const churnTurnsPerTag = 2

func drawChurnTurns(g *churnGenerator, _ int, t *churnTask) bool {
	t.To = g.permanentKey()
	t.At = g.script.Turns[t.To]
	t.Size = 11 + g.IntN(6)
	g.script.Turns[t.To] += t.Size
	for i := range t.Size {
		g.expect(t.Kind, t.To, t.At+i)
	}
	return true
}

func (cell *churnCell) sendTurns(c *ctx, t churnTask) {
	for _, i := range churnDownFrom(t.Size) {
		chare.Send(c, churnCellAt(c, t.To), (*churnCell).Turn, t.At+i, churnPriority(t.Priority)...)
	}
}

func (cell *churnCell) Turn(c *ctx, turn int) {
	expect(c, "the tag", turn/churnTurnsPerTag, cell.turn/churnTurnsPerTag)
	cell.note(c, churnTurns, cell.key, turn)
	cell.turn++
}

// Rewind asks for each tag once more, since a repeated message would stay held unseen.
func (cell *churnCell) Rewind(c *ctx, turn int) {
	if turn < churnScriptOf(c).Turns[cell.key] {
		cell.turn = turn
		chare.Send(c, cell.self(c), (*churnCell).Rewind, turn+churnTurnsPerTag)
	}
}
