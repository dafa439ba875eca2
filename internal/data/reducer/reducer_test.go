package reducer

import (
	"math"
	"math/big"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/data/codec"
)

// fold adds the values in a random order to three accumulators, and merges those.
func fold[R, V any](op *Op, seed uint64, values ...V) (result R, err error) {
	r := rand.New(rand.NewPCG(seed, 0))
	var accs [3][]byte
	for _, i := range r.Perm(len(values)) {
		wire, err := codec.Append(codec.For[V](), nil, &values[i])
		if err != nil {
			return result, err
		}
		k := r.IntN(len(accs))
		if accs[k], err = op.Add(accs[k], uint64(i), wire); err != nil {
			return result, err
		}
		clear(wire)
	}
	for _, other := range accs[1:] {
		if accs[0], err = op.Merge(accs[0], other); err != nil {
			return result, err
		}
	}
	wire, err := op.Finish(accs[0])
	if err == nil {
		err = codec.Decode(codec.For[R](), wire, &result, false)
	}
	return result, err
}

// elsewhere returns op as a process that has only its spec would build it.
func elsewhere(t *testing.T, op *Op) *Op {
	t.Helper()
	byID.Delete(op.ID())
	rebuilt, err := FromSpec(op.Spec())
	if err != nil || rebuilt.ID() != op.ID() || rebuilt.String() != op.String() {
		t.Fatalf("%v became %v, %v", op, rebuilt, err)
	}
	return publish(rebuilt)
}

func check[R, V any](t *testing.T, op *Op, want R, values ...V) {
	t.Helper()
	for _, op := range []*Op{op, elsewhere(t, op)} {
		for seed := range uint64(10) {
			if got, err := fold[R](op, seed, values...); err != nil || !reflect.DeepEqual(got, want) {
				t.Fatalf("%v, seed %d: got %v, %v; want %v", op, seed, got, err, want)
			}
		}
	}
}

func builtin[V any](t *testing.T, kind Kind, want V, values ...V) {
	t.Helper()
	check(t, Builtin(kind, codec.For[V]()), want, values...)
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, want one with %q", err, part)
		}
	}
}

type cell struct {
	n    int8
	mass float32
	v    [2]float64
}

type hollow struct {
	cache int `chare:"-"`
}

type stats struct {
	count uint16
	gap   hollow
	cells []cell
	rows  [2][][]int
	note  string `chare:"-"`
}

func TestLeafByLeaf(t *testing.T) {
	builtin(t, Sum, 6, 1, 2, 3)
	builtin(t, Sum, 4+6i, 1+2i, 3+4i)
	builtin(t, Min, time.Duration(-2), 1, -2, 3)
	builtin(t, Max, uint8(200), 1, 200, 3)
	builtin(t, And, []bool{true, false}, []bool{true, true}, []bool{true, false})
	builtin(t, Or, [2]bool{true, false}, [2]bool{true, false}, [2]bool{})
	builtin(t, And, 0b100, 0b110, 0b101)
	builtin(t, Or, 0b111, 0b110, 0b101)
	builtin(t, Sum, struct{}{}, struct{}{}, struct{}{})

	value := func(count uint16, c cell, n int) stats {
		return stats{count: count, gap: hollow{cache: 0}, note: "", cells: []cell{{}, c}, rows: [2][][]int{{{n}, {0, n}}}}
	}
	a, b := value(1, cell{-1, 2, [2]float64{3, 8}}, 5), value(2, cell{4, 1, [2]float64{6, 7}}, -9)
	builtin(t, Sum, value(3, cell{3, 3, [2]float64{9, 15}}, -4), a, b)
	builtin(t, ExactSum, value(3, cell{3, 3, [2]float64{9, 15}}, -4), a, b)
	builtin(t, Min, value(1, cell{-1, 1, [2]float64{3, 7}}, -9), a, b)
	builtin(t, Max, value(2, cell{4, 2, [2]float64{6, 8}}, 5), a, b)
}

func TestMismatchesAreErrors(t *testing.T) {
	for _, kind := range []Kind{Sum, Min, ExactSum} {
		for seed := range uint64(5) {
			_, err := fold[stats](Builtin(kind, codec.For[stats]()), seed, stats{cells: make([]cell, 2)}, stats{cells: make([]cell, 300)})
			wantError(t, err, kind.String(), "reducer.stats.cells", "length", "300")
		}
	}
	if _, err := fold[[]int](Builtin(Sum, codec.For[[]int]()), 0, nil, []int{}); err != nil {
		t.Error("nil and empty have the same length:", err)
	}
	wantError(t, Builtin(Sum, codec.For[struct{ name string }]()).Err(), ".name is a string", "NewReducer")
	wantError(t, Builtin(Sum, codec.For[bool]()).Err(), "Sum[bool]")
	wantError(t, Builtin(And, codec.For[[]float64]()).Err(), "float64")
	wantError(t, Builtin(Max, codec.For[complex64]()).Err(), "complex")
	_, err := fold[map[int]int](Builtin(Sum, codec.For[map[int]int]()), 0, map[int]int{})
	wantError(t, err, "map[int]int")
}

