package seed_test

import (
	"fmt"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
)

// members is written only in the simulator, which has one goroutine.
var members int

type founder struct{}

type member struct{}

func init() {
	chare.Entry((*founder).Init)
	chare.Entry((*member).Init)
}

func (*founder) Init(c *chare.Ctx, _ chare.None) { chare.NewGroup(c, (*member).Init, chare.None{}) }

func (*member) Init(*chare.Ctx, chare.None) { members++ }

// A thief that has made a group asks for more seeds, and the donor holds the request until it has
// the group. Quiescence must not take that request for the group's own message, which is late.
func TestQuiescenceWaitsForAThiefsGroup(t *testing.T) {
	const pes, founders = 3, 6
	for seed := range uint64(1500) {
		members = 0
		err := charetest.Simulate(charetest.Config{PEs: pes, PEsPerNode: 1}, seed, func(c *chare.Ctx) error {
			for range founders {
				chare.New(c, (*founder).Init, chare.None{})
			}
			chare.WaitQuiescence(c)
			if members != pes*founders {
				return fmt.Errorf("at quiescence, %d of %d members had been made", members, pes*founders)
			}
			return nil
		})
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}
