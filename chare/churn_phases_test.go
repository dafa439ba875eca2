package chare_test

import "github.com/charmgo-hpc/charmgo/chare"

// This file has phases: a cell makes a collection, broadcasts some work to it, and destroys it
// without waiting for any of that.

var churnPhases = newChurnKind("collection that is destroyed")

// The sorts of collection, in a task's Variant.
const (
	churnDensePhase  = iota
	churnSparsePhase // its members multiply and die, and it has a guest
	churnBoundPhase  // to the cells
	churnPairPhase   // to another of its own, which ends first or last
	churnGroupPhase
	churnNodeGroupPhase
	churnPhaseSorts
)

// What a phase does besides, in a task's At.
const (
	churnPhaseWaitsInInit = 1 << iota
	churnPhaseAllreduces
	churnPhaseHasSection
	churnPhaseHolds // its last broadcast, until a later step, so that a checkpoint may find it ending
	churnPhaseEndsLeaderFirst
	churnPhaseIsBalanced
	churnPhaseIsAwaited // in Finish
	churnPhaseTraits
)

func init() {
	addChurnTaskTypes(churnTaskType{kind: churnPhases, draw: drawChurnPhase, run: (*churnCell).runPhase, threaded: true})
	chare.Entry((*churnWorker).Init)
	chare.Entry((*churnWorker).InitSlowly).Threaded()
	chare.Entry((*churnWorker).Split)
	chare.Entry((*churnWorker).Work).Threaded()
	chare.Entry((*churnWorker).Last).When(func(w *churnWorker, _ none) bool { return w.key != 0 || !w.holding })
	chare.Entry((*churnWorker).Release)
	chare.Entry((*churnCell).ReleaseWorker).When(func(cell *churnCell, r churnRelease) bool { return cell.next >= r.NotBefore })
	chare.Entry((*churnRecorder).PhaseSum)
}

func (t churnTask) has(trait int) bool { return t.At&trait != 0 }

func (t churnTask) isGroupPhase() bool { return t.Variant >= churnGroupPhase }

// phaseMembers returns the keys that work. Of a group, only the first member counts.
func (t churnTask) phaseMembers() (keys []int) {
	switch {
	case t.isGroupPhase():
		return []int{0}
	case t.Variant != churnSparsePhase:
		return upTo(t.Size)
	}
	for key := range 2 * t.Size {
		if !diesInSplit(key) {
			keys = append(keys, key)
		}
	}
	return keys
}

func diesInSplit(key int) bool { return key%4 == 2 }

func drawChurnPhase(g *churnGenerator, _ int, t *churnTask) bool {
	t.Variant, t.At, t.Size = g.IntN(churnPhaseSorts), g.IntN(churnPhaseTraits), 1+g.IntN(6)
	if t.Variant == churnBoundPhase {
		t.Size = g.script.Keys
	}
	if t.isGroupPhase() { // a group with a held broadcast cannot change its size
		t.At &^= churnPhaseHasSection | churnPhaseHolds
	}
	if t.isGroupPhase() || t.has(churnPhaseHolds) || !g.uses(churnBalancing) { // AtSync would wait for it
		t.At &^= churnPhaseIsBalanced
	}
	if t.has(churnPhaseHolds) { // a waiting method cannot be saved
		t.At &^= churnPhaseIsAwaited
	}
	sum := 0
	for _, key := range t.phaseMembers() {
		sum += 1 << key
	}
	reductions := 2
	if t.has(churnPhaseHasSection) {
		reductions++
	}
	if t.Variant == churnPairPhase {
		reductions++
	}
	for range reductions {
		g.expect(t.Kind, t.ID, sum)
	}
	return true
}

type churnWorker struct {
	task    churnTask
	key     int
	holding bool
}

type churnWork struct{ Section chare.Section[churnWorker] }

// A churnPhaseSum has its task's ID once for each member.
type churnPhaseSum struct{ Members, IDs, Keys int }

type churnRelease struct {
	Worker    chare.Proxy[churnWorker]
	NotBefore int
}

func (*churnCell) runPhase(c *ctx, t churnTask) {
	if t.has(churnPhaseIsAwaited) {
		chare.Finish(c, func() { startChurnPhase(c, t) })
	} else {
		startChurnPhase(c, t)
	}
}

func startChurnPhase(c *ctx, t churnTask) {
	init := (*churnWorker).Init
	if t.has(churnPhaseWaitsInInit) {
		init = (*churnWorker).InitSlowly
	}
	if t.isGroupPhase() {
		newGroup := chare.NewGroup[churnWorker, churnTask]
		if t.Variant == churnNodeGroupPhase {
			newGroup = chare.NewNodeGroup[churnWorker, churnTask]
		}
		group := newGroup(c, init, t)
		chare.Broadcast(c, group, (*churnWorker).Work, churnWork{}, churnPriority(t.Priority)...)
		chare.Broadcast(c, group, (*churnWorker).Last, none{})
		group.Destroy(c)
		return
	}
	workers := newChurnWorkers(c, t, init)
	var work churnWork
	if t.has(churnPhaseHasSection) {
		var members []chare.Index
		for _, key := range t.phaseMembers() {
			members = append(members, chare.Index{key})
		}
		work.Section = workers.Section(c, members)
	}
	chare.Broadcast(c, workers, (*churnWorker).Work, work, churnPriority(t.Priority)...)
	chare.Broadcast(c, workers, (*churnWorker).Last, none{})
	if t.has(churnPhaseHolds) {
		chare.Send(c, churnCellAt(c, t.To), (*churnCell).ReleaseWorker, churnRelease{workers.At(0), t.NotBefore})
	}
	workers.Destroy(c)
}

