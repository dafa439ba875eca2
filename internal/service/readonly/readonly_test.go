package readonly_test

import (
	"slices"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
	"github.com/charmgo-hpc/charmgo/internal/data/codec"
	"github.com/charmgo-hpc/charmgo/internal/service/readonly"
)

var table = chare.NewReadonly[[]int]()

// seen is what each PE has read. The simulator's PEs share one memory.
var seen [6][]int

var threeProcesses = charetest.Config{PEs: len(seen), PEsPerNode: 2}

type reader struct{}

func init() {
	chare.Entry((*reader).Read)
	chare.Entry((*reader).Set).Threaded()
}

func (*reader) Read(c *chare.Ctx, _ chare.None) { seen[c.PE()] = table.Get(c) }
func (*reader) Set(c *chare.Ctx, _ chare.None)  { table.Set(c, []int{c.PE()}) }

func readEverywhere(c *chare.Ctx) {
	chare.NewGroup(c, (*reader).Read, chare.None{})
	chare.WaitQuiescence(c)
}

func TestEachProcessHasOneCopy(t *testing.T) {
	charetest.Run(t, threeProcesses, func(c *chare.Ctx) error {
		given := []int{7}
		table.Set(c, given)
		given[0] = 8
		readEverywhere(c)
		for pe, got := range seen {
			if got[0] != 7 || (&got[0] == &seen[2][0]) != (pe/2 == 1) {
				t.Errorf("PE %d has %v at %[2]p, and PE 2 has its copy at %p", pe, got, seen[2])
			}
		}
		return nil
	})
}

func TestSettersThatRaceLeaveOneValue(t *testing.T) {
	charetest.Run(t, threeProcesses, func(c *chare.Ctx) error {
		chare.NewGroup(c, (*reader).Set, chare.None{})
		chare.WaitQuiescence(c)
		readEverywhere(c)
		if slices.ContainsFunc(seen[:], func(got []int) bool { return got[0] != seen[0][0] }) {
			t.Errorf("the PEs have %v", seen)
		}
		return nil
	})
}

// A readonly is known by its number, so processes that declare them differently must not join.
func TestTheFingerprintFollowsTypesAndTheirOrder(t *testing.T) {
	a, b := codec.For[int](), codec.For[string]()
	want := readonly.Declared{a, b}.Fingerprint()
	for i, other := range []readonly.Declared{{a, b}, {b, a}, {a, a}, {a}} {
		if same := other.Fingerprint() == want; same != (i == 0) {
			t.Errorf("list %d has the same fingerprint: %v", i, same)
		}
	}
}
