package reduction_test

import (
	"testing"

	"github.com/charmgo-hpc/charmgo/internal/object/reduction"
	"github.com/charmgo-hpc/charmgo/internal/protocol/reduce"
)

func TestARetirementWaitsForTheLateContributionOfADeadMember(t *testing.T) {
	r, one := newRoot(2), reduce.Units(1)
	var living, dead reduction.Counts
	for tag := int64(1); r.retirement == nil; tag++ {
		r.addAs(living.Take(0, reduction.Stream{Tag: tag}, 0), 1)
		r.addAs(dead.Take(0, reduction.Stream{Tag: tag}, 0), 1)
	}
	r.sums = nil
	late := dead.Take(0, reduction.Stream{Tag: 1}, 0)
	r.Leave(one, dead, nil)
	receipt, _ := r.retirement.Apply(&living, one)
	r.Add(receipt.Round, receipt.Spec(), 0, one, receipt.Value())
	if len(living) != 2 || !r.Retiring() { // its era, and the tag that was under way
		t.Fatalf("the living member keeps %v, and the retirement goes on: %v", living, r.Retiring())
	}
	r.addAs(living.Take(0, reduction.Stream{Tag: 1}, 0), 10)
	r.want(t)
	r.addAs(late, 20)
	r.want(t, 30)
	if r.Retiring() {
		t.Error("the retirement is not over")
	}
}
