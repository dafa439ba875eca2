package client

import (
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/charmgo-hpc/charmgo/internal/base/spin"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// When callers far outnumber the processors, each gives way to the next instead of spinning, and
// their calls go to the PE in parties. Both sides then know which calls come next, so the cache lines
// cross between the cores together, and not one after the other.

const (
	callersPerProcessor = 4 // more go in parties
	partySize           = 16
	fetchedAhead        = 2 // answers that a caller fetches for those who run after it
)

// party is calls that share one knock.
type party struct {
	knock sched.Knock
	calls [partySize]*call
	size  int
	left  atomic.Bool // it has knocked, and changes no more
}

// parties has the one that is gathering for a PE.
type parties struct {
	mu   sync.Mutex
	open *party
}

// join returns when a call's party has knocked, and other goroutines have had a turn.
func (all *parties) join(c *call) {
	p, place := all.add(c)
	runtime.Gosched()
	if !p.left.Load() {
		all.mu.Lock()
		all.send(p, c.service)
		all.mu.Unlock()
		return
	}
	for _, next := range p.calls[place+1 : min(place+1+fetchedAhead, p.size)] {
		spin.ClaimFirst(next, sched.KnockBytes)
	}
}

func (all *parties) add(c *call) (p *party, place int) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.open == nil {
		all.open = new(party)
		all.open.knock.Task = all.open
	}
	p, place = all.open, all.open.size
	p.calls[place] = c
	p.size++
	if p.size == partySize {
		all.send(p, c.service)
	}
	return p, place
}

// send has p knock, unless it has. The caller holds the lock.
func (all *parties) send(p *party, s *Service) {
	if all.open == p {
		all.open = nil
		s.sched.Knock(&p.knock)
		p.left.Store(true)
	}
}

// Run implements [sched.Task], for the knock.
func (p *party) Run() {
	calls := p.calls[:p.size]
	for _, c := range calls {
		spin.ClaimFirst(c, sched.KnockBytes)
	}
	if s := calls[0].service; s.hub.node.Awake() >= s.hub.processors { // the callers have none
		s.sched.MakeWay()
	}
	for _, c := range calls {
		c.Run()
	}
}
