package collective

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/data/codec"
	"github.com/charmgo-hpc/charmgo/internal/data/reducer"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/reduction"
)

// Scan returns the result of reducing the values of the ranks before the caller's, and for a reduction.Scan its own.
func Scan[V any](s *Service, c *object.Context, scope Scope, kind reduction.CallKind, op *reducer.Op, plan *codec.Plan, v V) V {
	k := s.begin(c, scope, kind, op)
	x := valuesOf[V](s, k, plan)
	x.one[0] = v
	x.in, x.out = x.one[:], x.one[:]
	s.join(k, nil)
	first := k.rank == 0
	result, _ := x.end()
	if first && kind == reduction.Exscan {
		var zero V
		return zero
	}
	return result
}

// scan shares the ranks out among the heads, in order. Each run of ranks on a PE sends its total to the head of its
// first, which answers with the total of all the ranks before it. So the cost does not depend on where members are.
//
// A note is an accumulator, and then the first rank of its run.
func (t *team) scan(op *reducer.Op, size int, inclusive bool) {
	var totals []note
	var acc []byte
	first := 0
	for i, k := range t.calls {
		acc = t.addValue(op, acc, k, 0)
		if i+1 == len(t.calls) || t.calls[i+1].rank != k.rank+1 {
			rank := t.calls[first].rank
			head := int(int64(rank) * int64(t.far.n) / int64(size))
			totals = append(totals, note{t.far.at(head), withRank(acc, rank)})
			acc, first = nil, i+1
		}
	}
	totals = t.shuffle(totals)
	if t.near.me == 0 {
		t.scanAmongHeads(op, totals)
	}
	before := t.shuffle(totals)
	sortByRank(before)
	for _, k := range t.calls {
		if len(before) > 0 && rankIn(before[0]) == k.rank {
			acc, before = accIn(before[0]), before[1:]
		}
		if !inclusive && k.rank > 0 {
			earlier := bytes.Clone(acc)
			acc = t.addValue(op, acc, k, 0) // before its value is replaced
			t.giveScanned(op, k, earlier)
			continue
		}
		acc = t.addValue(op, acc, k, 0)
		t.giveScanned(op, k, bytes.Clone(acc))
	}
}

func (t *team) giveScanned(op *reducer.Op, k *call, acc []byte) {
	result, err := op.Finish(acc)
	t.check(err)
	k.values.take(0, result, op.KeepsForm())
}

const rankBytes = 8

func withRank(acc []byte, rank int) []byte {
	return binary.LittleEndian.AppendUint64(acc, uint64(rank))
}

func rankIn(n note) int   { return int(binary.LittleEndian.Uint64(n.data[len(n.data)-rankBytes:])) }
func accIn(n note) []byte { return n.data[:len(n.data)-rankBytes] }

func sortByRank(notes []note) {
	slices.SortFunc(notes, func(a, b note) int { return cmp.Compare(rankIn(a), rankIn(b)) })
}

// scanAmongHeads replaces each run's total with that of the ranks before it, in log P steps (Hillis and Steele).
func (t *team) scanAmongHeads(op *reducer.Op, runs []note) {
	merged := func(acc, later []byte) []byte {
		acc, err := op.Merge(acc, later)
		t.check(err)
		return acc
	}
	sortByRank(runs)
	var total, before []byte
	for _, run := range runs {
		total = merged(total, accIn(run))
	}
	for far, step := &t.far, 1; step < far.n; step *= 2 {
		out := t.s.newBag()
		if far.me+step < far.n {
			t.s.addItem(out, total, true)
			t.post(toOne, far.at(far.me+step), out, out.end())
		}
		if far.me >= step {
			earlier := own(t.stream(toOne, far.at(far.me-step)).item())
			total = merged(bytes.Clone(earlier), total)
			before = merged(earlier, before)
		}
		t.flush()
		t.s.freeBag(out)
	}
	for i, run := range runs {
		runs[i].data = withRank(bytes.Clone(before), rankIn(run))
		before = merged(before, accIn(run))
	}
}
