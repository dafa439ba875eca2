package chare

import (
	"context"
	"errors"

	"github.com/charmgo-hpc/charmgo/internal/data/registry"
	"github.com/charmgo-hpc/charmgo/internal/job"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/service/client"
)

// Client lets goroutines outside the job, such as HTTP handlers, call into it.
// It is safe for concurrent use, and does not travel.
//
// [Client.Do], [Ask] and [Client.Close] block their goroutine, so a method calls
// them only inside [Go]. Callers that outrun the job wait.
type Client struct {
	inner *client.Client
}

// ErrClosed is the error of a call to a [Client] that is closed, or whose job has
// ended without an error.
var ErrClosed = client.ErrClosed

// NewClient lets any goroutine of this process into the running job. While a
// client is open, an idle job is not a deadlock. It does not prevent quiescence.
//
// A [Go] function holds off [Checkpoint], so a server belongs on a plain
// goroutine, with a Client.
func NewClient(c *Ctx) *Client { return &Client{inner: c.services().Clients.Open()} }

// Start is [Run] with no body. The job runs until its client is closed, and the
// functions given to [Client.Do] may call [Checkpoint] and [Restored] as a body
// would. Checkpoints take turns.
func Start(cfg Config) (*Client, error) {
	inner, err := client.Start(func(s *client.Started) error {
		return job.Run(cfg.PEs, cfg.Args, app(func(c *Ctx) error {
			c.services().Clients.StandInForBody(c.core(), s)
			return nil
		}))
	})
	if err != nil {
		return nil, err
	}
	return &Client{inner}, nil
}

// Do runs f, threaded, on a PE of this process, and returns its error. Like the
// body, f is in no chare.
//
// If ctx ends first, Do returns its error. An f that has begun goes on, and its
// result is dropped. After [Client.Close], Do returns [ErrClosed], and after an
// abort the job's error.
//
// [Checkpoint] holds new calls back until it has written. If the job then stops,
// they never run, and return ErrClosed.
func (cl *Client) Do(ctx context.Context, f func(c *Ctx) error) error {
	return cl.open().Do(ctx, func(c *object.Context) error { return f((*Ctx)(c)) })
}

// Ask is [Call] and [Future.Get] for a goroutine outside the job. It takes
// [Priority]. It ends as [Client.Do] does, and a mistake aborts the job as in
// Call. An Ask whose ctx has ended is a dropped future, not a waiting method.
func Ask[T, A, R any](ctx context.Context, cl *Client, to Proxy[T], m func(*T, *Ctx, A) R, arg A, opts ...Option) (result R, err error) {
	inner := cl.open()
	e, rank := inner.Lookup(registry.KeyOf(m)), int64(0)
	if e == nil {
		return result, inner.Refuse(unregistered[T, A](m))
	}
	if len(opts) > 0 {
		s, err := gather("Ask", priority, opts)
		if err != nil {
			return result, inner.Refuse(err)
		}
		rank = s.priority
	}
	err = client.Ask(ctx, inner, to.ref, e, &arg, rank, &result)
	return result, err
}

// Close waits for the calls whose callers still wait, and returns the job's error
// if it has one. It may be called twice. Closing the client of [Start] also ends
// the job, and leaves no goroutine.
func (cl *Client) Close() error { return cl.open().Close() }

func (cl *Client) open() *client.Client {
	if cl == nil || cl.inner == nil {
		panic(errors.New("chare: a Client must come from NewClient or Start"))
	}
	return cl.inner
}