func newChurnWorkers(c *ctx, t churnTask, init func(*churnWorker, *ctx, churnTask)) chare.Array[churnWorker] {
	shape, opts := chare.Shape{t.Size}, churnBalancedIf(t.has(churnPhaseIsBalanced))
	switch t.Variant {
	case churnSparsePhase:
		workers := chare.NewSparseArray[churnWorker](c, chare.Shape{2*t.Size + 1}, opts...)
		for i := range t.Size {
			chare.Insert(c, workers.At(2*i), init, t)
		}
		workers.DoneInserting(c)
		chare.Broadcast(c, workers, (*churnWorker).Split, none{})
		chare.Insert(c, workers.At(2*t.Size), init, t, churnOptions(c, t.PE, t.Priority)...)
		return workers
	case churnBoundPhase:
		opts = append(opts, chare.BoundTo(churnWorldOf(c).Cells))
	case churnPairPhase:
		brief := t
		brief.At &^= churnPhaseHolds
		first := chare.NewArray(c, shape, init, brief, opts...)
		var second chare.Array[churnWorker]
		if t.has(churnPhaseEndsLeaderFirst) {
			second = chare.NewArray(c, shape, init, t, chare.BoundTo(first))
		} else {
			second = chare.NewArray(c, shape, init, t)
			first.Destroy(c) // it has done nothing
			first = chare.NewArray(c, shape, init, brief, chare.BoundTo(second))
		}
		chare.Broadcast(c, first, (*churnWorker).Last, none{})
		first.Destroy(c)
		return second
	}
	return chare.NewArray(c, shape, init, t, opts...)
}

func (cell *churnCell) ReleaseWorker(c *ctx, r churnRelease) {
	chare.Send(c, r.Worker, (*churnWorker).Release, none{})
}

func (w *churnWorker) Init(c *ctx, t churnTask) {
	w.task, w.key, w.holding = t, c.Index()[0], t.has(churnPhaseHolds)
	w.roam(c, 0)
}

func (w *churnWorker) InitSlowly(c *ctx, t churnTask) {
	echo := chare.NewFuture[int](c)
	echo.Callback().Send(c, t.ID)
	expect(c, "the echo", echo.Get(c), t.ID)
	w.Init(c, t)
}

// roam leaves the cells where they are in a script that has no moves.
func (w *churnWorker) roam(c *ctx, turn int) {
	mayMove := !w.task.isGroupPhase() && (w.task.Variant != churnBoundPhase || churnScriptOf(c).Moves)
	if dice := churnHash(w.task.ID, 4*w.key+turn); mayMove && dice%2 == 0 {
		c.MigrateTo(dice / 2 % c.NumPEs())
	}
}

func (w *churnWorker) Split(c *ctx, _ none) {
	child := chare.ArrayOf[churnWorker](c).At(w.key + 1)
	chare.Insert(c, child, (*churnWorker).Init, w.task, churnOptions(c, w.task.PE, w.task.Priority)...)
	if diesInSplit(w.key) {
		c.Destroy()
	}
}

func (w *churnWorker) part() churnPhaseSum {
	if w.task.isGroupPhase() && w.key != 0 {
		return churnPhaseSum{}
	}
	return churnPhaseSum{1, w.task.ID, 1 << w.key}
}

func (w *churnWorker) contribute(c *ctx, opts ...chare.Option) {
	to := chare.To(churnWorldOf(c).Recorder, (*churnRecorder).PhaseSum, churnPriority(w.task.Priority)...)
	chare.Contribute(c, w.part(), chare.Sum[churnPhaseSum](), to, opts...)
}

func (w *churnWorker) Work(c *ctx, work churnWork) {
	w.roam(c, 1)
	w.contribute(c, chare.Tag(1))
	if w.task.has(churnPhaseHasSection) {
		w.contribute(c, chare.Over(work.Section))
	}
	if !w.task.has(churnPhaseAllreduces) {
		return
	}
	members := len(w.task.phaseMembers())
	expect(c, "the members", chare.Allreduce(c, w.part().Members, chare.Sum[int](), chare.Tag(2)), members)
	if w.task.has(churnPhaseHasSection) {
		expect(c, "the section's members", chare.Allreduce(c, 1, chare.Sum[int](), chare.Over(work.Section)), members)
	}
}

func (w *churnWorker) Release(*ctx, none) { w.holding = false }

func (w *churnWorker) Last(c *ctx, _ none) {
	w.contribute(c)
	w.roam(c, 2)
}

func (r *churnRecorder) PhaseSum(c *ctx, sum churnPhaseSum) {
	churnReport(c, churnPhases, sum.IDs/sum.Members, sum.Keys)
}
