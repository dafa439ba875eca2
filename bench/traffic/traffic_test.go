package main

import (
	"slices"
	"testing"
)

func measured(t *testing.T, s shape, name string) [2]cost {
	t.Helper()
	costs, err := measure(s, operations[slices.IndexFunc(operations, func(op operation) bool { return op.name == name })])
	if err != nil {
		t.Fatal(err)
	}
	return costs
}

func checkLarge(t *testing.T, s shape) {
	t.Helper()
	for _, name := range []string{
		"Allreduce", "AllreduceInto", "Contribute", "Broadcast", "Broadcast section", "Share", "Allgather", "Allgather from 1", "Allgather from 1/8",
	} {
		for call, c := range measured(t, s, name) {
			if sent := s.inResults(c); sent < 0.9 || sent > 2.2 {
				t.Errorf("%s, call %d, on %+v: a process sent %.2f times the result", name, call, s, sent)
			}
		}
	}
}

func TestNoProcessSendsMuchMoreThanTwiceALargeResult(t *testing.T) {
	for _, s := range []shape{{16, 1, 1, 1 << 15}, {16, 2, 2, 1 << 13}, {16, 1, 1, 15000}, {13, 1, 1, 10007}} {
		checkLarge(t, s)
	}
}

func TestExactSumSendsAtMostThreeTimesWhatSumDoes(t *testing.T) {
	s := shape{16, 1, 2, 1 << 13}
	for _, name := range []string{"Allreduce", "Contribute"} {
		if plain, exact := measured(t, s, name)[0], measured(t, s, name+" ExactSum")[0]; exact.mostBytes > 3*plain.mostBytes {
			t.Errorf("%s: %d bytes, against %d", name, exact.mostBytes, plain.mostBytes)
		}
	}
}

func TestManySmallPartsTravelInAFewMessages(t *testing.T) {
	for _, c := range measured(t, shape{6, 4, 5, 1}, "Alltoall") {
		if c.mostToOne < 1 || c.mostToOne > 3 {
			t.Errorf("one process sent another %d messages", c.mostToOne)
		}
	}
}

// checkSmall compares three jobs, whose sizes are in equal ratios.
func checkSmall(t *testing.T, small, medium, large int, names ...string) {
	t.Helper()
	for _, name := range names {
		a, b, c := measured(t, shape{small, 1, 1, 1}, name), measured(t, shape{medium, 1, 1, 1}, name), measured(t, shape{large, 1, 1, 1}, name)
		for call := range a {
			if first, second := b[call].path-a[call].path, c[call].path-b[call].path; first <= 0 || second > 2*first {
				t.Errorf("%s, call %d: the path went from %v to %v to %v", name, call, a[call].path, b[call].path, c[call].path)
			}
		}
	}
}

func TestSmallPathsGrowAsLogP(t *testing.T) {
	for _, op := range operations {
		checkSmall(t, 8, 32, 128, op.name)
	}
}