func TestExactSumIsCorrectlyRounded(t *testing.T) {
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 1))
		lowest, spread := r.IntN(2000)-1080, 1+r.IntN(100)
		var values []float64
		exact := new(big.Rat)
		for range 1 + r.IntN(30) {
			x, huge := math.Ldexp(r.NormFloat64(), lowest+r.IntN(spread)), math.Ldexp(r.Float64(), r.IntN(1024))
			values = append(values, x, huge, -huge)
			exact.Add(exact, new(big.Rat).SetFloat64(x))
		}
		want, _ := exact.Float64()
		builtin(t, ExactSum, want, values...)
	}
	// Rounding to float64 first would make this a tie, and lose it.
	builtin(t, ExactSum, float32(1+0x1p-23), 1, 0x1p-24, 0x1p-100)
	builtin(t, ExactSum, complex(1, 2), complex(1e300, 2), 1, -1e300)
}

func TestSpecialFloatsInAnyOrder(t *testing.T) {
	inf, nan, top, minusZero := math.Inf(1), math.NaN(), math.MaxFloat64, math.Copysign(0, -1)
	for _, c := range []struct {
		kind   Kind
		want   float64
		values []float64
	}{
		{ExactSum, inf, []float64{1, inf, -top}},
		{ExactSum, -inf, []float64{-top, -top}},
		{ExactSum, top, []float64{top, top, -top}},
		{ExactSum, nan, []float64{inf, -inf}},
		{ExactSum, nan, []float64{1, -nan, inf}},
		{ExactSum, minusZero, []float64{minusZero, minusZero}},
		{ExactSum, 0, []float64{minusZero, 1, -1}},
		{ExactSum, 1e-323, []float64{5e-324, 5e-324}},
		{Min, minusZero, []float64{0, minusZero}},
		{Max, 0, []float64{0, minusZero}},
	} {
		for seed := range uint64(10) {
			got, err := fold[float64](Builtin(c.kind, codec.For[float64]()), seed, c.values...)
			if err != nil || math.Float64bits(got) != math.Float64bits(c.want) {
				t.Errorf("%v of %v: got %v, %v", c.kind, c.values, got, err)
			}
		}
	}
}

func gather[V any](t *testing.T, values ...V) {
	t.Helper()
	check(t, Gather(codec.For[V](), codec.For[[]V]()), values, values...)
}

func TestGatherKeepsKeyOrder(t *testing.T) {
	gather(t, rand.New(rand.NewPCG(1, 1)).Perm(300)...)
	gather(t, struct{}{}, struct{}{})
	gather(t, "a", "", strings.Repeat("b", 200))
	gather(t, []float64{1}, nil, []float64{2, 3})
	gather(t, map[int]*cell{1: {n: 1}}, nil)
}

func TestCustom(t *testing.T) {
	before := Fingerprint()
	union := Custom(func(a, b map[string]int) map[string]int {
		for k, n := range b {
			a[k] += n
		}
		return a
	})
	check(t, union, map[string]int{"a": 3, "b": 1}, map[string]int{"a": 1}, map[string]int{"a": 2, "b": 1})
	modulo := func(m int) *Op { return Custom(func(a, b int) int { return (a + b) % m }) }
	five, seven := modulo(5), modulo(7)
	check(t, five, 3, 4, 4)
	check(t, seven, 1, 4, 4)
	if five.ID() == seven.ID() || Lookup(seven.ID()) != seven || Fingerprint() == before {
		t.Error("custom reducers are not told apart")
	}
	wantError(t, Custom(func(a, _ chan int) chan int { return a }).Err(), "chan int")
	_, err := FromSpec((&Op{spec: spec{Kind: kindCustom, Func: "main.merge"}}).Spec())
	wantError(t, err, "main.merge", "before Main")
}

func TestNothing(t *testing.T) { check(t, Nothing(), struct{}{}, struct{}{}, struct{}{}) }

func TestAddDoesNotAllocate(t *testing.T) {
	p := codec.For[cell]()
	wire := make([]byte, p.Size)
	for _, op := range []*Op{Builtin(Sum, p), Builtin(ExactSum, p), Builtin(Max, codec.For[[3]int64]()), Custom(func(a, _ cell) cell { return a })} {
		acc := make([]byte, 0, 1024)
		if n := testing.AllocsPerRun(100, func() { acc, _ = op.Add(acc, 0, wire) }); n != 0 || len(acc) == 0 {
			t.Errorf("%v: %v allocations", op, n)
		}
	}
}

func FuzzPartials(f *testing.F) {
	p := codec.For[stats]()
	wire, _ := codec.Append(p, nil, &stats{cells: make([]cell, 1)})
	for _, op := range []*Op{Builtin(Sum, p), Builtin(ExactSum, p), Gather(p, codec.For[[]stats]())} {
		acc, _ := op.Add(nil, 0, wire)
		f.Add(op.Spec(), acc, wire)
	}
	f.Fuzz(func(_ *testing.T, spec, acc, wire []byte) {
		op, err := FromSpec(spec)
		if err != nil {
			return
		}
		byID.Delete(op.ID())
		acc, _ = op.Add(append([]byte(nil), acc...), 0, wire)
		acc, _ = op.Merge(acc, wire)
		_, _ = op.Finish(acc)
	})
}

func BenchmarkAdd(b *testing.B) {
	for name, c := range map[string]struct {
		op    *Op
		bytes int
	}{
		"Sum":      {Builtin(Sum, codec.For[float64]()), 8},
		"Sum-1024": {Builtin(Sum, codec.For[[1024]float64]()), 8192},
		"ExactSum": {Builtin(ExactSum, codec.For[float64]()), 8},
	} {
		b.Run(name, func(b *testing.B) {
			var acc []byte
			wire := make([]byte, c.bytes)
			for b.Loop() {
				acc, _ = c.op.Add(acc, 0, wire)
			}
		})
	}
}
