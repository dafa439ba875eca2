// Package finish waits for one piece of work. The scheduler's scopes follow the work, and say when it
// has ended.
package finish

import (
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// call is one call of Finish, as the task that ends it.
type call struct {
	s      *sched.PE
	waiter *object.Context // nil if start has panicked
	around sched.Token     // then keeps the Finish around it from ending first
}

// Run calls start, and waits until all that it caused has ended.
func Run(c *object.Context, start func()) {
	c.MayWait("Finish")
	s := c.Check().Sched()
	if start == nil {
		s.Abortf("Finish was given a nil func")
	}
	f := &call{s: s}
	outer, name := s.BeginScope(f)
	defer func() {
		if f.waiter == nil && c.Running() { // the method may recover, and go on
			s.Resume(outer)
			f.around = s.NewToken()
		}
	}()
	start()
	c.MayWait("Finish") // start may have forbidden it
	f.waiter = c
	s.Resume(outer)
	c.WaitFor(name)
}

// Run implements [sched.Task].
func (f *call) Run() {
	if f.waiter == nil {
		f.s.Retire(f.around)
		return
	}
	f.waiter.Wake(nil)
}
