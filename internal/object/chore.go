package object

import (
	"time"

	"github.com/charmgo-hpc/charmgo/internal/sched"
)

const (
	// A chore that is always due runs once in choreTick. After a rest, it may run choreBurst times at once.
	choreTick  = 2 * time.Millisecond
	choreBurst = 6

	// NoDebt is that of a chore which has rested.
	NoDebt = -choreBurst * choreTick
)

// Chore is housekeeping that follows a change, such as mending a tree after a move. It runs before the
// PE's next method, since that may be a long one. But changes that never stop cost only a small share of
// the PE's time, as it is then put off. It has always run when the job is quiescent.
type Chore struct {
	Do func() // outside any method

	due    bool
	freeAt time.Duration // it is put off until then
}

// chores is those that a PE has put off.
type chores struct {
	late    []*Chore
	ticking bool
}

// Plan has a chore run.
func (pe *PE) Plan(c *Chore) {
	if c.due {
		return
	}
	c.due = true
	now := pe.s.Now()
	c.freeAt = max(c.freeAt, now+NoDebt) + choreTick
	if c.freeAt <= now+choreTick {
		pe.s.DeferAs(0, 0, sched.Ahead+1, (*choreTask)(c)) // after the urgent news that has come, so that one run serves for all
		return
	}
	pe.chores.late = append(pe.chores.late, c)
	pe.tickChores()
}

// Rest puts off a chore's next run by d more, after one that was dear.
func (c *Chore) Rest(d time.Duration) { c.freeAt += d }

// Debt returns how far a chore has used up its share, for one that takes its place on another PE.
func (pe *PE) Debt(c *Chore) time.Duration { return c.freeAt - pe.s.Now() }

// NewChore returns one that begins with a debt. A fresh one has NoDebt.
func (pe *PE) NewChore(do func(), debt time.Duration) Chore {
	return Chore{Do: do, freeAt: pe.s.Now() + debt}
}

// Cancel calls off a chore's run, if one is planned.
func (c *Chore) Cancel() { c.due = false }

type choreTask Chore

func (t *choreTask) Run() {
	if t.due {
		t.due = false
		t.Do()
	}
}

func (pe *PE) tickChores() {
	if pe.chores.ticking || len(pe.chores.late) == 0 {
		return
	}
	pe.chores.ticking = true
	pe.s.InBackground(choreTick, sched.Func(func() {
		pe.chores.ticking = false
		pe.runChores(false)
	}))
}

// hurryChores must be called when the PE runs out of work.
func (pe *PE) hurryChores() {
	for len(pe.chores.late) > 0 && pe.s.Answering() {
		pe.runChores(true)
	}
}

// runChores runs those that were put off: all, or the ones whose time has come.
func (pe *PE) runChores(all bool) {
	late, now := pe.chores.late, pe.s.Now()
	pe.chores.late = nil
	for _, c := range late {
		if c.due && !all && c.freeAt > now+choreTick {
			pe.chores.late = append(pe.chores.late, c)
			continue
		}
		c.freeAt = min(c.freeAt, now+choreTick)
		(*choreTask)(c).Run()
	}
	pe.tickChores()
}
