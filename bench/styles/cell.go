package main

import (
	"errors"
	"slices"

	"github.com/charmgo-hpc/charmgo/chare"
)

// Pass is one pass of the benchmark.
type Pass struct {
	Ring  Ring
	Count int
	Done  chare.Callback[chare.None]
}

// Edge is a cell's value at a step.
type Edge struct {
	Step  int
	Value float64
}

// Halo is the argument of the tagged style.
type Halo struct {
	Step   int
	Values []float64
}

// Atom is a part of a Parcel.
type Atom struct {
	Position, Velocity [3]float64
	ID                 int64
}

// Parcel is the argument of the nested style.
type Parcel struct {
	Step   int
	Atoms  []Atom
	Fields [][]float64
	Label  string
	Scalar map[string]float64
}

// Cell is one place of the ring.
type Cell struct {
	style       Style
	left, right chare.Proxy[Cell]
	done        chare.Callback[chare.None]
	step, steps int
	edges       [2]int // by the parity of their step
	sums        [2]float64
	value       float64
	values      []float64
	load        Parcel
	mine        []float64
}

func init() {
	chare.Entry((*Cell).Init)
	chare.Entry((*Cell).Move)
	chare.Entry((*Cell).Start)
	chare.Entry((*Cell).Edge)
	chare.Entry((*Cell).Halo).WhenTag((*Cell).wanted, func(h Halo) int { return h.Step })
	chare.Entry((*Cell).Parcel).WhenTag((*Cell).wanted, func(p Parcel) int { return p.Step })
	chare.Entry((*Cell).Loop).Threaded()
	chare.Entry((*Cell).Calls).Threaded()
	chare.Callable((*Cell).Echo)
	chare.Entry((*Cell).Summed)
}

// Init makes what the cell will send.
func (w *Cell) Init(_ *chare.Ctx, style Style) {
	w.style = style
	w.value = 1
	w.values = make([]float64, haloFloats)
	w.load = Parcel{
		Atoms:  make([]Atom, 4),
		Fields: [][]float64{make([]float64, 8), make([]float64, 8)},
		Label:  "boundary",
		Scalar: map[string]float64{"time": 1, "energy": 2},
	}
}

// Move takes the cell to where the passes will find it.
func (w *Cell) Move(c *chare.Ctx, p Pass) {
	w.done = p.Done
	if w.style.has(moved) {
		c.MigrateTo((c.PE() + 1) % c.NumPEs())
	} else {
		chare.Arrive(c, w.done)
	}
}

// Arrived reports the move.
func (w *Cell) Arrived(c *chare.Ctx) { chare.Arrive(c, w.done) }

// Start begins a pass.
func (w *Cell) Start(c *chare.Ctx, p Pass) {
	place := len(p.Ring.Arrays)*c.Index()[0] + slices.Index(p.Ring.Arrays, chare.ArrayOf[Cell](c))
	w.left, w.right = p.Ring.at(place-1), p.Ring.at(place+1)
	w.done = p.Done
	w.steps += p.Count
	switch {
	case w.style.has(vector):
		w.mine = slices.Repeat([]float64{1}, vectorFloats)
		w.reduce(c)
	case w.style.has(call):
		chare.Send(c, chare.Self[Cell](c), (*Cell).Calls, p.Count)
	case w.style.has(threaded):
		chare.Send(c, chare.Self[Cell](c), (*Cell).Loop, chare.None{})
	default:
		w.send(c)
		w.advance(c)
	}
}

func (w *Cell) finish(c *chare.Ctx) {
	if w.value != 1 {
		c.Abort(errors.New("wrong value"))
	}
	chare.Arrive(c, w.done)
}

func (w *Cell) send(c *chare.Ctx) {
	if w.style.has(priority) {
		w.sendBoth(c, chare.Priority(int64(w.step)))
	} else {
		w.sendBoth(c)
	}
}

func (w *Cell) sendBoth(c *chare.Ctx, opts ...chare.Option) {
	switch {
	case w.style.has(nested):
		w.load.Step = w.step
		w.load.Fields[0][0] = w.value
		chare.Send(c, w.left, (*Cell).Parcel, w.load, opts...)
		chare.Send(c, w.right, (*Cell).Parcel, w.load, opts...)
	case w.style.has(tagged):
		w.values[0] = w.value
		chare.Send(c, w.left, (*Cell).Halo, Halo{w.step, w.values}, opts...)
		chare.Send(c, w.right, (*Cell).Halo, Halo{w.step, w.values}, opts...)
	default:
		chare.Send(c, w.left, (*Cell).Edge, Edge{w.step, w.value}, opts...)
		chare.Send(c, w.right, (*Cell).Edge, Edge{w.step, w.value}, opts...)
	}
}

// wanted returns the step that the cell is at, or none between two passes.
func (w *Cell) wanted() int {
	if w.step == w.steps {
		return -1
	}
	return w.step
}

// Edge takes a neighbour's value, which may be a step early.
func (w *Cell) Edge(c *chare.Ctx, e Edge) {
	w.edges[e.Step&1]++
	w.sums[e.Step&1] += e.Value
	w.advance(c)
}

// Halo takes a neighbour's values for this step.
func (w *Cell) Halo(c *chare.Ctx, h Halo) { w.Edge(c, Edge{h.Step, h.Values[0]}) }

// Parcel takes a neighbour's load for this step.
func (w *Cell) Parcel(c *chare.Ctx, p Parcel) { w.Edge(c, Edge{p.Step, p.Fields[0][0]}) }

func (w *Cell) advance(c *chare.Ctx) {
	for w.step < w.steps && w.edges[w.step&1] == 2 {
		w.value = (w.value + w.sums[w.step&1]) / 3
		w.edges[w.step&1], w.sums[w.step&1] = 0, 0
		if w.step++; w.step < w.steps {
			w.send(c)
		} else {
			w.finish(c)
		}
	}
}

// Loop is a whole pass, over channels.
func (w *Cell) Loop(c *chare.Ctx, _ chare.None) {
	if w.style.has(nested) {
		exchange(w, c, w.load, func(p Parcel) *float64 { return &p.Fields[0][0] })
	} else {
		exchange(w, c, w.values, func(v []float64) *float64 { return &v[0] })
	}
	w.finish(c)
}

// exchange sends out to both neighbours at each step. value finds a cell's value in a V.
func exchange[V any](w *Cell, c *chare.Ctx, out V, value func(V) *float64) {
	left, right := chare.NewChannel[V](c, w.left, 0), chare.NewChannel[V](c, w.right, 0)
	for ; w.step < w.steps; w.step++ {
		*value(out) = w.value
		left.Send(c, out)
		right.Send(c, out)
		w.value = (w.value + *value(left.Recv(c)) + *value(right.Recv(c))) / 3
	}
}

// Calls calls the next cell, again and again.
func (w *Cell) Calls(c *chare.Ctx, count int) {
	for range count {
		w.value = chare.Call(c, w.right, (*Cell).Echo, w.value).Get(c)
	}
	w.finish(c)
}

// Echo returns its argument.
func (*Cell) Echo(_ *chare.Ctx, v float64) float64 { return v }

func (w *Cell) reduce(c *chare.Ctx) {
	chare.Contribute(c, w.mine, chare.Sum[[]float64](), chare.ToAll(chare.ArrayOf[Cell](c), (*Cell).Summed))
}

// Summed takes a round's result, and starts the next.
func (w *Cell) Summed(c *chare.Ctx, total []float64) {
	w.value = total[len(total)-1] / float64(c.NumPEs())
	if w.step++; w.step < w.steps {
		w.reduce(c)
	} else {
		w.finish(c)
	}
}
