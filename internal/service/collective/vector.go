package collective

import (
	"slices"
	"sync"

	"github.com/charmgo-hpc/charmgo/internal/base/bulk"
	"github.com/charmgo-hpc/charmgo/internal/data/reducer"
	"github.com/charmgo-hpc/charmgo/internal/object/reduction"
)

// vector is a member's large value, which is reduced where it lies.
type vector struct {
	reducer.Vector
	wire     []byte // its memory, unless that is the program's
	scratch  []byte
	absorbed bool // another member's has it added in
}

// vectors lets the collector have those that have not been used for a while.
var vectors = sync.Pool{New: func() any { return new(vector) }}

func (k *call) newVector() *vector {
	k.ByTeam = true
	k.vector = vectors.Get().(*vector)
	k.vector.absorbed = false
	return k.vector
}

func (k *call) freeVector() {
	if k.vector != nil {
		k.vector.Forget()
		vectors.Put(k.vector)
		k.vector = nil
	}
}

func (v *vector) room(n int) []byte {
	v.wire = slices.Grow(v.wire[:0], n)[:n]
	return v.wire
}

// joinWithWire is join for a call whose vector is a wire form.
func (s *Service) joinWithWire(k *call, wire []byte) {
	s.pe.Port().Must(k.vector.Reset(k.op, wire))
	if k.Measure == reduction.NoMeasure {
		k.Measure, k.Number, k.Shape = reduction.Bytes, len(wire), uint32(k.vector.Shape())
	}
	s.join(k, nil)
}

// reduceVectors leaves the result in each call's vector.
func (t *team) reduceVectors() {
	var sum *vector
	for _, k := range t.calls {
		switch v := k.vector; {
		case v.absorbed: // before the round was cancelled
		case sum == nil:
			sum = v
		default:
			sum.Add(&v.Vector)
			v.absorbed = true
		}
	}
	if len(t.pes) > 2 && t.direct { // with two, the first letter shows that all have entered
		t.combine(reducer.Nothing(), t.acc[:0])
	}
	whole := stretch{hi: len(sum.Bytes())}
	if parent := t.climb(func(child int) { t.trade(sum, leg{}, leg{toOne, child, whole}, true) }); parent >= 0 {
		t.trade(sum, leg{toOne, parent, whole}, leg{}, true)
		t.trade(sum, leg{}, leg{toNear, t.near.first, whole}, false)
	} else {
		t.reduceAmongHeads(sum)
		if t.near.n > 1 {
			t.trade(sum, leg{toNear, t.me, whole}, leg{}, false)
		}
	}
	for _, k := range t.calls {
		if k.vector != sum {
			bulk.Copy(k.vector.Bytes(), sum.Bytes())
		}
	}
}

// halve returns how many of n blocks a head keeps in a step of a reduce-scatter. It holds the blocks from its own
// on, going round, and sends the rest to the head of the first of those. So for any number of heads each sends each
// block but its own once, in log P steps (Träff, 2024).
func halve(n int) int { return (n + 1) / 2 }

// reduceAmongHeads is a reduce-scatter, and then the same steps in reverse to gather the results.
func (t *team) reduceAmongHeads(v *vector) {
	far, size := &t.far, len(v.Bytes())
	bound := func(block int) int { return v.Cut(size/far.n*block + size%far.n*block/far.n) }
	blocks := func(first, n int) stretch {
		first = (far.me + first) % far.n
		return stretch{bound(first), bound(min(first+n, far.n)), bound(max(first+n-far.n, 0))}
	}
	var room [32]int
	steps := room[:0]
	for n := far.n; n > 1; n = halve(n) {
		keep := halve(n)
		t.trade(v, leg{toOne, far.at(far.me + keep), blocks(keep, n-keep)}, leg{toOne, far.at(far.me - keep), blocks(0, n-keep)}, true)
		steps = append(steps, n)
	}
	v.Finish(bound(far.me), bound(far.me+1))
	for i := range steps {
		n := steps[len(steps)-1-i]
		keep := halve(n)
		t.trade(v, leg{toOne, far.at(far.me - keep), blocks(0, n-keep)}, leg{toOne, far.at(far.me + keep), blocks(keep, n-keep)}, false)
	}
}

// stretch is a vector's bytes from lo to hi, and then from its start to wrap.
type stretch struct{ lo, hi, wrap int }

func (s *stretch) remains() bool { return s.lo < s.hi || s.wrap > 0 }

// cut takes the next piece off s.
func (s *stretch) cut(v *vector, most int) (lo, hi int) {
	if s.lo == s.hi {
		*s = stretch{hi: s.wrap}
	}
	lo = s.lo
	if pieces := (s.hi - lo + most - 1) / most; pieces > 1 {
		s.lo = v.Cut(lo + (s.hi-lo)/pieces)
	} else {
		s.lo = s.hi
	}
	return lo, s.lo
}

// leg is one direction of a trade.
type leg struct {
	way      way
	position int
	stretch
}

// trade sends a stretch while it receives another, a piece of each in turn. They are partial results if merging, and otherwise final.
func (t *team) trade(v *vector, out, in leg, merging bool) {
	for out.remains() || in.remains() {
		if out.remains() {
			lo, hi := out.cut(v, t.s.pieceBytes)
			t.send(out.way, out.position, nil, v.piece(lo, hi, merging))
		}
		if !in.remains() {
			continue
		}
		lo, hi := in.cut(v, t.s.pieceBytes)
		data := t.receive(in.way, in.position)
		if merging {
			v.Merge(lo, hi, data)
		} else {
			bulk.Copy(v.Bytes()[lo:hi], data)
		}
	}
}

func (v *vector) piece(lo, hi int, partial bool) []byte {
	if !partial {
		return v.Bytes()[lo:hi]
	}
	highs, lows, terms := v.Partial(lo, hi)
	if lows == nil {
		return highs
	}
	v.scratch = append(append(append(v.scratch[:0], highs...), lows...), terms...)
	return v.scratch
}
