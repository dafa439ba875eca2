package sched

import "iter"

// idleThreads is how many finished threads a PE keeps for reuse.
const idleThreads = 1024

// Thread is a coroutine of a PE. It runs only while the PE is in Resume.
type Thread struct {
	pe    *PE
	task  Task // nil once it has finished
	next  func() (struct{}, bool)
	stop  func()
	yield func(struct{}) bool
	place int // in threadPool.all
}

type threadPool struct {
	all, idle []*Thread
	current   *Thread
}

// NewThread returns a thread that will run task when it is resumed.
func (p *PE) NewThread(task Task) *Thread {
	pool := &p.threads
	if last := len(pool.idle) - 1; last >= 0 {
		t := pool.idle[last]
		pool.idle, t.task = pool.idle[:last], task
		return t
	}
	t := &Thread{pe: p, task: task, place: len(pool.all)}
	t.next, t.stop = iter.Pull(t.loop)
	pool.all = append(pool.all, t)
	return t
}

func (t *Thread) loop(yield func(struct{}) bool) {
	t.yield = yield
	// Guarded here, since the stack is gone once a panic leaves the coroutine.
	t.pe.Guard(func() {
		for {
			t.task.Run()
			if t.task = nil; !yield(struct{}{}) {
				return
			}
		}
	})
}

// Resume runs t until it suspends itself or finishes. After it finishes, t
// belongs to the pool.
func (t *Thread) Resume() {
	pool := &t.pe.threads
	outer := pool.current
	pool.current = t
	_, alive := t.next()
	pool.current = outer
	switch {
	case !alive:
		panic(unwind{})
	case t.task != nil:
	case len(pool.idle) < idleThreads:
		pool.idle = append(pool.idle, t)
	default:
		last := len(pool.all) - 1
		pool.all[t.place] = pool.all[last]
		pool.all[t.place].place = t.place
		pool.all[last] = nil
		pool.all = pool.all[:last]
		t.stop()
	}
}

// Run resumes t, so that a thread can be deferred.
func (t *Thread) Run() { t.Resume() }

// Suspend returns when t is next resumed. It is called on t.
func (t *Thread) Suspend() {
	if !t.yield(struct{}{}) {
		panic(unwind{})
	}
}

// Thread returns the running thread, or nil on the PE's own goroutine.
func (p *PE) Thread() *Thread { return p.threads.current }

func (pool *threadPool) close() {
	// One deferred call each, since the user's deferred calls may Goexit.
	for _, t := range pool.all {
		defer t.stop()
	}
	*pool = threadPool{}
}
