package seed

import (
	"math/bits"
	"testing"
)

func TestLifelinesAreFewAndReachEveryPEInLogSteps(t *testing.T) {
	for _, pes := range []int{1, 2, allLifelines, allLifelines + 1, 100, 1023, 1024} {
		log, first := bits.Len(uint(pes-1)), pes/3
		steps := map[int]int{first: 0}
		for queue := []int{first}; len(queue) > 0; queue = queue[1:] {
			pe := queue[0]
			thieves := lifelines(pe, pes)
			if steps[pe] > log || pes > allLifelines && len(thieves) > log {
				t.Fatalf("PE %d of %d is %d steps away, and has %d lifelines", pe, pes, steps[pe], len(thieves))
			}
			for _, thief := range thieves {
				if _, seen := steps[thief]; !seen {
					steps[thief] = steps[pe] + 1
					queue = append(queue, thief)
				}
			}
		}
		if len(steps) != pes {
			t.Errorf("work reaches %d of %d PEs", len(steps), pes)
		}
	}
}
