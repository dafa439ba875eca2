package snapshot_test

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
)

type (
	bare      struct{}
	answering struct{}
	shouting  struct{}
	pointers  struct{}
	harbour   struct{} // its methods are meant for something else
)

func (*bare) Arrived()                      {}
func (*answering) Arrived(*ctx) error       { return nil }
func (*shouting) ReGroup(*ctx, []shouting)  {}
func (*pointers) Regroup(*ctx, []*pointers) {}
func (*harbour) Arrived(*ctx, none)         {}
func (*harbour) Regroup(int)                {}

func twoGroups[T any]() func(*ctx) {
	init := func(*T, *ctx, none) {}
	chare.Entry(init)
	return func(c *ctx) {
		chare.NewGroup(c, init, none{})
		chare.NewNodeGroup(c, init, none{})
	}
}

func init() {
	programs["mistyped"] = func() {
		chare.Entry((*harbour).Arrived)
		makers := []func(*ctx){twoGroups[bare](), twoGroups[answering](), twoGroups[shouting](), twoGroups[pointers]()}
		chare.Main(func(c *ctx) error {
			for _, makeGroups := range makers {
				makeGroups(c)
			}
			chare.NewArray(c, chare.Shape{2}, (*harbour).Arrived, none{})
			chare.NewGroup(c, (*heir).Init, none{})
			chare.WaitQuiescence(c)
			return nil
		})
	}
	programs["unread"] = func() {
		chare.Entry((*heir).Write)
		chare.Main(func(c *ctx) error {
			if !chare.Restored(c, new(none)) {
				chare.NewGroup(c, (*heir).Write, none{})
			}
			return chare.Checkpoint(c, os.Args[1], none{})
		})
	}
}

func TestAMistypedMethodGetsOneWarning(t *testing.T) {
	r := jobtest.Run(t, job("mistyped", "+p4", "++ppn", "2"))
	r.OK(t)
	got := regexp.MustCompile(`\w+\.\w+ will not`).FindAllString(r.Stderr, -1)
	slices.Sort(got)
	const want = "answering.Arrived bare.Arrived pointers.Regroup shouting.ReGroup"
	if names := strings.ReplaceAll(strings.Join(got, " "), " will not", ""); names != want {
		t.Errorf("got warnings of %q, want %q", names, want)
	}
	if advice := "func (*pointers) Regroup(c *chare.Ctx, saved []pointers)"; !strings.Contains(r.Stderr, advice) {
		t.Errorf("no %q in\n%s", advice, r.Stderr)
	}
}

func (*heir) Write(c *ctx, _ none) {
	chare.NewChannel[int](c, chare.Self[heir](c), 0).Send(c, 1)
}

func TestUnreadValuesOfVanishedMembersGetOneWarning(t *testing.T) {
	dir := t.TempDir()
	jobtest.Run(t, job("unread", "+p4", "++ppn", "4", dir)).OK(t)
	for _, pes := range []string{"2", "2", "4"} {
		r := jobtest.Run(t, job("unread", "+p"+pes, "++ppn", pes, "+restart", dir, dir))
		r.OK(t)
		if n, want := strings.Count(r.Stderr, "group of heir no longer has left 2 Channel values"), strings.Count(pes, "2"); n != want {
			t.Errorf("on %s PEs, got %d warnings, want %d:\n%s", pes, n, want, r.Stderr)
		}
	}
}
