// Package client lets goroutines outside a job call into it.
//
// A caller fills in a call (call.go), knocks at a PE with it, alone or with others (party.go), and waits
// (wait.go). The PE lets calls in as fast as it gets through their work (admit.go, overdue.go), and answers them
// (service.go). This file has what runs on the callers' goroutines.
package client

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/data/codec"
	"github.com/charmgo-hpc/charmgo/internal/data/registry"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
)

// ErrClosed is the error of a call that comes after Close, or after the job has ended well.
var ErrClosed = errors.New("chare: the client is closed")

// Client is one way into a job. Any goroutine may call its methods.
type Client struct {
	hub   *Hub
	maker *Service // keeps the job from being deadlocked while the client is open
	home  *Service // runs the functions of Do

	calls   atomic.Int64  // whose callers wait, and the bit closed
	endless atomic.Int64  // those of them that sleep, and whose context cannot end
	drained chan struct{} // closed once the client is, and no caller waits
	drain   sync.Once
	started *Started // nil unless the job ends then
}

const closed = 1 << 62

// Lookup returns the entry of a func value, or nil.
func (cl *Client) Lookup(key registry.Key) *object.Entry { return cl.hub.program.Lookup(key) }

// Refuse ends the job for a mistake in a call, and returns the call's error.
func (cl *Client) Refuse(mistake error) error {
	if cl.calls.Load()&closed == 0 {
		cl.hub.node.Fail(fmt.Errorf("in Ask: %w", mistake))
	}
	return cl.hub.cause()
}

// Do runs f as a threaded method, and returns its error.
func (cl *Client) Do(ctx context.Context, f func(*object.Context) error) error {
	c := cl.hub.newCall()
	c.f, c.priority = f, 0
	err := cl.make(ctx, c, cl.home)
	if err == nil {
		err = c.err
		cl.hub.recycle(c)
	}
	return err
}

// Ask calls an entry of a chare with *arg, and sets the zero *result. The caller encodes and decodes,
// so no PE sees its memory after its context has ended.
func Ask[A, R any](ctx context.Context, cl *Client, to ident.Ref, e *object.Entry, arg *A, priority int64, result *R) error {
	c := cl.hub.newCall()
	c.to, c.entry, c.priority = to, e, priority
	var err error
	if e.Flat() {
		c.wire = append(c.wire[:0], raw.BytesOf(arg)...)
	} else {
		c.wire, err = codec.Append(e.Arg, c.wire[:0], arg)
	}
	if err != nil {
		return cl.Refuse(fmt.Errorf("a %v cannot be sent to %s: %w", e.Arg.Type, e.Name(), err))
	}
	s, hinted := cl.hub.nearest(to)
	c.hinted = hinted
	err = cl.make(ctx, c, s)
	if err != nil {
		return err
	}
	plan := codec.For[R]()
	err = codec.Decode(plan, c.wire, result, false)
	if err != nil {
		return cl.Refuse(fmt.Errorf("a %v cannot be received from %s: %w", plan.Type, e.Name(), err))
	}
	cl.hub.recycle(c)
	return nil
}

// make has a PE carry out a call. After an error the PE may still have it.
func (cl *Client) make(ctx context.Context, c *call, s *Service) error {
	callers := cl.calls.Add(1)
	defer cl.leave()
	if callers&closed != 0 || cl.hub.node.Ended() {
		return cl.hub.cause()
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := s.strays.awaitRoom(ctx, cl.hub); err != nil {
		return err
	}
	c.service = s
	if callers > callersPerProcessor*int64(cl.hub.processors) {
		s.parties.join(c)
	} else {
		s.sched.Knock(&c.knock)
	}
	if c.awaitBriefly(callers) {
		return nil
	}
	return cl.sleep(ctx, c)
}

func (cl *Client) leave() {
	if cl.calls.Add(-1) == closed {
		cl.drain.Do(cl.onDrained)
	}
}

func (cl *Client) onDrained() {
	close(cl.drained)
	cl.maker.sched.Post(func() { cl.maker.forget(cl) })
}

// Close refuses later calls, waits for those whose callers wait, and returns the job's error.
func (cl *Client) Close() error {
	defer cl.hub.watchMethod("Close")()
	switch cl.calls.Or(closed) {
	case 0:
		cl.drain.Do(cl.onDrained)
	case closed:
	default:
		cl.maker.sched.Post(cl.maker.sched.LookAgain) // they may wait for what can no longer come
	}
	<-cl.drained
	if cl.started != nil {
		return cl.started.wait()
	}
	if !cl.hub.node.Ended() {
		return nil
	}
	return cl.hub.failure()
}

// mayAct reports whether a goroutine may yet call, or give up a call.
func (cl *Client) mayAct() bool {
	calls := cl.calls.Load()
	return calls&closed == 0 || calls&^closed > cl.endless.Load()
}

func (cl *Client) isDrained() bool { return cl.calls.Load() == closed }
