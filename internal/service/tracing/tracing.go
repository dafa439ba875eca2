// Package tracing tells +trace and +monitor which methods run, and which chares move. Without
// those options it observes nothing, and so costs nothing.
package tracing

import (
	"github.com/charmgo-hpc/charmgo/internal/job"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
)

// Service observes one PE.
type Service struct {
	probe *job.Probe // nil without +trace and +monitor
	name  []byte
	spans map[*object.Context][]string // those that are open, outermost first; a wait interrupts them
}

// New adds the service to a PE.
func New(pe *object.PE) *Service {
	s := &Service{probe: pe.Job().Probe(pe.Sched())}
	if s.probe == nil {
		return s
	}
	s.spans = map[*object.Context][]string{}
	observer := &object.Observer{
		Enter: s.enter, Leave: s.leave,
		Thread: func() { s.probe.Labels().Apply() }, // a coroutine has labels of its own
		Moved:  func(ch *object.Chare, to int) { s.probe.Moved(s.nameOf(ch), to) },
	}
	pe.AddHooks(object.Hooks{Collection: func(c *object.Collection) { c.Observe(observer) }})
	return s
}

func (s *Service) enter(c *object.Context) {
	s.probe.Enter(message.FirstEntryKind, c.Entry().Label(), s.nameOf(c.Chare()))
	for _, name := range s.spans[c] {
		s.probe.BeginSpan(name)
	}
}

func (s *Service) leave(c *object.Context) {
	for range s.spans[c] {
		s.probe.EndSpan()
	}
	s.probe.Leave()
}

// nameOf is ch.String without an allocation. The next call reuses the result.
func (s *Service) nameOf(ch *object.Chare) []byte {
	c := ch.Collection()
	if c.Type() == nil || !s.probe.Tracing() {
		return nil
	}
	s.name = ch.AppendIndex(append(s.name[:0], c.Type().Name...), c.Shape)
	return s.name
}

// On reports whether spans show anywhere.
func (s *Service) On() bool { return s.probe != nil && s.probe.Tracing() }

// Span runs work, and shows it in the trace under name.
func (s *Service) Span(c *object.Context, name string, work func()) {
	if !s.On() {
		work()
		return
	}
	outer := s.spans[c]
	s.spans[c] = append(outer, name)
	s.probe.BeginSpan(name)
	defer func() {
		if c.Running() {
			s.probe.EndSpan()
		}
		if outer == nil {
			delete(s.spans, c)
		} else {
			s.spans[c] = outer
		}
	}()
	work()
}
