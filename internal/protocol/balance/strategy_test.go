package balance

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/charmgo-hpc/charmgo/broadcast"
)

// network runs the distributed strategy, with messages in a random order.
type network struct {
	peers   []*Peer
	pending []func()
	decided [][]int
	peak    float64
}

type port struct {
	*network
	id int
}

func (p port) Send(to int, m Message) {
	m.offers = slices.Clone(m.offers)
	p.pending = append(p.pending, func() { p.peers[to].Receive(m) })
}

func (p port) Decided(to []int, peak float64) {
	if p.decided[p.id] != nil {
		panic("decided twice")
	}
	p.decided[p.id], p.peak = append([]int{}, to...), peak
}

func distributed(p *Problem) []int {
	pes, tree := len(p.Background), broadcast.KAry(1+int(p.Step%4))
	n, loads := &network{decided: make([][]int, pes)}, make([][]float64, pes)
	for _, o := range p.Objects {
		loads[o.PE] = append(loads[o.PE], o.Load)
	}
	for id := range pes {
		n.peers = append(n.peers, NewPeer(id, tree.Parent(id, 0, pes), tree.AppendChildren(nil, id, 0, pes), p.Background[id], loads[id], port{n, id}))
	}
	n.peers[0].Start(p.mean(), p.Peak(p.Current()))
	for random := rand.New(rand.NewPCG(p.Step, 1)); len(n.pending) > 0; {
		i, last := random.IntN(len(n.pending)), len(n.pending)-1
		deliver := n.pending[i]
		n.pending[i], n.pending = n.pending[last], n.pending[:last]
		deliver()
	}
	if i := slices.IndexFunc(n.decided, func(to []int) bool { return to == nil }); i >= 0 {
		panic(fmt.Sprintf("PE %d never decided", i))
	}
	var at []int
	for _, o := range p.Objects {
		at, n.decided[o.PE] = append(at, n.decided[o.PE][0]), n.decided[o.PE][1:]
	}
	if peak := p.Peak(at); n.peak < peak*0.999999 || n.peak > peak*1.000001 {
		panic(fmt.Sprintf("a peak of %v was announced, and it is %v", n.peak, peak))
	}
	return at
}

var balancers = map[string]func(*Problem) []int{"greedy": Greedy, "refine": Refine, "comm": Comm, "distributed": distributed}

func moves(p *Problem, at []int) (n int) {
	for i, o := range p.Objects {
		if at[i] != o.PE {
			n++
		}
	}
	return n
}

func (p *Problem) adopt(at []int) {
	for i := range at {
		p.Objects[i].PE = at[i]
	}
}

// problem has pes PEs and n objects.
func problem(pes, n int, object func(i int) Object) *Problem {
	p := &Problem{Background: make([]float64, pes)}
	for i := range n {
		p.Objects = append(p.Objects, object(i))
	}
	return p
}

func randomProblem(seed uint64) *Problem {
	r := rand.New(rand.NewPCG(seed, 0))
	pes := 1 + r.IntN(1<<r.IntN(7))
	used, scale := 1+r.IntN(pes), []float64{1e-9, 1, 1e50}[r.IntN(3)]
	draw := []func() float64{r.Float64, r.ExpFloat64, func() float64 { return float64(r.IntN(3)) }, func() float64 { return 1 / (r.Float64() + 1e-4) }}[r.IntN(4)]
	p := problem(pes, r.IntN(pes<<r.IntN(5)), func(int) Object { return Object{r.IntN(used), scale * draw()} })
	for range r.IntN(2) * pes {
		p.Background[r.IntN(pes)] += scale * draw()
	}
	for i := range p.Objects {
		p.Edges = append(p.Edges, Edge{i, r.IntN(len(p.Objects)), r.Int64N(3), r.Int64N(1000)})
	}
	p.Step = seed
	return p
}

func TestMovesAlwaysGain(t *testing.T) {
	for name, assign := range balancers {
		for seed := range uint64(500) {
			p := randomProblem(seed)
			at, now := assign(p), p.Current()
			savesTraffic := name == "comm" && p.cut(at) < p.cut(now) && p.Peak(at) <= max(p.Peak(now), p.mean()*tolerance)
			if moves(p, at) > 0 && !gains(p.Peak(now), p.Peak(at)) && !savesTraffic {
				t.Fatalf("%s, seed %d: %d moves take the peak from %v to %v", name, seed, moves(p, at), p.Peak(now), p.Peak(at))
			}
		}
	}
}

// Any placement can be brought within one object of the mean, or of the
// background that is above it.
func TestPeakIsWithinOneObjectOfTheMean(t *testing.T) {
	for name, assign := range balancers {
		for seed := range uint64(500) {
			p := randomProblem(seed)
			heaviest := 0.0
			for _, o := range p.Objects {
				heaviest = max(heaviest, o.Load)
			}
			if name == "distributed" {
				heaviest *= 2 // the first and the last that a room takes may both stick out
			}
			if peak, bound := p.Peak(assign(p)), max(p.mean()+heaviest, slices.Max(p.Background))*1.06; peak > bound {
				t.Errorf("%s, seed %d: the peak is %v, above %v", name, seed, peak, bound)
			}
		}
	}
}

