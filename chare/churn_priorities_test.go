package chare_test

import "github.com/charmgo-hpc/charmgo/chare"

// This file has the tasks that fail if a priority is forgotten, or starves something more urgent.

var (
	churnRanks   = newChurnKind("held message in order of priority")
	churnStreams = newChurnKind("stream of urgent messages")
)

func init() {
	addChurnTaskTypes(
		churnTaskType{kind: churnRanks, draw: drawChurnRanks, run: (*churnCell).sendRanks},
		churnTaskType{kind: churnStreams, draw: drawChurnStream, run: (*churnCell).startStream},
	)
	isClosed := func(cell *churnCell, _ churnRank) bool { return cell.closed }
	chare.Entry((*churnCell).Rank).When(isClosed)
	chare.Entry((*churnCell).OtherRank).When(isClosed)
	chare.Entry((*churnSpinner).Init)
	chare.Entry((*churnSpinner).Spin)
	chare.Entry((*churnSpinner).Stop)
}

// A permanent cell holds ranks, for two entries, until it is closed. All have come by then.

// A churnRank travels with the priority N + churnFirstRank.
type churnRank struct{ ID, N int }

const (
	churnFirstRank = -3
	churnRankCount = 7
)

func (t churnTask) rank(i int) churnRank { return churnRank{t.ID, churnHash(t.ID, i) % churnRankCount} }

func drawChurnRanks(g *churnGenerator, _ int, t *churnTask) bool {
	if g.rankings == 2 { // they are dear to move
		return false
	}
	g.rankings++
	t.To = g.permanentKey()
	t.Size = 2 + g.IntN(10)
	for i := range t.Size {
		g.expect(t.Kind, t.ID, t.To, t.rank(i).N)
	}
	return true
}

func (cell *churnCell) sendRanks(c *ctx, t churnTask) {
	for i := range t.Size {
		method, rank := (*churnCell).Rank, t.rank(i)
		if i%2 == 1 {
			method = (*churnCell).OtherRank
		}
		chare.Send(c, churnCellAt(c, t.To), method, rank, churnPriority(rank.N+churnFirstRank)...)
	}
}

func (cell *churnCell) OtherRank(c *ctx, rank churnRank) { cell.Rank(c, rank) }

func (cell *churnCell) Rank(c *ctx, rank churnRank) {
	expect(c, "the highest rank so far", max(cell.rank, rank.N), rank.N)
	cell.rank = rank.N
	cell.note(c, churnRanks, rank.ID, cell.key, rank.N)
	if rank.N%3 == 0 && churnScriptOf(c).Moves {
		c.MigrateTo((c.PE() + 1) % c.NumPEs()) // with the rest still held
	}
}

// A churnSpinner sends itself urgent messages until a more urgent one stops it. If that starves,
// the job does not end.
type churnSpinner struct {
	task    churnTask
	spins   int
	stopped bool
}

const (
	churnSpinners     = 2
	churnSpinPriority = -5
	churnStopPriority = -9
)

// The variants of a stream.
const (
	churnStopByBroadcast = iota
	churnStopByTimer
)

func drawChurnStream(g *churnGenerator, _ int, t *churnTask) bool {
	if g.streamed || !g.oneIn(4) { // they are dear
		return false
	}
	t.Variant = g.IntN(2)
	if t.Variant == churnStopByTimer && !g.drawDelay(t) {
		return false
	}
	g.streamed = true
	t.Size /= 10
	t.At = 1 + g.IntN(8)
	for key := range churnSpinners {
		g.expect(t.Kind, t.ID, key)
	}
	return true
}

func (cell *churnCell) startStream(c *ctx, t churnTask) {
	chare.NewArray(c, chare.Shape{churnSpinners}, (*churnSpinner).Init, t)
}

func (s *churnSpinner) Init(c *ctx, t churnTask) {
	s.task = t
	s.Spin(c, none{})
}

func (s *churnSpinner) Spin(c *ctx, _ none) {
	if s.stopped {
		return
	}
	chare.Send(c, chare.Self[churnSpinner](c), (*churnSpinner).Spin, none{}, chare.Priority(churnSpinPriority))
	s.spins++
	if s.spins == s.task.At && c.Index()[0] == 0 {
		s.askToStop(c)
	}
	if s.spins%16 == 4 && churnScriptOf(c).Moves {
		c.MigrateTo(churnHash(s.spins, s.task.ID) % c.NumPEs())
	}
}

func (s *churnSpinner) askToStop(c *ctx) {
	all, urgent := chare.ArrayOf[churnSpinner](c), chare.Priority(churnStopPriority)
	if s.task.Variant == churnStopByTimer {
		c.After(s.task.delay(), chare.ToAll(all, (*churnSpinner).Stop, urgent))
	} else {
		chare.Broadcast(c, all, (*churnSpinner).Stop, none{}, urgent)
	}
}

func (s *churnSpinner) Stop(c *ctx, _ none) {
	s.stopped = true
	churnReport(c, s.task.Kind, s.task.ID, c.Index()[0])
	if s.task.Variant == churnStopByTimer && c.Index()[0] == 0 {
		churnAdvance(c, churnProgress{Timers: 1})
	}
}
