package tasks

import (
	"iter"

	"github.com/charmgo-hpc/charmgo/internal/data/codec"
	"github.com/charmgo-hpc/charmgo/internal/object"
)

// Order says in which order a Map yields.
type Order bool

// The orders.
const (
	AsDrawn    Order = true
	AsFinished Order = false
)

// Name returns that of the call, for errors.
func (o Order) Name() string {
	if o == AsDrawn {
		return "Map"
	}
	return "MapUnordered"
}

// Check aborts unless the running method may call Map with f. s may be nil.
func (s *Service) Check(c *object.Context, f *Func, order Order) {
	c.MayWait(order.Name())
	if s == nil || s.known[f] == nil {
		c.Check().Sched().Abortf("%s was registered after the job had started; call task.Register at package level or in an init function", f.name)
	}
}

// Map runs f, whose input is an A and whose result an R, on each input. c must have passed Check.
func Map[A, R any](s *Service, c *object.Context, f *Func, order Order, inputs iter.Seq[A], yield func(R, error) bool) {
	c.MayWait(order.Name())
	m := s.begin(c, s.known[f], order)
	defer m.end()
	inputPlan, resultPlan := codec.For[A](), codec.For[R]()
	yieldUntilInputIsNeeded := func() bool {
		for {
			r, ok := m.next()
			if !ok {
				return true
			}
			if !yield(decode[R](c, resultPlan, r)) {
				return false
			}
		}
	}
	for input := range inputs {
		m.add(object.Encode(c, inputPlan, &input))
		if !yieldUntilInputIsNeeded() {
			return
		}
	}
	m.exhausted = true
	yieldUntilInputIsNeeded()
}

func decode[R any](c *object.Context, plan *codec.Plan, r result) (value R, err error) {
	if r.failed {
		var f failure[R]
		object.Decode(c, codec.For[failure[R]](), r.wire, &f, false)
		return f.Value, f.Err
	}
	object.Decode(c, plan, r.wire, &value, false)
	return value, nil
}
