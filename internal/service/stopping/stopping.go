// Package stopping sends the program's callbacks when the job is asked to stop.
package stopping

import (
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
)

// Service has the callbacks that were given on one PE. A checkpoint does not save them.
type Service struct {
	pe      *object.PE
	pending []request
}

type request struct {
	to    ident.Callback
	maker string
}

// New adds the service to a PE.
func New(pe *object.PE) *Service {
	s := &Service{pe: pe}
	pe.AddHooks(object.Hooks{Report: s.report})
	return s
}

// OnStop sends cb when the job is asked to stop, or now if it has been.
func (s *Service) OnStop(c *object.Context, cb ident.Callback) {
	s.pe.CheckCallback(cb)
	j := s.pe.Job()
	if j.StopAsked() || len(s.pending) == 0 && !j.OnStop(s.onRequest) {
		c.Fire(cb, nil)
		return
	}
	s.pending = append(s.pending, request{cb, c.String()})
}

// Pending reports whether some callback has yet to be sent.
func (s *Service) Pending() bool { return len(s.pending) > 0 }

// onRequest runs on any goroutine.
func (s *Service) onRequest() {
	s.pe.Sched().Post(func() { s.pe.Interject(s.sendAll) })
}

func (s *Service) sendAll() {
	for _, r := range s.pending {
		s.pe.Fire(r.to, nil)
	}
	s.pending = nil
	s.pe.Sched().LookAgain()
}

func (s *Service) report(r *object.Report) {
	for _, p := range s.pending {
		r.Add("calls of OnStop", func() string {
			return p.maker + " has called OnStop, which does not keep an idle job alive as an open Client or a timer does"
		})
	}
}
