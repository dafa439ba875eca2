package sched

// The lower ranks of work get turns out of order, so that none starves. docs/scheduling.md
// makes promises of these numbers.
const (
	// While there are tasks, a message of default priority wins one in this many contests with them.
	contestsPerMessage = 8

	// A busy PE looks for spare work once in stepsPerLook, or in stepsPerSpare while it finds some.
	stepsPerLook  = 16
	stepsPerSpare = 2

	// After so many steps of negative priority in a row, a task runs, or a creation.
	urgentPerTask     = 8
	urgentPerCreation = 256
)

// fairness is what a PE remembers of the turns that it has given.
type fairness struct {
	// Steps would not do for this count: urgent messages could take every one that is the loser's.
	contests uint64 // between a task and a message of default priority

	// Spare work waits as a message would: for a round, which is the messages that waited at the
	// default priority when that began.
	nextLook uint64 // a step
	inRound  bool
	hadSpare bool
	roundEnd int64  // what runQueue.ranInLine will be
	yieldAt  uint64 // the calm step after its last turn, which is for other work

	urgentSteps uint64 // all those at which a negative priority was first; the others are calm
	lastUrgent  uint64 // the last step at which a negative priority was first
	urgentRun   uint64 // how many such messages have run in a row
	paused      bool   // the others have had their turn, since the last of those
}

// taskWins reports whether a task runs next, when a message of default priority also waits.
func (f *fairness) taskWins() bool {
	f.contests++
	return f.contests%contestsPerMessage != 0
}

// runSpareIfDue gives spare work its turn if a round is over, and reports whether any ran.
func (p *PE) runSpareIfDue() (ran bool) {
	f, q := &p.step.fairness, &p.queue
	calmStep := p.step.count - f.urgentSteps
	if calmStep == f.yieldAt {
		return false
	}
	if f.inRound && q.ranInLine() >= f.roundEnd {
		ran = p.runSpare()
		f.yieldAt = calmStep + 1
		f.hadSpare = ran
		f.inRound = false
	}
	if !f.inRound {
		f.inRound = true
		f.roundEnd = q.added()
	}
	f.nextLook = p.step.count + stepsPerLook
	if f.hadSpare {
		f.nextLook = p.step.count + stepsPerSpare
	}
	return ran
}

// interruptUrgent comes before each step of negative priority. It reports whether it has used the
// step for work that must not starve. The program's other messages do wait.
func (p *PE) interruptUrgent() (ran bool) {
	f := &p.step.fairness
	if p.step.count != f.lastUrgent+1 {
		f.urgentRun = 0
	}
	f.lastUrgent = p.step.count
	f.urgentSteps++
	if f.urgentRun > 0 && f.urgentRun%urgentPerTask == 0 && !f.paused {
		f.paused = true
		if p.runStarved(f.urgentRun%urgentPerCreation == 0) {
			return true
		}
	}
	f.paused = false
	f.urgentRun++
	return false
}

// urgentAllowed returns how many urgent messages may run at a step that interruptUrgent has counted as one.
func (f *fairness) urgentAllowed() int { return urgentPerTask - int((f.urgentRun-1)%urgentPerTask) }

// runStarved runs a task, and if asked a creation and spare work. It reports whether there was any.
func (p *PE) runStarved(creations bool) (ran bool) {
	q := &p.queue
	if !q.empty() {
		p.sift()
	}
	if q.tasks.Len() > 0 {
		p.runTask(q.tasks.PopFront())
		ran = true
	}
	if creations && q.creations.Len() > 0 && !p.node.Ended() {
		q.creations.At(0).runFront()
		ran = true
	}
	return creations && !p.node.Ended() && p.runSpare() || ran
}
