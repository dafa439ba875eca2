package object

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/panjf2000/ants/v2"

	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// workers runs a process's blocking and bulk work, off its PEs. The pool has no
// limit, since Go functions may wait for each other.
type workers struct {
	once sync.Once
	pool *ants.Pool
}

func (w *workers) submit(pe *PE, work func()) {
	var err error
	w.once.Do(func() { w.pool, err = ants.NewPool(0) })
	pe.must(err)
	if w.pool == nil {
		err = ants.ErrPoolClosed
	} else {
		err = w.pool.Submit(work)
	}
	pe.must(err)
}

func (w *workers) close(bool) {
	if w.once.Do(func() {}); w.pool != nil {
		_ = w.pool.ReleaseTimeout(100 * time.Millisecond) // a Go function may still be blocked
	}
}

// offPE returns a function that runs work and then done, and that ends the job
// if work panics.
func (c *Context) offPE(call string, work, done func()) func() {
	pe, method, coll, ref := c.pe, c.entry, c.chare.coll, c.chare.Ref
	labels := c.labels()
	return func() {
		labels.Apply()
		returned := false
		defer func() {
			if !returned {
				if err := sched.Cause(recover()); err != nil {
					pe.s.Node().Fail(fmt.Errorf("PE %d in a %s function of %s: %w", pe.id, call, describe(coll, ref, method), err))
				}
			}
			done()
		}()
		work()
		returned = true
	}
}

// Go runs work off the PE, and returns the future of its result.
func (c *Context) Go(work func() Result) Ref {
	pe, ch, future := c.Check(), c.chare, c.NewFuture()
	ch.more().pins++
	pe.s.Hold()
	var result Result
	finish := func() {
		pe.s.Release()
		if ch.extra.pins--; result != nil {
			pe.complete(future.Key, nil, result)
			pe.settle(ch)
		}
	}
	run := c.offPE("Go", func() { result = work() }, func() { pe.s.Post(finish) })
	if pe.process.job.Simulated {
		pe.s.Defer(task(run))
	} else {
		pe.process.workers.submit(pe, run)
	}
	return future
}

// ParallelFor shares a loop among the PE and the idle cores of its process.
func (c *Context) ParallelFor(n int, body func(lo, hi int)) {
	pe := c.Check()
	if n < 0 {
		pe.s.Abortf("ParallelFor was given a count of %d", n)
	}
	helpers := min(pe.idleCores(), n-1)
	grain := int64(max(n/(4*max(helpers+1, 1)), 1))
	var next atomic.Int64
	loop := func() {
		for !pe.s.Node().Ended() {
			lo := next.Add(grain) - grain
			if lo >= int64(n) || lo < 0 {
				return
			}
			body(int(lo), int(lo+min(grain, int64(n)-lo)))
		}
	}
	var running sync.WaitGroup
	c.live = false // body may be on any goroutine
	for range helpers {
		running.Add(1)
		pe.process.workers.submit(pe, c.offPE("ParallelFor", loop, running.Done))
	}
	loop()
	running.Wait()
	if c.live = true; pe.s.Node().Ended() {
		pe.s.Exit(1) // the result is decided already; the loop's work is not whole
	}
}

// idleCores estimates how many of the process's cores have nothing to do.
func (pe *PE) idleCores() int {
	j := pe.process.job
	if j.Simulated {
		return 0
	}
	cores := min(runtime.NumCPU(), runtime.GOMAXPROCS(0))
	if j.Session != nil {
		cores = max(cores/j.Session.LocalSize, min(j.Session.PPN, cores))
	}
	for _, other := range pe.process.pes {
		if other == pe || other.s.Busy() {
			cores--
		}
	}
	return max(cores, 0)
}
