package reduction_test

import (
	"slices"
	"testing"

	"github.com/charmgo-hpc/charmgo/broadcast"
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/data/codec"
	"github.com/charmgo-hpc/charmgo/internal/data/reducer"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/object/reduction"
	"github.com/charmgo-hpc/charmgo/internal/protocol/reduce"
	"github.com/charmgo-hpc/charmgo/internal/sched"
	"github.com/charmgo-hpc/charmgo/mempool"
)

// root is a Node that sums, with no parent. It sends nothing, so its PE need not run.
type root struct {
	reduction.Node
	sums       []int64
	retirement *reduction.Retirement
}

func newRoot(members uint64) *root {
	r, port := new(root), new(message.Port)
	port.Open(sched.NewNode(sched.Config{Nodes: 1, PPN: 1, Pool: mempool.New(mempool.Config{Heap: true}), Tree: broadcast.KAry(2)}).PEs()[0], nil)
	r.Start(reduction.Config{
		Combiner: &reduction.Combiner{Port: port}, Up: message.Envelope{To: -1}, Total: reduce.Units(members), Flying: func(reduction.Stream, bool) {},
		Retire:  func(last *reduction.Retirement) { r.retirement = last },
		Deliver: func(o reduction.Outcome) { r.sums = append(r.sums, raw.Load[int64](o.Result)) },
	})
	return r
}

func (r *root) add(tag int64, round uint64, values ...int64) {
	for _, v := range values {
		r.addAs(reduction.Round{Stream: reduction.Stream{Tag: tag}, N: round}, v)
	}
}

func (r *root) addAs(round reduction.Round, v int64) {
	r.Add(round, reduction.Spec{Op: reducer.Builtin(reducer.Sum, codec.For[int64]())}, 0, reduce.Units(1), raw.BytesOf(&v))
}

func (r *root) want(t *testing.T, sums ...int64) {
	t.Helper()
	if !slices.Equal(r.sums, sums) {
		t.Fatalf("delivered %v, want %v", r.sums, sums)
	}
}

func TestResultsKeepTheirOrderOnlyWithinAStream(t *testing.T) {
	r := newRoot(2)
	r.add(0, 0, 1)
	r.add(0, 1, 10, 20)
	r.want(t)
	r.add(7, 0, 100, 200)
	r.want(t, 300)
	r.add(0, 0, 2)
	r.want(t, 300, 3, 30)
}

func TestADeathEndsOnlyTheReductionsThatTheMemberHadNotReached(t *testing.T) {
	r := newRoot(2)
	r.add(0, 0, 1) // the other member's share is on its way
	r.add(0, 1, 10)
	r.add(7, 0, 100)
	r.Leave(reduce.Units(1), reduction.Counts{{Next: 1}}, nil)
	r.want(t, 100)
	r.add(0, 0, 2)
	r.want(t, 100, 3, 10)
}

func TestNewMembersJoinTheOldestUnfinishedReduction(t *testing.T) {
	r := newRoot(2)
	r.add(0, 0, 1, 2)
	r.add(0, 1, 10)
	if joins := r.Join(1, 0); !slices.Equal(joins, reduction.Counts{{Next: 1}}) {
		t.Errorf("they join at %v", joins)
	}
	r.add(0, 1, 20)
	r.want(t, 3)
	r.add(0, 1, 30)
	r.want(t, 3, 60)
}
