package sched

import (
	"math/rand/v2"
	"testing"

	"github.com/charmgo-hpc/charmgo/broadcast"
)

func TestNoBystanderIsAboveAnAudience(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		n, tree := 1+random.IntN(200), []broadcast.Tree{broadcast.Hypercube(), broadcast.KAry(1), broadcast.KAry(4)}[random.IntN(3)]
		set, root := make(processSet, (n+63)/64), random.IntN(n)
		for _, rank := range append(random.Perm(n)[:random.IntN(n)], root) {
			set[rank/64] |= 1 << (rank % 64)
		}
		reached := map[int]bool{root: true}
		for next := []int{root}; len(next) > 0; next = next[1:] {
			for _, child := range (&course{root: root, nodes: n, audience: set}).appendChildren(nil, tree, next[0]) {
				if reached[child] || child >= n || set.has(child) && !set.has(next[0]) {
					t.Fatalf("of %d processes with the audience %b, %d sends to %d", n, set, next[0], child)
				}
				reached[child] = true
				next = append(next, child)
			}
		}
		if len(reached) != n {
			t.Fatalf("%d of %d processes were reached", len(reached), n)
		}
	}
}
