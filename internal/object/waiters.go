package object

import (
	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/object/reduction"
)

// allreduces is the methods on a PE that wait for the result of each Allreduce. Mostly all wait for one,
// which needs no map and no allocation.
type allreduces struct {
	round   reduction.Round
	waiters []*Context // for that round
	more    map[reduction.Round][]*Context
	spare   []*Context // empty; the next waiters, while the last are woken
}

// keptWaiters is the longest list that is kept for reuse.
const keptWaiters = 1 << 10

func (a *allreduces) add(round reduction.Round, c *Context) {
	if len(a.waiters) == 0 && a.more[round] == nil {
		a.round = round
	}
	if a.round == round {
		a.waiters = append(a.waiters, c)
	} else {
		mapx.Put(&a.more, round, append(a.more[round], c))
	}
}

// wake gives a result to those that wait for it. They may wait for another before it returns.
func (a *allreduces) wake(round reduction.Round, result []byte) {
	var woken []*Context
	if a.round == round && len(a.waiters) > 0 {
		woken, a.waiters, a.spare = a.waiters, a.spare, nil
	} else {
		woken = a.more[round]
		delete(a.more, round)
	}
	for _, c := range woken {
		c.Wake(result)
	}
	if woken != nil && cap(woken) <= keptWaiters {
		clear(woken)
		a.spare = woken[:0]
	}
}
