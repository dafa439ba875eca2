package chare_test

import "github.com/charmgo-hpc/charmgo/chare"

// This file has loops: a cell makes an array that iterates, or two that trade values. A loop holds one
// iteration until a later step, so that a checkpoint may find it under way.

var churnLoops = newChurnKind("array that iterates")

// The sorts of loop, in a task's Variant.
const (
	churnLockstepLoop = iota // its elements reduce in each iteration
	churnRaggedLoop          // they end at different iterations
	churnGrowingLoop         // they multiply and die
	churnCoupledLoop         // with a second array, by channels
	churnBoundLoop           // likewise, and that is bound to it
	churnLoopSorts
)

// What a loop does besides, in a task's At.
const (
	churnLoopIsBalanced = 1 << iota
	churnLoopRoams
	churnLoopHolds
	churnLoopRepeats // after done, and then calls AtSync if it is Balanced
	churnLoopTraits
)

const churnIterations = 4

func init() {
	addChurnTaskTypes(churnTaskType{kind: churnLoops, draw: drawChurnLoop, run: (*churnCell).runLoop, threaded: true})
	chare.Entry((*churnLooper).Init)
	chare.Entry((*churnLooper).Start)
	chare.Entry((*churnLooper).Release)
	chare.Entry((*churnLooper).Done)
	chare.Entry((*churnLooper).Report)
	chare.Callable((*churnLooper).Step).Threaded().When(func(l *churnLooper, i int) bool { return i != 2 || !l.holding })
	chare.Entry((*churnCell).ReleaseLoop).When(func(cell *churnCell, r churnLoopRelease) bool { return cell.next >= r.NotBefore })
	chare.Entry((*churnRecorder).LoopSum)
}

// iterationsOf returns how many the element at a key runs in one loop.
func (t churnTask) iterationsOf(key int) int {
	if t.Variant == churnRaggedLoop {
		return churnIterations + key
	}
	return churnIterations
}

func (t churnTask) isCoupled() bool { return t.Variant >= churnCoupledLoop }

// loopInput is what the element at a key learns in an iteration.
func (t churnTask) loopInput(key, i int) int {
	switch {
	case t.Variant == churnLockstepLoop:
		return t.Size * (i + 1)
	case t.isCoupled():
		return churnHash(key, i)
	}
	return i
}

func drawChurnLoop(g *churnGenerator, _ int, t *churnTask) bool {
	t.Variant, t.At, t.Size = g.IntN(churnLoopSorts), g.IntN(churnLoopTraits), 1+g.IntN(4)
	if !g.uses(churnBalancing) {
		t.At &^= churnLoopIsBalanced
	}
	if t.Variant == churnGrowingLoop { // a child would miss the release, and has no second child
		t.At &^= churnLoopHolds | churnLoopRepeats
	}
	loops, sum := 1, churnLoopSum{ID: t.ID}
	if t.has(churnLoopRepeats) {
		loops++
	}
	for key := range t.Size {
		if t.Variant == churnGrowingLoop {
			key += t.Size // only the children are left
		}
		digest := 0
		for range loops {
			for i := range t.iterationsOf(key) {
				digest = churnHash(digest, t.loopInput(key, i))
			}
		}
		sum.Digests += digest
	}
	g.expect(t.Kind, t.ID, sum.Digests)
	if t.isCoupled() {
		g.expect(t.Kind, t.ID, sum.Digests)
	}
	return true
}

type churnLooper struct {
	plan          churnLoopPlan
	digest, loops int
	holding       bool
}

type churnLoopPlan struct {
	Task  churnTask
	Other chare.Array[churnLooper]
}

type churnLoopRelease struct {
	Loopers   []chare.Array[churnLooper]
	NotBefore int
}

// A churnLoopSum has its task's ID from one element only.
type churnLoopSum struct{ ID, Digests int }

