package chare_test

import (
	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/internal/harness/collectivetest"
)

// This file has teams: a cell makes some chares that do random collectives, in turns. They move between two
// turns. All may wait for a later step, so that a checkpoint finds them, and their section, in the middle.

var churnTeams = newChurnKind("collectives that wait")

const (
	churnTeamTurns    = 4
	churnCallsPerTurn = 3
)

// What a team does, in a task's At.
const (
	churnTeamIsMixed = 1 << iota // it is a section of two arrays, which ends with one of them
	churnTeamSplits
	churnTeamPauses
	churnTeamTraits
)

func init() {
	addChurnTaskTypes(churnTaskType{kind: churnTeams, draw: drawChurnTeam, run: (*churnCell).runTeam})
	chare.Entry((*churnPlayer).Init)
	chare.Entry((*churnPlayer).Turn).Threaded()
	chare.Entry((*churnCell).ResumeTeam).When(func(cell *churnCell, turn churnTurn) bool { return cell.next >= turn.Task.NotBefore })
	chare.Entry((*churnRecorder).TeamDone)
}

func drawChurnTeam(g *churnGenerator, _ int, t *churnTask) bool {
	if g.oneIn(2) { // it is dear
		return false
	}
	t.At, t.Size, t.Variant = g.IntN(churnTeamTraits), 2+g.IntN(5), 1+g.IntN(200)
	g.expect(t.Kind, t.ID, t.Size)
	return true
}

type churnPlayer struct{}

type churnTurn struct {
	Task    churnTask
	Arrays  []chare.Array[churnPlayer]
	Section chare.Section[churnPlayer] // if it is mixed
	Next    int
}

// player returns the one with a rank.
func (turn churnTurn) player(rank int) chare.Proxy[churnPlayer] {
	return turn.Arrays[rank%len(turn.Arrays)].At(rank / len(turn.Arrays))
}

func (turn churnTurn) start(c *ctx) {
	var all chare.Collection[churnPlayer] = turn.Arrays[0]
	if turn.Task.has(churnTeamIsMixed) {
		all = turn.Section
	}
	chare.Broadcast(c, all, (*churnPlayer).Turn, turn, churnPriority(turn.Task.Priority)...)
}

func (*churnPlayer) Init(*ctx, none) {}

func (cell *churnCell) runTeam(c *ctx, t churnTask) {
	turn := churnTurn{Task: t, Arrays: []chare.Array[churnPlayer]{chare.NewArray(c, chare.Shape{t.Size}, (*churnPlayer).Init, none{})}}
	if t.has(churnTeamIsMixed) {
		turn.Arrays = append(turn.Arrays, chare.NewArray(c, chare.Shape{t.Size}, (*churnPlayer).Init, none{}, chare.Placed(chare.RoundRobin())))
		var members []chare.Proxy[churnPlayer]
		for rank := range t.Size {
			members = append(members, turn.player(rank))
		}
		turn.Section = chare.NewSection(c, members)
	}
	turn.start(c)
}

func (cell *churnCell) ResumeTeam(c *ctx, turn churnTurn) { turn.start(c) }

func (*churnPlayer) Turn(c *ctx, turn churnTurn) {
	t, self := turn.Task, chare.Self[churnPlayer](c)
	k := collectivetest.Call{Size: t.Size, Longest: t.Variant}
	for turn.player(k.Rank) != self {
		k.Rank++
	}
	if t.has(churnTeamIsMixed) {
		k.Options = append(k.Options, chare.Over(turn.Section))
	}
	for n := range churnCallsPerTurn {
		k.Dice = uint64(churnHash(t.ID, turn.Next, n, t.Variant))
		k.Do(c)
	}
	if t.has(churnTeamSplits) {
		collectivetest.SplitAndFree[churnPlayer](c, k)
	}
	turn.Next++
	if dice := churnHash(t.ID, k.Rank, turn.Next); dice%5 == 0 {
		c.MigrateTo(dice / 5 % c.NumPEs())
	}
	switch {
	case turn.Next == churnTeamTurns:
		chare.Gather(c, turn, chare.To(churnWorldOf(c).Recorder, (*churnRecorder).TeamDone), k.Options...)
	case turn.Next != churnTeamTurns/2 || !t.has(churnTeamPauses):
		chare.Send(c, self, (*churnPlayer).Turn, turn, churnPriority(t.Priority)...)
	default:
		chare.Barrier(c, k.Options...)
		if k.Rank == 0 {
			chare.Send(c, churnCellAt(c, t.To), (*churnCell).ResumeTeam, turn)
		}
	}
}

func (r *churnRecorder) TeamDone(c *ctx, turns []churnTurn) {
	churnReport(c, churnTeams, turns[0].Task.ID, len(turns))
	for _, a := range turns[0].Arrays {
		a.Destroy(c)
	}
}
