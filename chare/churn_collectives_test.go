package chare_test

import (
	"slices"

	"github.com/charmgo-hpc/charmgo/chare"
)

// This file has the broadcasts that follow a step's acts, and the reductions and
// balancing steps that they begin. The model for each is beside its methods.

func init() {
	chare.Entry((*churnCell).Fill)
	chare.Entry((*churnCell).FillEmpty)
	chare.Entry((*churnCell).Poll)
	chare.Entry((*churnCell).ContributeWord)
	chare.Entry((*churnCell).ReducedFloat)
	chare.Entry((*churnCell).ReducedInt)
	chare.Entry((*churnCell).Allreduce).Threaded()
	chare.Entry((*churnCell).Ballot).Threaded().WhenTag(
		func(cell *churnCell) int { return cell.ballots },
		func(n int) int { return n })
	chare.Entry((*churnCell).Pause).When(func(cell *churnCell, _ none) bool { return !cell.paused })
	chare.Entry((*churnCell).Resume)
	chare.Entry((*churnShadow).Pause).When(func(s *churnShadow, _ none) bool { return !s.paused })
	chare.Entry((*churnShadow).Resume).Threaded()
}

func (g *churnGenerator) drawBroadcasts(step *churnStep) {
	if g.oneIn(3) {
		step.Fillers = g.drawFillers()
	}
	for g.uses(churnWords) && g.oneIn(3) {
		step.Words = append(step.Words, g.drawWord())
	}
	// During a stall these two would wait, and a waiting method cannot be saved.
	if g.uses(churnAllreduces) && !g.stalled && g.oneIn(4) {
		step.Allreduce = true
		g.expectAllreduce()
	}
	if g.uses(churnBallots) && !g.stalled && g.oneIn(4) {
		step.Ballot = g.drawBallot()
	}
	// A second AtSync in a stall would stall every cell, also those that must die
	// before the checkpoint to make room for guests.
	if g.uses(churnBalancing) && !g.syncedInStall && (g.stalled || g.oneIn(5)) {
		step.AtSync = true
		g.syncedInStall = g.stalled
		g.expectBalancing()
	}
	if g.oneIn(4) {
		step.Poll = true
		g.expect(churnPolls, 0, churnDownFrom(g.script.Keys)...)
	}
	if g.uses(churnGroupChannel) && g.mayWriteInGroup() && (g.besideCheckpoint() || g.chance(g.taskChance)) {
		step.GroupValue = g.groupValues
		g.groupValues++
	}
}

// Poll reaches every key, since a section's broadcast waits at an empty one.
func (cell *churnCell) Poll(c *ctx, _ none) {
	world := churnWorldOf(c)
	chare.Gather(c, cell.key, chare.To(world.Recorder, (*churnRecorder).Polled), chare.Over(world.AllKeys))
}

// finishRound tells the recorder, once, that something collective is over.
func (cell *churnCell) finishRound(c *ctx) {
	if cell.key == 0 {
		churnAdvance(c, churnProgress{Rounds: 1})
	}
}

// Fillers are broadcasts of plain entries, enough that the log is trimmed.

func (g *churnGenerator) drawFillers() int {
	const fillers = 5
	for i := range fillers {
		for _, key := range g.livingKeys() {
			g.expect(churnFillers, key, g.now, i%2*churnHash(g.now, i))
		}
		if i == 0 {
			for key := range g.script.Twins {
				g.expectFlat(churnInTwins, key, churnOddSize, uint16(g.now))
			}
		}
	}
	return fillers
}

func (b *churnBody) fill(c *ctx, n, i int, opts []chare.Option) {
	if i%2 == 0 {
		chare.Broadcast(c, b.Cells, (*churnCell).FillEmpty, none{}, opts...)
	} else {
		chare.Broadcast(c, b.Cells, (*churnCell).Fill, churnHash(n, i), opts...)
	}
	if i == 0 && b.script.Twins > 0 {
		chare.Broadcast(c, b.Twins, (*churnShadow).Odd, newChurnOdd(uint16(n)), opts...)
	}
}

func (cell *churnCell) FillEmpty(c *ctx, _ none) { cell.Fill(c, 0) }

func (cell *churnCell) Fill(c *ctx, value int) {
	if !cell.dying {
		cell.note(c, churnFillers, cell.key, cell.next-1, value)
	}
}

// A reduction of one word is untagged, and broadcasts its result.

type churnWordOp int

const (
	churnSumFloat churnWordOp = iota
	churnSumInt
	churnMinInt
	churnMaxFloat
	churnWordOps
)

type churnWordOrder struct {
	Step int
	Op   churnWordOp
}

// churnWord has either sign, and is so small that sums of floats are exact.
func churnWord(key, step int) int { return churnHash(key, step)%(1<<20) - 1<<19 }

