package sched

import "iter"

// idleThreads is how many finished threads a PE keeps for reuse.
const idleThreads = 1024

// Thread is a coroutine of a PE. It runs only while the PE is in Resume.
type Thread struct {
	pool  *threadPool
	task  Task // nil once it has finished
	next  func() (struct{}, bool)
	stop  func()
	yield func(struct{}) bool
	place int // in threadPool.all
}

// threadPool is the threads of one PE.
type threadPool struct {
	all, idle []*Thread
	current   *Thread
	guard     func(func()) // PE.Guard
}

// NewThread returns a thread that will run task when it is resumed.
func (pool *threadPool) NewThread(task Task) *Thread {
	if last := len(pool.idle) - 1; last >= 0 {
		t := pool.idle[last]
		pool.idle = pool.idle[:last]
		t.task = task
		return t
	}
	t := &Thread{pool: pool, task: task, place: len(pool.all)}
	t.next, t.stop = iter.Pull(t.loop)
	pool.all = append(pool.all, t)
	return t
}

func (t *Thread) loop(yield func(struct{}) bool) {
	t.yield = yield
	// Guarded here, since the stack is gone once a panic leaves the coroutine.
	t.pool.guard(func() {
		for {
			t.task.Run()
			t.task = nil
			if !yield(struct{}{}) {
				return
			}
		}
	})
}

// Resume runs t until it suspends itself or finishes. After it finishes, t
// belongs to the pool.
func (t *Thread) Resume() {
	pool := t.pool
	outer := pool.current
	pool.current = t
	alive := t.Switch()
	pool.current = outer
	t.AfterSwitch(alive)
}

// Switch and then AfterSwitch are Resume without its frame, and unknown to [PE.Thread].
func (t *Thread) Switch() bool {
	_, alive := t.next()
	return alive
}

// AfterSwitch takes the result of Switch.
func (t *Thread) AfterSwitch(alive bool) {
	if !alive || t.task == nil {
		t.finish(alive)
	}
}

func (t *Thread) finish(alive bool) {
	switch pool := t.pool; {
	case !alive:
		panic(unwind{})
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
func (pool *threadPool) Thread() *Thread { return pool.current }

// Close unwinds the threads that still wait. It must run on the goroutine that
// stepped the PE.
func (pool *threadPool) Close() {
	// One deferred call each, since the user's deferred calls may Goexit.
	for _, t := range pool.all {
		defer t.stop()
	}
	*pool = threadPool{guard: pool.guard}
}