func (cell *churnCell) runLoop(c *ctx, t churnTask) {
	var opts []chare.Option
	if t.has(churnLoopIsBalanced) {
		opts = append(opts, chare.Balanced(), chare.Tag(t.ID))
	}
	var arrays []chare.Array[churnLooper]
	if t.Variant == churnGrowingLoop {
		arrays = append(arrays, chare.NewSparseArray[churnLooper](c, chare.Shape{2 * t.Size}, opts...))
		for key := range t.Size {
			chare.Insert(c, arrays[0].At(key), (*churnLooper).Start, churnLoopPlan{Task: t}, churnOptions(c, t.PE, t.Priority)...)
		}
		arrays[0].DoneInserting(c)
		return
	}
	arrays = append(arrays, chare.NewArray(c, chare.Shape{t.Size}, (*churnLooper).Init, t, opts...))
	if t.Variant == churnBoundLoop {
		opts = append(opts, chare.BoundTo(arrays[0]))
	}
	if t.isCoupled() {
		arrays = append(arrays, chare.NewArray(c, chare.Shape{t.Size}, (*churnLooper).Init, t, opts...))
	}
	for n, a := range arrays {
		chare.Broadcast(c, a, (*churnLooper).Start, churnLoopPlan{t, arrays[len(arrays)-1-n]}, churnPriority(t.Priority)...)
	}
	if t.has(churnLoopHolds) {
		chare.Send(c, churnCellAt(c, t.To), (*churnCell).ReleaseLoop, churnLoopRelease{arrays, t.NotBefore})
	}
}

// ReleaseLoop frees both arrays at once, or a step of one would wait at a checkpoint.
func (cell *churnCell) ReleaseLoop(c *ctx, r churnLoopRelease) {
	for _, a := range r.Loopers {
		chare.Broadcast(c, a, (*churnLooper).Release, none{})
	}
}

func (l *churnLooper) Init(c *ctx, t churnTask) {
	l.holding = t.has(churnLoopHolds)
	c.SetLoad(float64(1 + c.Index()[0]))
}

func (l *churnLooper) Release(*ctx, none) { l.holding = false }

func (l *churnLooper) Start(c *ctx, plan churnLoopPlan) {
	l.plan = plan
	chare.Iterate(c, (*churnLooper).Step, chare.ToAll(chare.ArrayOf[churnLooper](c), (*churnLooper).Done, churnPriority(plan.Task.Priority)...))
}

func (l *churnLooper) Step(c *ctx, i int) bool {
	t, key, input := l.plan.Task, c.Index()[0], i
	if dice := churnHash(t.ID, key, i); t.has(churnLoopRoams) && dice%2 == 0 {
		c.MigrateTo(dice / 2 % c.NumPEs())
	}
	switch {
	case t.Variant == churnLockstepLoop:
		input = chare.Allreduce(c, i+1, chare.Sum[int]())
	case t.isCoupled():
		line := chare.NewChannel[int](c, l.plan.Other.At(key), 0)
		line.Send(c, churnHash(key, i))
		input = line.Recv(c)
	case t.Variant == churnGrowingLoop && key < t.Size && i == key%2:
		chare.Insert(c, chare.ArrayOf[churnLooper](c).At(key+t.Size), (*churnLooper).Start, l.plan, churnOptions(c, t.PE, t.Priority)...)
	case t.Variant == churnGrowingLoop && key < t.Size && i == 2:
		c.Destroy()
	}
	l.digest = churnHash(l.digest, input)
	return i+1 < t.iterationsOf(key)
}

func (l *churnLooper) Done(c *ctx, _ none) {
	l.loops++
	switch t := l.plan.Task; {
	case t.has(churnLoopRepeats) && l.loops == 1:
		l.Start(c, l.plan)
	case t.has(churnLoopRepeats) && t.has(churnLoopIsBalanced):
		chare.AtSync(c, (*churnLooper).Report)
	default:
		l.Report(c, none{})
	}
}

func (l *churnLooper) Report(c *ctx, _ none) {
	t, sum := l.plan.Task, churnLoopSum{Digests: l.digest}
	if c.Index()[0]%t.Size == 0 {
		sum.ID = t.ID
	}
	chare.Contribute(c, sum, chare.Sum[churnLoopSum](), chare.To(churnWorldOf(c).Recorder, (*churnRecorder).LoopSum))
	c.Destroy() // or a later script in this job, with the same tag, would wait for it to call AtSync
}

func (r *churnRecorder) LoopSum(c *ctx, sum churnLoopSum) {
	churnReport(c, churnLoops, sum.ID, sum.Digests)
}