// churnWordsOf returns the words of some keys, and their sum.
func churnWordsOf(keys []int, step int) (words []int, sum int) {
	for _, key := range keys {
		words = append(words, churnWord(key, step))
		sum += churnWord(key, step)
	}
	return words, sum
}

func (g *churnGenerator) drawWord() churnWordOp {
	op := churnWordOp(g.IntN(int(churnWordOps)))
	words, result := churnWordsOf(g.livingKeys(), g.now)
	switch op {
	case churnMinInt:
		result = slices.Min(words)
	case churnMaxFloat:
		result = slices.Max(words)
	}
	for key := range g.script.Permanent {
		g.expect(churnWords, key, result)
	}
	g.due.Rounds++
	return op
}

func (cell *churnCell) ContributeWord(c *ctx, o churnWordOrder) {
	if cell.dying {
		return
	}
	word, cells := churnWord(cell.key, o.Step), chare.ArrayOf[churnCell](c)
	opts := churnPriority(churnScriptOf(c).Steps[o.Step].Priority)
	floats := chare.ToAll(cells, (*churnCell).ReducedFloat, opts...)
	ints := chare.ToAll(cells, (*churnCell).ReducedInt, opts...)
	switch o.Op {
	case churnSumFloat:
		chare.Contribute(c, float64(word)/4, chare.Sum[float64](), floats)
	case churnSumInt:
		chare.Contribute(c, int64(word), chare.Sum[int64](), ints)
	case churnMinInt:
		chare.Contribute(c, int64(word), chare.Min[int64](), ints)
	case churnMaxFloat:
		chare.Contribute(c, float64(word)/4, chare.Max[float64](), floats)
	}
}

func (cell *churnCell) ReducedFloat(c *ctx, result float64) {
	expect(c, "a reduction of quarters", result, float64(int64(result*4))/4)
	cell.ReducedInt(c, int64(result*4))
}

func (cell *churnCell) ReducedInt(c *ctx, result int64) {
	// Which other cells are alive for the result depends on when it comes.
	if cell.permanent(c) {
		cell.note(c, churnWords, cell.key, int(result))
		cell.finishRound(c)
	}
}

// The cells that wait in an Allreduce go on with the script, and may die meanwhile.

const churnAllreduceTag = 3

func (g *churnGenerator) expectAllreduce() {
	keys := g.livingKeys()
	_, sum := churnWordsOf(keys, g.now)
	for _, key := range keys {
		g.expect(churnAllreduces, g.now, key, sum)
	}
	g.due.Rounds++
}

func (cell *churnCell) Allreduce(c *ctx, n int) {
	if cell.dying {
		return
	}
	sum := chare.Allreduce(c, churnWord(cell.key, n), chare.Sum[int](), chare.Tag(churnAllreduceTag))
	cell.note(c, churnAllreduces, n, cell.key, sum)
	cell.finishRound(c)
}

func (g *churnGenerator) drawBallot() int {
	n := g.ballots
	g.ballots++
	_, sum := churnWordsOf(upTo(g.script.Permanent), n)
	for key := range g.script.Permanent {
		g.expect(churnBallots, n, key, sum)
	}
	return n
}

// Ballot is held until its turn, since a section's broadcasts come in any order.
func (cell *churnCell) Ballot(c *ctx, n int) {
	cell.ballots++
	sum := chare.Allreduce(c, churnWord(cell.key, n), chare.Sum[int](), chare.Over(churnWorldOf(c).Permanent))
	cell.note(c, churnBallots, n, cell.key, sum)
}

// Elements in AtSync go on with the script too. A cell that dies there does not
// resume, so only the permanent ones are counted. Another that fails to resume
// holds up the next Pause, or fails in Close.

func (g *churnGenerator) expectBalancing() {
	if g.script.BalancedCells {
		for key := range g.script.Permanent {
			g.expect(churnBalancing, churnPlace(churnInCells, key))
		}
		g.due.Rounds++
	}
	if g.script.BalancedShadows {
		for key := range g.script.Shadows {
			g.expect(churnBalancing, churnPlace(churnInShadows, key))
		}
	}
}

func (cell *churnCell) Pause(c *ctx, _ none) {
	if !cell.dying {
		cell.paused = true
		chare.AtSync(c, (*churnCell).Resume)
	}
}

func (cell *churnCell) Resume(c *ctx, _ none) {
	expect(c, "it was in AtSync", cell.paused, true)
	cell.paused = false
	if cell.permanent(c) {
		cell.note(c, churnBalancing, cell.place())
		cell.finishRound(c)
	}
}

func (s *churnShadow) Pause(c *ctx, _ none) {
	s.paused = true
	chare.AtSync(c, (*churnShadow).Resume)
}

func (s *churnShadow) Resume(c *ctx, _ none) {
	s.paused = false
	s.note(c, churnBalancing, s.place())
}
