package sim

import (
	"time"

	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// virtualPE makes the calls that sched.PE.Run would, a step at a time.
type virtualPE struct {
	*sched.PE
	sim  *simulation
	port *port // nil without a network

	idle    bool // between BeginIdle and EndIdle
	asleep  bool // idle, and nothing has come since it last polled
	planned bool
	stepAt  time.Duration // of its next step, if planned
	freeAt  time.Duration // when its last step ends
}

// plan has the PE step at the given time, unless it will do so earlier.
func (p *virtualPE) plan(at time.Duration) {
	at = max(at, p.freeAt)
	if !p.planned || at < p.stepAt {
		p.planned = true
		p.stepAt = at
		p.sim.events.Push(int64(at), event{pe: p})
	}
}

// wake has the PE step as soon as it can, since something has come.
func (p *virtualPE) wake() {
	p.setAsleep(false)
	p.plan(p.sim.time())
}

func (p *virtualPE) setAsleep(asleep bool) {
	switch {
	case asleep && !p.asleep:
		p.sim.asleep++
	case !asleep && p.asleep:
		p.sim.asleep--
	}
	p.asleep = asleep
}

func (p *virtualPE) step() {
	s := p.sim
	p.planned = false
	if p.idle && (p.CheckClock() || p.receive()) {
		p.endIdle()
	}
	if !p.idle {
		p.work()
	}
	p.setAsleep(p.idle)
	p.freeAt = s.time() + s.chance.step(p.ID())
	if !p.idle {
		p.plan(0)
	} else if at, ok := p.NextTimer(); ok {
		p.plan(at)
	}
	if s.asleep == len(s.pes) && s.inTransit == 0 && s.result == nil {
		if err := s.stamps.checkAllReceived(); err != nil {
			p.Node().Fail(err)
		}
	}
}

// work runs one piece of work, or else goes idle.
func (p *virtualPE) work() {
	s := p.sim
	if s.result != nil { // a message that was received directly has ended the job
		return
	}
	if s.chance.happens(s.chance.attend) {
		p.Attend()
	}
	if p.Step() {
		s.maybeWatch()
		return
	}
	if s.result != nil || p.Settle() || !p.BeginIdle() {
		return
	}
	p.idle = true
	if p.receive() { // it came while the PE was busy
		p.endIdle()
	}
}

// receive reports whether an idle PE has got work.
func (p *virtualPE) receive() bool {
	chance := p.sim.chance
	return chance.happens(chance.direct) && p.ReceiveDirect() || p.Poll()
}

func (p *virtualPE) endIdle() {
	p.idle = false
	p.EndIdle()
}
