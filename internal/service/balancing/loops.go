package balancing

import (
	"math"

	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/saved"
)

// This file has what the loops of Iterate tell the service. look.go has what it does with that.

// tally is on an element of a Balanced array that iterates, while the job has looks.
type tally struct {
	Iterations int     // that have ended since the last reading
	Settled    float64 // the element's Load at the end of the last one
	Each       float64 // the seconds of one, by an earlier reading; 0 if there was none
	Ended      bool    // its loop has
}

// InAtSync reports whether ch has called AtSync, and not resumed.
func (s *Service) InAtSync(ch *object.Chare) bool { return s.syncing.Of(ch) != nil }

// Looping is told, on every PE, whether an array iterates. No step of AtSync waits for one that does.
func (s *Service) Looping(c *object.Collection, iterates bool) {
	a := s.arrays[c.ID]
	if a == nil {
		return
	}
	if iterates && s.looks {
		s.meter.families[c].forgetBackground(s.meter.total) // the work before a loop does not compete with it
	}
	a.setIterates(iterates)
	a.review()
}

func (a *array) setIterates(iterates bool) {
	switch {
	case iterates && !a.iterates:
		a.s.iterating++
	case !iterates && a.iterates:
		a.s.iterating--
	}
	a.iterates = iterates
}

// Iterates is told of an element that starts a loop, or goes on with one on this PE.
func (s *Service) Iterates(ch *object.Chare) {
	if !s.looks || !ch.Collection().Balanced {
		return
	}
	if t := s.tallies.Of(ch); t != nil && !t.Ended {
		return
	}
	t := s.tallies.Make(ch)
	t.Ended = false
	s.meter.charge()
	if !isSet(ch.Load) {
		ch.Load = t.Settled // what it did outside a loop says nothing of its iterations
	}
}

// Iterated is told that the running method is an iteration of ch, and whether more follow.
func (s *Service) Iterated(ch *object.Chare, more bool) {
	if t := s.tallies.Of(ch); t != nil {
		t.Ended = !more
		s.meter.ending = t
		s.meter.noteActive(s.meter.next)
	}
}

// settle counts an iteration, given the element's Load at its end.
func (t *tally) settle(load float64) {
	t.Iterations++
	t.Settled = max(load, 0)
}

// each returns the seconds of one iteration, given the element's Load, and whether that is known.
func (t *tally) each(load float64) (seconds float64, known bool) {
	switch {
	case isSet(load):
		return math.Abs(load), true
	case t.Iterations > 0:
		return t.Settled / float64(t.Iterations), true
	}
	return max(t.Each, load), t.Each > 0
}

// believed is each, but for a sudden rise. That is likely an interruption, and counts only if it lasts.
func (t *tally) believed(load float64) (seconds float64, known bool) {
	seconds, known = t.each(load)
	if t.Each > 0 && !isSet(load) {
		seconds = min(seconds, 2*t.Each)
	}
	return seconds, known
}

// tallyPart is the [object.Part] of a tally. A restart begins a new one.
type tallyPart struct{ *Service }

func (p tallyPart) Pack(ch *object.Chare, wire []byte) []byte {
	if t := p.tallies.Take(ch); t != nil {
		return append(wire, raw.BytesOf(t)...)
	}
	return wire
}

func (p tallyPart) Unpack(ch *object.Chare, wire []byte) { *p.tallies.Make(ch) = raw.Load[tally](wire) }

func (tallyPart) Save(*object.Chare, *saved.Chare, *saved.Writer) {}

func (tallyPart) Load(*object.Chare, *saved.Chare, *saved.Reader) {}

func (p tallyPart) End(ch *object.Chare, inheritance []byte) []byte {
	if p.tallies.Take(ch) != nil {
		delete(p.delays.ordered, siteOf(ch))
	}
	return inheritance
}
