package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/charmgo-hpc/charmgo/internal/base/options"
)

func measured(t *testing.T, pes int, args string) result {
	t.Helper()
	opts, _, err := options.Parse(strings.Fields(args))
	if err != nil {
		t.Fatal(err)
	}
	r, err := measure(pes, opts)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestCostsGrowAsLogP(t *testing.T) {
	// Each size has four times the PEs of the last, and two more levels of tree.
	const args = "+balancer distributed +fanout 2"
	small, medium, large := measured(t, 32, args), measured(t, 128, args), measured(t, 512, args)
	for i, op := range operations {
		a, b, c := small.costs[i], medium.costs[i], large.costs[i]
		if first, second := b.path-a.path, c.path-b.path; first <= 0 || second > first*3/2 {
			t.Errorf("%s: the path went from %v to %v to %v", op.name, a.path, b.path, c.path)
		}
		// The one message to or from the array's root may fall on the busiest PE.
		if c.messages < large.pes-1 || c.busiest > b.busiest*5/4+1 || c.mostBytes > b.mostBytes*5/4 {
			t.Errorf("%s: the busiest PE went from %d messages and %d bytes to %d and %d, of %d messages", op.name, b.busiest, b.mostBytes, c.busiest, c.mostBytes, c.messages)
		}
	}
	if large.bytesPerPE > medium.bytesPerPE*5/4 {
		t.Errorf("the bytes for each PE grew from %d to %d", medium.bytesPerPE, large.bytesPerPE)
	}
	if large.before < 1.5 || large.after > 1.2 {
		t.Errorf("the imbalance went from %.2f to %.2f", large.before, large.after)
	}
}

func TestNoProcessExceedsItsFanOut(t *testing.T) {
	for args, fanOut := range map[string]int{"+fanout 1": 1, "+fanout 3": 3, "+fanout 3 +ppn 4": 3, "+tree hypercube": 6, "+tree hypercube +ppn 4": 4} {
		r := measured(t, 64, args)
		for i, op := range operations[:2] { // a broadcast and a multicast
			sent, total := r.costs[i].fromProcess, 0
			for _, n := range sent {
				total += n
			}
			// Each process is entered once. One more message may take the broadcast
			// from the body to the array's root.
			request := total - (len(sent) - 1)
			sent[0] -= request
			if request < 0 || request > 1 || slices.Max(sent) != fanOut {
				t.Errorf("%s, %s: the processes sent %v, and %d requests", op.name, args, sent, request)
			}
		}
	}
}
