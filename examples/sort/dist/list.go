// Package dist is a generic library made of chares: a list that is spread over
// the PEs and sorts itself by regular sampling.
package dist

import (
	"slices"

	"github.com/charmgo-hpc/charmgo/chare"
)

// A List is a sequence in several parts. It is a small value that may travel in
// messages. Its methods wait, so their caller must be threaded.
type List[E any] struct {
	parts chare.Array[part[E]]
}

// NewList returns an empty list. E must have been given to [Register].
func NewList[E any](c *chare.Ctx, parts int) List[E] {
	return List[E]{chare.NewArray(c, chare.Shape{parts}, methodsOf[E](c).init, chare.None{})}
}

// Append adds items to part i.
func (l List[E]) Append(c *chare.Ctx, i int, items []E) {
	chare.Call(c, l.parts.At(i), methodsOf[E](c).add, items).Get(c)
}

// Part returns a copy of part i.
func (l List[E]) Part(c *chare.Ctx, i int) []E {
	return chare.Call(c, l.parts.At(i), methodsOf[E](c).items, chare.None{}).Get(c)
}

// Sort orders the list: each part is sorted, and comes before the next. Equal
// items end up in one part. Nothing else may use the list meanwhile.
func (l List[E]) Sort(c *chare.Ctx) {
	m := methodsOf[E](c)
	gathered := chare.NewFuture[[][]E](c)
	chare.Broadcast(c, l.parts, m.sample, gathered.Callback())
	samples := slices.Concat(gathered.Get(c)...)
	if len(samples) == 0 {
		return
	}
	slices.SortFunc(samples, m.compare)

	splitters := division[E](spaced(samples, l.parts.Shape()[0])[1:])
	chare.Finish(c, func() { chare.Broadcast(c, l.parts, m.scatter, splitters) })
}

// Destroy frees the list.
func (l List[E]) Destroy(c *chare.Ctx) { l.parts.Destroy(c) }

// spaced returns n evenly spaced items, starting with the first.
func spaced[E any](items []E, n int) []E {
	if len(items) == 0 {
		return nil
	}
	picked := make([]E, n)
	for i := range picked {
		picked[i] = items[i*len(items)/n]
	}
	return picked
}

// A part is a generic chare. Its entries are exported and differ in signature, so
// that errors, traces and checkpoints can give their names.
type part[E any] struct {
	list    []E
	runs    [][]E // sorted, one from each part
	awaited int   // runs still to come
}

// A division says where each part but the first begins.
type division[E any] []E

const samplesPerPart = 256

func (*part[E]) Init(*chare.Ctx, chare.None) {}

func (p *part[E]) Add(_ *chare.Ctx, items []E) chare.None {
	p.list = append(p.list, items...)
	return chare.None{}
}

func (p *part[E]) Items(*chare.Ctx, chare.None) []E { return p.list }

func (p *part[E]) Sample(c *chare.Ctx, to chare.Callback[[][]E]) {
	slices.SortFunc(p.list, methodsOf[E](c).compare)
	chare.Gather(c, spaced(p.list, samplesPerPart), to)
}

func (p *part[E]) Scatter(c *chare.Ctx, splitters division[E]) {
	m, parts := methodsOf[E](c), chare.ArrayOf[part[E]](c)
	rest := p.list
	for i, splitter := range splitters {
		cut, _ := slices.BinarySearchFunc(rest, splitter, m.compare)
		chare.Send(c, parts.At(i), m.merge, rest[:cut])
		rest = rest[cut:]
	}
	chare.Send(c, parts.At(len(splitters)), m.merge, rest)
	*p = part[E]{awaited: len(splitters) + 1}
}

// Merge is held until the part has scattered its own items.
func (p *part[E]) Merge(c *chare.Ctx, run []E) {
	p.runs = append(p.runs, run)
	if p.awaited--; p.awaited == 0 {
		p.list, p.runs = mergeRuns(p.runs, methodsOf[E](c).compare), nil
	}
}

func mergeRuns[E any](runs [][]E, compare func(a, b E) int) []E {
	if len(runs) == 1 {
		return runs[0]
	}
	a, b := mergeRuns(runs[:len(runs)/2], compare), mergeRuns(runs[len(runs)/2:], compare)
	merged := make([]E, 0, len(a)+len(b))
	for len(a) > 0 && len(b) > 0 {
		if compare(a[0], b[0]) <= 0 {
			merged, a = append(merged, a[0]), a[1:]
		} else {
			merged, b = append(merged, b[0]), b[1:]
		}
	}
	return append(append(merged, a...), b...)
}
