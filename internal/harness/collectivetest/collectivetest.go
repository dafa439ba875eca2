// Package collectivetest draws collectives from a number, and checks their results against a sequential model.
// What each rank gives follows from that number, so every member can work out by itself what it must get.
package collectivetest

import (
	"fmt"
	"math"
	"math/big"
	"reflect"
	"slices"
	"strings"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/internal/base/mix"
)

// Call is one member's part in one collective.
type Call struct {
	Dice       uint64 // the same for all members
	Rank, Size int
	Longest    int // the most numbers in one value
	Options    []chare.Option
}

var names = []string{"Barrier", "Allreduce", "AllreduceInto", "Share", "Allgather", "Alltoall", "ReduceScatter", "Scan", "Exscan"}

func (k Call) name() string { return names[k.roll(0)%len(names)] }

// roll returns a number that depends only on the dice and on some others.
func (k Call) roll(others ...int) int {
	x := mix.Nth(k.Dice)
	for _, other := range others {
		x = mix.Nth(x + uint64(other))
	}
	return int(x >> 34)
}

// Do does the collective, and aborts the job if its result is wrong.
func (k Call) Do(c *chare.Ctx) {
	switch k.roll(1) % 7 {
	case 0:
		check(c, k, words)
	case 1, 2:
		check(c, k, vectors)
	case 3:
		check(c, k, floats)
	case 4:
		check(c, k, records)
	case 5:
		check(c, k, blocks)
	default:
		check(c, k, tallies)
	}
}

// sort is a type of value, with a reducer and its model.
type sort[V any] struct {
	draw   func(length int, next func() int) V
	op     chare.Reducer[V]
	reduce func(values []V) V
}

func series[E any](n int, next func() E) []E {
	all := make([]E, n)
	for i := range all {
		all[i] = next()
	}
	return all
}

// folding returns the model of a reducer, given its step, which may change a.
func folding[V any](step func(a, b V) V) func([]V) V {
	return func(values []V) V {
		for _, v := range values[1:] {
			values[0] = step(values[0], v)
		}
		return values[0]
	}
}

func zip[E any](a, b []E, f func(E, E) E) []E {
	for i := range a {
		a[i] = f(a[i], b[i])
	}
	return a
}

func plus(a, b int) int { return a + b }

var words = sort[int]{func(_ int, next func() int) int { return next() }, chare.Sum[int](), folding(plus)}

var vectors = sort[[]int]{series[int], chare.Sum[[]int](), folding(func(a, b []int) []int { return zip(a, b, plus) })}

// floats have sizes that are far apart, now and then too far for two floats to hold their sum.
var floats = sort[[]float64]{
	func(n int, next func() int) []float64 {
		return series(n, func() float64 { return math.Ldexp(float64(next()-1<<29)/3, next()%8*(next()%40)) })
	},
	chare.ExactSum[[]float64](),
	func(values [][]float64) []float64 {
		for i := range values[0] {
			sum := new(big.Float).SetPrec(512)
			for _, v := range values {
				sum.Add(sum, big.NewFloat(v[i]))
			}
			values[0][i], _ = sum.Float64()
		}
		return values[0]
	},
}

// record has several slices, padding, and numbers that its wire form does not align.
type record struct {
	Odd   []uint8
	Fixed [3]int64
	Pairs []pair
}

type pair struct {
	Small int8
	Big   float64
}

var records = sort[record]{
	func(n int, next func() int) record {
		return record{
			series(n%5+1, func() uint8 { return uint8(next()) }), [3]int64{int64(next()), 0, -int64(next())},
			series(n/2+1, func() pair { return pair{int8(next()), float64(next())} }),
		}
	},
	chare.Max[record](),
	folding(func(a, b record) record {
		zip(a.Odd, b.Odd, func(x, y uint8) uint8 { return max(x, y) })
		zip(a.Fixed[:], b.Fixed[:], func(x, y int64) int64 { return max(x, y) })
		zip(a.Pairs, b.Pairs, func(x, y pair) pair { return pair{max(x.Small, y.Small), max(x.Big, y.Big)} })
		return a
	}),
}

// blocks are large and have no pointer.
var blocks = sort[[40]int]{
	func(_ int, next func() int) [40]int { return [40]int(series(40, next)) },
	chare.Min[[40]int](),
	folding(func(a, b [40]int) [40]int { return [40]int(zip(a[:], b[:], func(x, y int) int { return min(x, y) })) }),
}

func addTallies(a, b map[string]int) map[string]int {
	for word, n := range b {
		a[word] += n
	}
	return a
}

// tallies grow as they are combined. Each has one key, so that its wire form is the same in a replay.
var tallies = sort[map[string]int]{
	func(n int, next func() int) map[string]int {
		return map[string]int{strings.Repeat("word", next()%3*n): next()}
	},
	chare.NewReducer(addTallies),
	folding(addTallies),
}

