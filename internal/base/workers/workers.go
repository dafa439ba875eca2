// Package workers is a pool of goroutines, built on ants, that has none until it is used.
package workers

import (
	"sync"
	"time"

	"github.com/panjf2000/ants/v2"
)

// Pool has no limit, so its work may wait for other work. The zero Pool is ready to use.
type Pool struct {
	once sync.Once
	ants *ants.Pool
}

// Submit runs work on a goroutine of the pool.
func (p *Pool) Submit(work func()) (err error) {
	p.once.Do(func() { p.ants, err = ants.NewPool(0) })
	switch {
	case err != nil:
		return err
	case p.ants == nil:
		return ants.ErrPoolClosed
	}
	return p.ants.Submit(work)
}

// Close ends the pool's goroutines. It waits only briefly for work, which may be blocked.
func (p *Pool) Close() {
	p.once.Do(func() {}) // so that it cannot start later
	if p.ants != nil {
		_ = p.ants.ReleaseTimeout(100 * time.Millisecond)
	}
}
