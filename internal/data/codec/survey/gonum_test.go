package survey

import (
	"errors"
	"hash/fnv"
	"math/rand/v2"
	"os"
	"reflect"
	"testing"

	"gonum.org/v1/gonum/dsp/fourier"
	"gonum.org/v1/gonum/graph"
	"gonum.org/v1/gonum/graph/path"
	"gonum.org/v1/gonum/graph/simple"
	"gonum.org/v1/gonum/interp"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/mathext/prng"
	"gonum.org/v1/gonum/spatial/kdtree"
	"gonum.org/v1/gonum/spatial/r3"
	"gonum.org/v1/gonum/stat/card"
	"gonum.org/v1/gonum/stat/distmv"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/charmgo-hpc/charmgo/internal/data/codec"
)

func counting(n int) *mat.Dense {
	m := mat.NewDense(n, n, nil)
	m.Apply(func(i, j int, _ float64) float64 { return float64(i*n + j) }, m)
	return m
}

func definite() *mat.SymDense { return mat.NewSymDense(3, []float64{4, 1, 0, 1, 3, 1, 0, 1, 2}) }

func show(m mat.Matrix) any { return mat.Formatted(m) }

func TestMatrices(t *testing.T) {
	behaves(t, func() *mat.Dense { return counting(40) }, func(m *mat.Dense) any { return m.RawMatrix() })
	behaves(t, func() *mat.Dense { m := counting(2); m.Reset(); return m }, func(m *mat.Dense) any { m.Mul(counting(3), counting(3)); return show(m) })
	behaves(t, func() *mat.VecDense { v := mat.NewVecDense(2, nil); v.Reset(); return v }, func(v *mat.VecDense) any { return v.IsEmpty() })
	behaves(t, func() mat.Dense { return *counting(4).Slice(1, 3, 1, 3).(*mat.Dense) }, func(m mat.Dense) any { return show(&m) })
	behaves(t, func() map[int]mat.VecDense { return map[int]mat.VecDense{0: *counting(4).ColView(2).(*mat.VecDense)} },
		func(m map[int]mat.VecDense) any { return show(new(m[0])) })
	behaves(t, definite, func(s *mat.SymDense) any { return show(s.GrowSym(1)) })
	behaves(t, func() *mat.CDense { return mat.NewCDense(1, 2, []complex128{1i, 2}) }, func(m *mat.CDense) any { return m.RawCMatrix() })
	register[mat.Dense]()
	register[mat.Transpose]()
	behaves(t, func() mat.Matrix { return counting(2).T() }, show)
}

func TestViewsOfAStateStayJoined(t *testing.T) {
	type grid struct {
		all, inner *mat.Dense
		column     mat.VecDense
		cells      []float64
	}
	behavesAsState(t, func() *grid {
		g := &grid{all: counting(4)}
		g.inner, g.cells = g.all.Slice(1, 3, 1, 3).(*mat.Dense), g.all.RawMatrix().Data
		g.column.ColViewOf(g.all, 2)
		return g
	}, func(g *grid) any {
		g.inner.Set(0, 1, -1)
		return list(show(g.all), show(&g.column), g.cells, show(g.inner.Grow(1, 1)))
	})
}

func TestAViewAloneCanGrow(t *testing.T) {
	for name, trip := range trips {
		for _, rows := range []int{1, 2} {
			view := counting(100).Slice(0, rows, 0, 100).(*mat.Dense)
			got := take(t, trip, map[int]mat.Dense{0: *view})[0]
			if grown := got.Grow(1, 0).(*mat.Dense); !mat.Equal(grown.Slice(0, rows, 0, 100), view) {
				t.Errorf("after %s, the view changed", name)
			}
		}
	}
}

func TestAViewAsAnArgumentLeavesTheRestBehind(t *testing.T) {
	type halo struct {
		column *mat.VecDense
		strip  *mat.Dense
	}
	m := counting(100)
	wire := must(codec.Append(codec.For[halo](), nil, &halo{m.ColView(0).(*mat.VecDense), m.Slice(0, 100, 0, 2).(*mat.Dense)}))
	if len(wire) > 3*100*8+100 {
		t.Errorf("three columns take %d bytes", len(wire))
	}
}

// The files have this struct as the first release saved it. It could not read them back itself.
func TestMatricesOfFormat1Open(t *testing.T) {
	var got struct {
		Filled, Empty mat.Dense
		Column        *mat.VecDense
	}
	types, state := must(os.ReadFile("testdata/format1.types")), must(os.ReadFile("testdata/format1.state"))
	if err := load(codec.Of(reflect.TypeOf(got)), types, state, reflect.ValueOf(&got)); err != nil {
		t.Fatal(err)
	}
	if !mat.Equal(&got.Filled, counting(2)) || !got.Empty.IsEmpty() || !mat.Equal(got.Column, counting(2).ColView(1)) {
		t.Errorf("got %v", got)
	}
}

// factorized returns a function that makes an F, and has do fill it.
func factorized[F any](do func(*F)) func() *F {
	return func() *F {
		f := new(F)
		do(f)
		return f
	}
}

