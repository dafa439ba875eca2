package workers

import (
	"context"
	"reflect"
	"runtime"
	"sync"
	"time"
	"unsafe"

	"github.com/panjf2000/ants/v2"
)

// Importing ants makes its default pool, with two goroutines: one retires idle workers, and one
// keeps its clock. They would fail the leak check of every program. ants.Release ends them, but
// would break a program that uses that pool itself. So the pool stays open and loses only its
// goroutines, and others take their place when it is first used.
//
// ants has no call for that, so this file reaches into it. With a version of ants that lacks
// any of the names used here, it does nothing.

//go:linkname defaultPool github.com/panjf2000/ants/v2.defaultAntsPool
var defaultPool *ants.Pool

func init() {
	if defaultPool != nil && defaultPool.Cap() == ants.DefaultAntsPoolSize {
		rest := runtime.NumGoroutine() - 2
		if makeDormant(defaultPool) {
			awaitGoroutines(rest)
		}
	}
}

// awaitGoroutines returns when no more than n are left. It gives up soon, since other packages
// may be starting some.
func awaitGoroutines(n int) {
	for start := time.Now(); runtime.NumGoroutine() > n && time.Since(start) < 200*time.Millisecond; {
		runtime.Gosched()
	}
}

// insides are the unexported fields of a pool.
type insides struct {
	lock                    *sync.Locker
	idle                    reflect.Value // the workers that wait for work
	spare                   *sync.Pool    // makes each new worker
	stopPurge, stopTicktock *context.CancelFunc
}

func open(pool *ants.Pool) (in insides, ok bool) {
	field := func(name string) reflect.Value {
		f := reflect.ValueOf(pool).Elem().FieldByName(name)
		if !f.IsValid() {
			return reflect.ValueOf(new(struct{}))
		}
		return reflect.NewAt(f.Type(), unsafe.Pointer(f.UnsafeAddr()))
	}
	in.lock, _ = reflect.TypeAssert[*sync.Locker](field("lock"))
	in.idle = field("workers").Elem()
	in.spare, _ = reflect.TypeAssert[*sync.Pool](field("workerCache"))
	in.stopPurge, _ = reflect.TypeAssert[*context.CancelFunc](field("stopPurge"))
	in.stopTicktock, _ = reflect.TypeAssert[*context.CancelFunc](field("stopTicktock"))
	return in, in.lock != nil && in.idle.Kind() == reflect.Interface && in.spare != nil && in.stopPurge != nil && in.stopTicktock != nil
}

// makeDormant tells the goroutines of a pool to end. It reports false, and changes nothing, if
// the pool is in use or closed already.
func makeDormant(pool *ants.Pool) bool {
	in, ok := open(pool)
	if !ok {
		return false
	}
	(*in.lock).Lock()
	defer (*in.lock).Unlock()
	if pool.IsClosed() || pool.Running() > 0 || *in.stopPurge == nil || *in.stopTicktock == nil {
		return false
	}
	(*in.stopPurge)()
	(*in.stopTicktock)()

	var once sync.Once
	var janitor *ants.Pool
	newWorker := in.spare.New
	in.spare.New = func() any {
		once.Do(func() { janitor = newJanitor(in) })
		return newWorker()
	}
	*in.stopPurge = func() { // the pool is being released; if it is rebooted, it has its own goroutines again
		once.Do(func() {})
		if janitor != nil {
			_ = janitor.ReleaseTimeout(time.Second)
		}
	}
	return true
}

// newJanitor returns a pool that takes no work, and retires the idle workers of another.
func newJanitor(of insides) *ants.Pool {
	janitor, err := ants.NewPool(1)
	if err != nil {
		return nil
	}
	_ = janitor.ReleaseTimeout(time.Second) // its goroutines must not see the change
	in, _ := open(janitor)
	*in.lock = *of.lock
	in.idle.Set(of.idle)
	janitor.Reboot()
	return janitor
}