// length returns one that is mostly short. Where the collective lets them differ, they do.
func (k Call) length(rank, part int) int {
	dice := k.roll(2)
	switch k.name() {
	case "Allgather", "Alltoall", "Share":
		if dice/8%2 == 0 {
			dice = k.roll(2, rank, part)
		}
	case "ReduceScatter":
		dice = k.roll(2, part)
	}
	return min([...]int{0, 1, 1, 3, 17, k.Longest / 7, max(k.Longest-dice/16%3, 0), k.Longest}[dice%8], k.Longest)
}

func check[V any](c *chare.Ctx, k Call, s sort[V]) {
	given := func(rank, part int) V {
		n := k.roll(3, rank, part)
		return s.draw(k.length(rank, part), func() int { n++; return int(mix.Nth(uint64(n)) >> 34) })
	}
	byRank := func(n int, value func(rank int) V) []V {
		rank := -1
		return series(n, func() V { rank++; return value(rank) })
	}
	from := func(ranks, part int) []V { return byRank(ranks, func(rank int) V { return given(rank, part) }) }
	expect := func(got, want []V) {
		if !reflect.DeepEqual(got, want) {
			c.Abort(fmt.Errorf("%s[%T] with dice %d gave rank %d of %d\n%.400s, want\n%.400s", k.name(), *new(V), k.Dice, k.Rank, k.Size, fmt.Sprint(got), fmt.Sprint(want)))
		}
	}
	ownParts := func() []V { return byRank(k.Size, func(part int) V { return given(k.Rank, part) }) }
	own := given(k.Rank, 0)
	switch k.name() {
	case "Barrier":
		chare.Barrier(c, k.Options...)
	case "Allreduce":
		expect([]V{chare.Allreduce(c, own, s.op, k.Options...)}, []V{s.reduce(from(k.Size, 0))})
	case "AllreduceInto":
		chare.AllreduceInto(c, &own, s.op, k.Options...)
		expect([]V{own}, []V{s.reduce(from(k.Size, 0))})
		return
	case "Share":
		root := k.roll(4) % k.Size
		chare.Share(c, root, &own, k.Options...)
		expect([]V{own}, []V{given(root, 0)})
		return
	case "Allgather":
		expect(chare.Allgather(c, own, k.Options...), from(k.Size, 0))
	case "Alltoall":
		parts := ownParts()
		expect(slices.Concat(chare.Alltoall(c, parts, k.Options...), parts), slices.Concat(from(k.Size, k.Rank), ownParts()))
	case "ReduceScatter":
		parts := ownParts()
		expect(append([]V{chare.ReduceScatter(c, parts, s.op, k.Options...)}, parts...), append([]V{s.reduce(from(k.Size, k.Rank))}, ownParts()...))
	case "Scan":
		expect([]V{chare.Scan(c, own, s.op, k.Options...)}, []V{s.reduce(from(k.Rank+1, 0))})
	case "Exscan":
		var want V
		if k.Rank > 0 {
			want = s.reduce(from(k.Rank, 0))
		}
		expect([]V{chare.Exscan(c, own, s.op, k.Options...)}, []V{want})
	}
	expect([]V{own}, []V{given(k.Rank, 0)}) // what it was given is unchanged
}

// SplitAndFree splits the members by colors and keys that follow from the dice. It checks the caller's place in its
// new section, does some collectives over that, and frees it.
func SplitAndFree[T any](c *chare.Ctx, k Call) {
	k.checkRank(c)
	color := func(rank int) int { return k.roll(5, rank)%4 - 1 }
	key := func(rank int) int { return k.roll(6, rank)%3 - 1 }
	section := chare.Split[T](c, color(k.Rank), key(k.Rank), k.Options...)
	if none := color(k.Rank) < 0; none != (section == chare.Section[T]{}) {
		c.Abort(fmt.Errorf("color %d got the section %v from Split", color(k.Rank), section))
	} else if none {
		return
	}
	inner := Call{Dice: k.Dice + 1<<32, Longest: k.Longest, Options: []chare.Option{chare.Over(section)}}
	for rank := range k.Size {
		if color(rank) == color(k.Rank) {
			inner.Size++
			if key(rank) < key(k.Rank) || key(rank) == key(k.Rank) && rank < k.Rank {
				inner.Rank++
			}
		}
	}
	inner.checkRank(c)
	for range 3 {
		inner.Dice++
		inner.Do(c)
	}
	if inner.Rank == inner.Size-1 {
		section.Free(c)
	}
}

func (k Call) checkRank(c *chare.Ctx) {
	if rank, size := chare.Rank(c, k.Options...); rank != k.Rank || size != k.Size {
		c.Abort(fmt.Errorf("got rank %d of %d, want %d of %d", rank, size, k.Rank, k.Size))
	}
}