func TestFactorizations(t *testing.T) {
	solve := func(to func(x *mat.Dense, b mat.Matrix) error) any {
		var x mat.Dense
		return list(to(&x, counting(3)), show(&x))
	}
	behaves(t, factorized(func(f *mat.LU) { f.Factorize(definite()) }), func(f *mat.LU) any {
		return solve(func(x *mat.Dense, b mat.Matrix) error { return f.SolveTo(x, false, b) })
	})
	behaves(t, factorized(func(f *mat.LU) { f.Factorize(definite()); f.Reset() }), func(f *mat.LU) any { f.Factorize(definite()); return f.Det() })
	behaves(t, factorized(func(f *mat.QR) { f.Factorize(definite()) }), func(f *mat.QR) any {
		return solve(func(x *mat.Dense, b mat.Matrix) error { return f.SolveTo(x, false, b) })
	})
	behaves(t, factorized(func(f *mat.Cholesky) { f.Factorize(definite()) }), func(f *mat.Cholesky) any { return solve(f.SolveTo) })
	behaves(t, factorized(func(f *mat.SVD) { f.Factorize(definite(), mat.SVDFull) }), func(f *mat.SVD) any { return f.Values(nil) })
	behaves(t, factorized(func(f *mat.EigenSym) { f.Factorize(definite(), true) }), func(f *mat.EigenSym) any { return show(f.RawQ()) })
	behaves(t, func() error { return new(mat.Dense).Inverse(counting(3)) }, func(err error) any { return list(errors.AsType[mat.Condition](err)) })
}

func seeded[S any, P interface {
	*S
	Seed(uint64)
	Uint64() uint64
}](t *testing.T) {
	t.Helper()
	register[S]()
	draw := func(d distuv.Normal) any { return list(d.Rand(), d.Rand()) }
	behaves(t, func() distuv.Normal {
		source := P(new(S))
		source.Seed(7)
		source.Uint64()
		return distuv.Normal{Sigma: 1, Src: source}
	}, draw)
	behaves(t, func() P { return new(S) }, func(source P) any { return source.Uint64() })
}

func TestDistributions(t *testing.T) {
	seeded[prng.MT19937](t)
	seeded[prng.MT19937_64](t)
	seeded[prng.SplitMix64](t)
	seeded[prng.Xoshiro256plus](t)
	seeded[prng.Xoshiro256plusplus](t)
	seeded[prng.Xoshiro256starstar](t)
	behaves(t, func() *distmv.Normal {
		n, _ := distmv.NewNormal([]float64{1, 2, 3}, definite(), rand.NewPCG(1, 2))
		return n
	}, func(n *distmv.Normal) any { return list(n.Rand(nil), n.Rand(nil)) })
	behaves(t, func() distuv.Categorical {
		return distuv.NewCategorical([]float64{1, 2, 3}, rand.New(rand.NewPCG(1, 2)))
	},
		func(c distuv.Categorical) any { return list(c.Rand(), c.Rand(), c.Rand()) })
}

func TestOtherPartsOfGonum(t *testing.T) {
	behaves(t, func() *fourier.FFT { return fourier.NewFFT(4) }, func(f *fourier.FFT) any { return f.Coefficients(nil, []float64{1, 2, 0, 4}) })
	behaves(t, factorized(func(s *interp.AkimaSpline) { _ = s.Fit([]float64{0, 1, 2, 3}, []float64{0, 1, 4, 9}) }),
		func(s *interp.AkimaSpline) any { return s.Predict(1.5) })
	behaves(t, r3.Eye, func(m *r3.Mat) any { return m.MulVec(r3.Vec{X: 2}) })

	register[kdtree.Point]()
	behaves(t, func() *kdtree.Tree { return kdtree.New(kdtree.Points{{0, 0}, {5, 1}, {2, 7}}, true) },
		func(tree *kdtree.Tree) any { return list(tree.Nearest(kdtree.Point{4, 2})) })

	register[simple.Node]()
	register[simple.Edge]()
	behaves(t, func() *simple.DirectedGraph {
		g := simple.NewDirectedGraph()
		g.SetEdge(simple.Edge{F: simple.Node(0), T: simple.Node(1)})
		g.SetEdge(simple.Edge{F: simple.Node(1), T: simple.Node(2)})
		return g
	}, func(g *simple.DirectedGraph) any {
		var from graph.Node = simple.Node(0)
		return list(g.NewNode(), list(path.DijkstraFrom(from, g).To(2)))
	})
}

func TestASketchIsNotSavedUntilItCanBeRead(t *testing.T) {
	fresh := func() *card.HyperLogLog64 {
		h := must(card.NewHyperLogLog64(8, fnv.New64a()))
		must(h.Write([]byte("a")))
		return h
	}
	if !hashIsRegistered && restart(codec.For[card.HyperLogLog64](), reflect.ValueOf(fresh()), reflect.ValueOf(fresh())) == nil {
		t.Error("a sketch was saved, although gonum cannot read it without RegisterHash")
	}
	card.RegisterHash(fnv.New64a)
	hashIsRegistered = true
	behaves(t, fresh, func(h *card.HyperLogLog64) any { must(h.Write([]byte("b"))); return h.Count() })
}

// hashIsRegistered lets the test above be repeated.
var hashIsRegistered bool
