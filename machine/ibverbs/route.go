//go:build ibverbs

package ibverbs

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/charmgo-hpc/charmgo/internal/transport/rdma"
	"github.com/charmgo-hpc/charmgo/machine/ibverbs/internal/verbs"
)

// A resolver makes address handles on RoCE, where ibv_create_ah waits a second or more
// for a neighbour that does not answer. So goroutines make them, and a poll takes them.
type resolver struct {
	turns   chan struct{} // each call holds a thread, so few run at once
	running sync.WaitGroup
	closed  atomic.Bool
	due     atomic.Bool // results is not empty

	mu      sync.Mutex
	results []resolution
}

const mostResolutions = 16

type resolution struct {
	c   *conn
	ah  verbs.AH
	err error
}

// hasRoute reports whether c has its address handle. If not, a try to make it is under way.
func (d *device) hasRoute(c *conn) bool {
	switch r := &d.resolver; {
	case c.ah != verbs.AH{} || c.resolving:
	case d.choice.Port.Link != rdma.RoCE || d.probing:
		var err error
		c.ah, err = d.queues.CreateAH(c.path.Route)
		d.noteRoute(c, err)
	default:
		c.resolving = true
		r.running.Go(func() { d.resolve(c) })
	}
	return c.ah != verbs.AH{}
}

func (d *device) resolve(c *conn) {
	r := &d.resolver
	r.turns <- struct{}{}
	defer func() { <-r.turns }()
	if r.closed.Load() {
		return
	}
	ah, err := d.queues.CreateAH(c.path.Route)
	r.mu.Lock()
	r.results = append(r.results, resolution{c, ah, err})
	r.due.Store(true)
	r.mu.Unlock()
	d.events.Wake()
}

func (r *resolver) take() []resolution {
	r.mu.Lock()
	defer r.mu.Unlock()
	results := r.results
	r.results = nil
	r.due.Store(false)
	return results
}

// takeRoutes goes on with the handshakes that waited. One that failed tries again with its next hello.
func (d *device) takeRoutes() {
	for _, result := range d.resolver.take() {
		c := result.c
		c.resolving = false
		c.ah = result.ah
		d.noteRoute(c, result.err)
		if result.err == nil && !c.Lost {
			d.sendHello(c)
			d.board.Changed(&c.Peer)
		}
	}
}

// close leaves the handles that were made meanwhile to their conns.
func (r *resolver) close() {
	r.closed.Store(true)
	r.running.Wait()
	for _, result := range r.take() {
		result.c.ah = result.ah
	}
}

// noteRoute takes the outcome of a call that needs the peer's link address, and gives c up
// unless a failure may pass. Where a provider resolves the address, not the kernel, a
// failure may leave any errno, or none.
func (d *device) noteRoute(c *conn, err error) {
	c.Fault = err
	errno, _ := errors.AsType[syscall.Errno](err)
	switch {
	case err == nil:
	case d.choice.Port.Link != rdma.RoCE, d.probing, errno == syscall.ENETUNREACH, errno == syscall.ENOMEM, errno == syscall.EPERM:
		d.giveUp(c, fmt.Errorf("no route to the peer's port: %w", err))
	default:
		d.counts.routeRetries++
	}
}
