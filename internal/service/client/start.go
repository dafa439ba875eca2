package client

import (
	"cmp"
	"errors"

	"github.com/charmgo-hpc/charmgo/internal/object"
)

// Started is a job that has no body, and ends when its first client is closed.
type Started struct {
	opened chan *Client
	body   *object.Context // the stand-in

	ended chan struct{}
	err   error
}

// Start returns the client of a job that run runs, on a new goroutine. The job's body must be
// [Service.StandInForBody].
func Start(run func(*Started) error) (*Client, error) {
	s := &Started{opened: make(chan *Client, 1), ended: make(chan struct{})}
	go func() {
		defer close(s.ended)
		s.err = run(s)
	}()
	select {
	case cl := <-s.opened:
		return cl, nil
	case <-s.ended:
		return nil, cmp.Or(s.err, errors.New("the job ended while it was starting"))
	}
}

func (s *Started) wait() error {
	<-s.ended
	return s.err
}

// StandInForBody gives out the client of a started job, and returns when that is closed.
func (s *Service) StandInForBody(body *object.Context, started *Started) {
	s.hub.bodyless.Store(true)
	cl := s.Open()
	cl.started = started
	started.body = body
	started.opened <- cl
	body.Wait("the end of Client.Close, since the job is one of Start")
}

// Bodyless reports whether StandInForBody has been called.
func (s *Service) Bodyless() bool { return s.hub.bodyless.Load() }
