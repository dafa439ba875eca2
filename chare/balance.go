package chare

import (
	"fmt"
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/protocol/balance"
	"github.com/charmgo-hpc/charmgo/internal/service/balancing"
)

// AtSync says that the running element of a [Balanced] array is ready to be
// moved. A balancing step begins when every element of every Balanced array
// with the same [Tag] has called it, but for arrays that are in [Iterate]. The
// balancer moves some, then each gets resume, a registered entry that may be
// threaded. Other messages are delivered meanwhile.
//
// AtSync returns at once. The method may not wait after it, and the element may
// not call it again before resume.
func AtSync[T any](c *Ctx, resume func(*T, *Ctx, None)) {
	c.services().Loops.CheckAtSync(c.chare())
	c.services().Balancing.AtSync(c.core(), entryOf[T, None](c, resume))
}

// SetLoad gives the balancer the running element's load, in place of the time
// that its methods take between two steps, or in [Iterate] that one iteration
// takes. It holds until the next SetLoad.
func (c *Ctx) SetLoad(seconds float64) { c.services().Balancing.SetLoad(c.chare(), seconds) }

// Load describes an element that a balancer may move, together with those that
// are bound to it.
type Load struct {
	Type    string // as in "Cell"
	Index   Index
	PE      int     // where it is
	Seconds float64 // measured since the last step, or given to SetLoad

	// Messages and Bytes are what it sent to other elements since the last
	// step, by their place in the balancer's slice.
	Messages, Bytes map[int]int64
}

// RegisterBalancer adds a value for the option +balancer. Call it before [Main].
// It panics if the name is taken.
//
// At each step, assign runs on one PE and returns the PE for each element.
// background has each PE's seconds of work that cannot move, so its length is
// the number of PEs.
func RegisterBalancer(name string, assign func(elements []Load, background []float64) []int) {
	if assign == nil {
		panic(fmt.Errorf("chare: a nil func was given as balancer %q", name))
	}
	err := balancing.Register(name, func(p *balance.Problem, describe func(int) (string, ident.Index)) []int {
		elements := make([]Load, len(p.Objects))
		for i, o := range p.Objects {
			elements[i] = Load{PE: o.PE, Seconds: o.Load}
			elements[i].Type, elements[i].Index = describe(i)
		}
		for _, e := range p.Edges {
			from := &elements[e.From]
			if from.Messages == nil {
				from.Messages, from.Bytes = map[int]int64{}, map[int]int64{}
			}
			from.Messages[e.To] += e.Messages
			from.Bytes[e.To] += e.Bytes
		}
		return assign(elements, slices.Clone(p.Background))
	})
	if err != nil {
		panic(fmt.Errorf("chare: %w", err))
	}
}
