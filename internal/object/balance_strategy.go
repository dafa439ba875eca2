package object

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/charmgo-hpc/charmgo/internal/base/options"
	"github.com/charmgo-hpc/charmgo/internal/protocol/balance"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// strategy is a value of +balancer.
type strategy struct {
	name        string
	assign      func(pe *PE, p *balance.Problem, elements []Ref) []int // nil unless it is central
	traffic     bool                                                   // it wants Problem.Edges
	distributed bool
}

func central(assign func(*balance.Problem) []int) func(*PE, *balance.Problem, []Ref) []int {
	return func(_ *PE, p *balance.Problem, _ []Ref) []int { return assign(p) }
}

var strategies = struct {
	sync.Mutex
	all []*strategy
}{all: []*strategy{
	{name: "refine", assign: central(balance.Refine)},
	{name: "greedy", assign: central(balance.Greedy)},
	{name: "comm", assign: central(balance.Comm), traffic: true},
	{name: "distributed", distributed: true},
	{name: "rotate", assign: central(balance.Rotate)},
	{name: "random", assign: central(balance.Random)},
	{name: "none"},
}}

// BalancerFunc is a program's own strategy. describe names the type and the
// index of an object of p.
type BalancerFunc func(p *balance.Problem, describe func(object int) (string, Index)) []int

// RegisterBalancer adds a value of +balancer, for jobs that start later.
func RegisterBalancer(name string, f BalancerFunc) error {
	strategies.Lock()
	defer strategies.Unlock()
	if name == "" {
		return errors.New("a balancer needs a name")
	}
	if lookUpStrategy(name) != nil {
		return fmt.Errorf("there is a balancer named %q already", name)
	}
	strategies.all = append(strategies.all, &strategy{name: name, traffic: true, assign: func(pe *PE, p *balance.Problem, elements []Ref) []int {
		var to []int
		err := panicOf(func() {
			to = f(p, func(i int) (string, Index) {
				c := pe.collection(elements[i].ID)
				return c.typ.Name, c.Shape.Index(elements[i])
			})
		})
		if err != nil {
			pe.s.Abortf("balancer %q: %w", name, err)
		}
		if len(to) != len(elements) {
			pe.s.Abortf("balancer %q returned %d PEs for %d elements", name, len(to), len(elements))
		}
		if i := slices.IndexFunc(to, func(to int) bool { return to < 0 || to >= pe.pes }); i >= 0 {
			pe.s.Abortf("balancer %q sent %s to PE %d, which is out of range: the job has PEs 0 to %d",
				name, pe.collection(elements[i].ID).nameOf(elements[i]), to[i], pe.pes-1)
		}
		return to
	}})
	return nil
}

func panicOf(f func()) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = sched.Cause(cause)
		}
	}()
	f()
	return nil
}

func lookUpStrategy(name string) *strategy {
	if i := slices.IndexFunc(strategies.all, func(s *strategy) bool { return strings.EqualFold(s.name, name) }); i >= 0 {
		return strategies.all[i]
	}
	return nil
}

func chooseStrategy(name string) (*strategy, error) {
	strategies.Lock()
	defer strategies.Unlock()
	for _, spelling := range []string{name, strings.TrimSuffix(name, "LB")} { // as in Charm++'s GreedyLB
		if s := lookUpStrategy(spelling); s != nil {
			return s, nil
		}
	}
	var names []string
	for _, s := range strategies.all {
		names = append(names, s.name)
	}
	return nil, fmt.Errorf("+balancer %s: want one of %s; the nearest is %s", name, strings.Join(names, ", "), options.Nearest(name, names))
}

func (p *Process) startBalancing() error {
	opts := p.job.Options
	s, err := chooseStrategy(options.Balancer.In(opts))
	if err != nil {
		return err
	}
	for _, pe := range p.pes {
		pe.balancer = balancer{
			strategy: s, parent: p.job.Node.Parent(pe.id, leaderPE), children: p.job.Node.AppendChildren(nil, pe.id, leaderPE),
			meter: meter{pe: pe, period: options.LBPeriod.In(opts), next: 1},
		}
		if pe.id == leaderPE {
			pe.balancer.lead = &leader{pe: pe, debug: options.LBDebug.In(opts)}
		}
	}
	return nil
}
