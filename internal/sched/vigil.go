package sched

import "time"

// leastLull is how long a job must be busy between two timers before it counts as having
// done more than wait for them. Waves may take nearly that long to find it idle again.
const leastLull = 2 * lazyLongest

// vigil is how PE 0 notices a long wait, which may be a hang though it is no deadlock. It then
// holds an inquiry: after WarnAfter, and again each time that the wait has doubled.
type vigil struct {
	pe *PE

	// Somebody waits for quiescence:
	waits [numClasses]*longWait

	// Nothing runs, yet the job is not quiescent:
	stall          spell
	sent, received uint64 // all that while

	// The body waits, and the job is idle between its timers:
	lull      spell
	bodyTurns func() uint64
	turns     uint64        // all that while
	idleUntil time.Duration // as far as the last wave knew
}

// longWait is a class of task's wait for quiescence.
type longWait struct {
	alarm *Timer
	over  bool
}

// spell is a state that waves keep finding.
type spell struct {
	since time.Duration
	limit time.Duration // the age at which it is next looked into; 0 if the state does not hold
}

// overdue notes that the state holds. It returns its age if an inquiry is due, and otherwise 0.
func (s *spell) overdue(now, warnAfter time.Duration) time.Duration {
	if s.limit == 0 {
		*s = spell{now, warnAfter}
	}
	age := s.limit
	if now-s.since < age {
		return 0
	}
	s.limit = doubled(age)
	return age
}

func doubled(d time.Duration) time.Duration { return 2 * min(d, never/2) }

// WatchBody has PE 0 warn of a body that waits for long while the job only waits for timers.
// turns counts the times that the body has run.
func (p *PE) WatchBody(turns func() uint64) { p.quiescence.vigil.bodyTurns = turns }

// awaited is told that a class of task waits for quiescence.
func (v *vigil) awaited(class uint16) {
	cfg := &v.pe.node.cfg
	if cfg.WarnAfter == 0 || v.waits[class] != nil || class == atDeadlock {
		return
	}
	waiter := "WaitQuiescence or OnQuiescence"
	if class == atStandstill {
		waiter = cfg.Words.Standstill
	}
	v.waits[class] = new(longWait)
	v.setAlarm(v.waits[class], waiter, 0, cfg.WarnAfter)
}

func (v *vigil) setAlarm(w *longWait, waiter string, age, limit time.Duration) {
	w.alarm = v.pe.InBackground(limit-age, Func(func() {
		if w.over { // since the timer fired
			return
		}
		v.setAlarm(w, waiter, limit, doubled(limit))
		v.ask(question{headline: waiter + " has waited %v for quiescence", age: limit, stands: func() bool { return !w.over }})
	}))
}

// served is told that the oldest task of a class has had its quiescence.
func (v *vigil) served(class uint16) {
	if w := v.waits[class]; w != nil {
		w.over = true
		v.pe.Stop(w.alarm)
		v.waits[class] = nil
	}
}

// observe is told of each finished wave, and whether anybody waits for quiescence.
func (v *vigil) observe(t tally, quiescent, wanted bool) {
	switch {
	case v.pe.node.cfg.WarnAfter == 0:
	case wanted:
		v.stall = spell{}
	case quiescent && t.expects: // a server may be idle for as long as it likes
		v.stall = spell{}
		v.lull = spell{}
	case quiescent:
		v.stall = spell{}
		v.observeLull(t.timer)
	case t.sent != v.sent || t.received != v.received || t.sent == t.received:
		v.stall = spell{}
		v.sent = t.sent
		v.received = t.received
	default:
		v.lookInto(&v.stall, v.pe.Now(), "no method has run for %v")
	}
}

func (v *vigil) observeLull(timer time.Duration) {
	if v.bodyTurns == nil || timer == never {
		return
	}
	now, turns := v.pe.Now(), v.bodyTurns()
	if turns != v.turns || now-v.idleUntil > max(v.pe.node.cfg.WarnAfter/2, leastLull) {
		v.lull = spell{}
		v.turns = turns
	}
	v.idleUntil = now + min(timer, never-now)
	v.lookInto(&v.lull, now, "the body has waited %v, in a job that is idle between its timers")
}

func (v *vigil) lookInto(s *spell, now time.Duration, headline string) {
	age := s.overdue(now, v.pe.node.cfg.WarnAfter)
	if age > 0 {
		since := s.since
		v.ask(question{headline: headline, age: age, idle: true, stands: func() bool { return s.since == since }})
	}
}

func (v *vigil) ask(q question) { v.pe.quiescence.inquiry.start(q) }

// patience returns how long a job that is idle until a timer may go without a wave.
func (v *vigil) patience() time.Duration {
	if v.lull.limit == 0 {
		return never
	}
	return v.lull.limit - (v.pe.Now() - v.lull.since)
}
