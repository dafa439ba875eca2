package boot

import (
	"runtime"
	"slices"
	"strings"
	"testing"
)

// patrols walks n patrols, each once process 0 has answered the last, and returns their warnings.
func patrols(c *Coordinator, n int) (warnings []string) {
	for range n {
		c.locked(func() { warnings = append(warnings, c.walkPatrol()...) })
		for silent := true; silent; runtime.Gosched() {
			c.locked(func() { silent = c.members[0].silent > 0 })
		}
	}
	return warnings
}

func TestPatrolsNameWhatTheJobWaitsFor(t *testing.T) {
	c := coordinate(t, 2)
	stopped, err := c.Contact().dial()
	if err != nil {
		t.Fatal(err)
	}
	stopped.send(message{Kind: kindHello, Rank: 1})
	s, err := join(c.Contact(), 0, nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	expect := func(n int, want ...string) {
		t.Helper()
		if got := patrols(c, n); !slices.EqualFunc(got, want, strings.Contains) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	expect(patrolsPerWarning)
	expect(20, "process 1 (PEs 2-3) has not answered")
	c.StopAtCheckpoint(true)
	expect(patrolsPerWarning)
	expect(20, "its next Checkpoint")

	s.End(0, "")
	<-s.Ended()
	stopped.close()
	s.Leave("")
}