func TestKnownCases(t *testing.T) {
	busy := problem(2, 8, func(i int) Object { return Object{i % 2, 1} })
	busy.Background[0] = 4
	for _, c := range []struct {
		name  string
		p     *Problem
		peak  float64
		moves int // the fewest that reach it
	}{
		{"all on one of two", problem(2, 16, func(int) Object { return Object{0, 1} }), 8, 8},
		{"two on one of two", problem(2, 2, func(int) Object { return Object{1, 1} }), 1, 1},
		{"all on one of many", problem(64, 512, func(int) Object { return Object{9, 1} }), 8, 504},
		{"even", problem(4, 16, func(i int) Object { return Object{i % 4, 1} }), 4, 0},
		{"as even as can be", problem(4, 5, func(i int) Object { return Object{i % 4, 1} }), 2, 0},
		{"one giant", problem(3, 1, func(int) Object { return Object{2, 7} }), 7, 0},
		{"no load", problem(3, 9, func(int) Object { return Object{0, 0} }), 0, 0},
		{"no objects", problem(3, 0, nil), 0, 0},
		{"background", busy, 6, 2},
	} {
		for name, assign := range balancers {
			at := assign(c.p)
			if n := moves(c.p, at); c.p.Peak(at) != c.peak || n != c.moves && (name != "greedy" || c.moves == 0) {
				t.Errorf("%s, %s: peak %v after %d moves, want %v after %d", name, c.name, c.p.Peak(at), n, c.peak, c.moves)
			}
		}
	}
}

func TestOneHotPEAmongThousands(t *testing.T) {
	for name, assign := range balancers {
		p := problem(2048, 2048*32+300, func(i int) Object { return Object{min(i/32, 2047), 1} })
		if peak := p.Peak(assign(p)); peak != 33 {
			t.Errorf("%s: the peak is %v, want 33", name, peak)
		}
	}
}

func TestRefineTradesWhenNoMoveHelps(t *testing.T) {
	p := problem(2, 4, func(i int) Object { return Object{i / 2, []float64{5, 5, 3, 3}[i]} })
	if peak := p.Peak(Refine(p)); peak != 8 {
		t.Errorf("the peak is %v, want 8", peak)
	}
}

func TestRefineMovesFewerThanGreedy(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	p := problem(16, 1024, func(i int) Object { return Object{i % 16, r.Float64() * float64(8+i%16/4)} })
	refined, dealt := Refine(p), Greedy(p)
	if p.Peak(refined) > p.mean()*tolerance || 8*moves(p, refined) > moves(p, dealt) {
		t.Errorf("refine: imbalance %v after %d moves; greedy moves %d", p.Peak(refined)/p.mean(), moves(p, refined), moves(p, dealt))
	}
}

// grid is a square of objects that each talk to their neighbours.
func grid(pes, side int, object func(i int) Object) *Problem {
	p := problem(pes, side*side, object)
	for i := range p.Objects {
		if i%side > 0 {
			p.Edges = append(p.Edges, Edge{i, i - 1, 1, 0})
		}
		if i >= side {
			p.Edges = append(p.Edges, Edge{i, i - side, 1, 0})
		}
	}
	return p
}

func TestCommKeepsNeighboursTogether(t *testing.T) {
	const pes, side, tiled = 16, 32, 2 * 3 * 32 * messageBytes // the cut of 4 by 4 squares
	r := rand.New(rand.NewPCG(1, 1))
	for name, object := range map[string]func(i int) Object{
		"even but scattered": func(i int) Object { return Object{(i + 5*(i/side)) % pes, 1} },
		"all on one":         func(int) Object { return Object{3, 1} },
		"uneven and random":  func(int) Object { return Object{r.IntN(pes), 0.5 + r.Float64()} },
	} {
		p := grid(pes, side, object)
		at := Comm(p)
		t.Logf("%s: cut %.2f of the best, and refine's %.2f", name, p.cut(at)/tiled, p.cut(Refine(p))/tiled)
		if p.Peak(at) > p.mean()*tolerance || p.cut(at) > 1.25*tiled {
			t.Errorf("%s: imbalance %v, and %v times the least traffic", name, p.Peak(at)/p.mean(), p.cut(at)/tiled)
		}
		if p.adopt(at); moves(p, Comm(p)) > 0 {
			t.Errorf("%s: a second step moves %d", name, moves(p, Comm(p)))
		}
	}
}

func TestRotateAndRandom(t *testing.T) {
	p := problem(3, 300, func(i int) Object { return Object{i % 3, 1} })
	if at := Rotate(p); !slices.Equal(at[:4], []int{1, 2, 0, 1}) {
		t.Errorf("rotate gave %v", at[:4])
	}
	first := Random(p)
	if !slices.Equal(first, Random(p)) || moves(p, first) < 150 {
		t.Errorf("random moved %d, or not the same twice", moves(p, first))
	}
	if p.Step++; slices.Equal(first, Random(p)) {
		t.Error("random gave the same in two steps")
	}
}

func BenchmarkStrategy(b *testing.B) {
	r := rand.New(rand.NewPCG(1, 1))
	p := grid(1024, 256, func(i int) Object { return Object{i / 64, r.Float64() * float64(1+i/8192)} })
	for _, name := range []string{"greedy", "refine", "comm", "distributed"} {
		b.Run(name, func(b *testing.B) {
			var at []int
			for b.Loop() {
				at = balancers[name](p)
			}
			b.ReportMetric(p.Peak(at)/p.mean(), "imbalance")
			b.ReportMetric(float64(moves(p, at)), "moves")
		})
	}
}
