package chare_test

import (
	"iter"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/task"
)

// This file has the loops of package task. Some of their inputs wait for a cell, and some map again.

var churnMaps = newChurnKind("Map")

// The bits of a Variant.
const (
	churnMapUnordered = 1 << iota
	churnMapLeftEarly
	churnMapVariants
)

var churnPiece *task.Func[churnTask, int]

func init() {
	addChurnTaskTypes(churnTaskType{kind: churnMaps, draw: drawChurnMap, run: (*churnCell).mapPieces, threaded: true})
	churnPiece = task.Register(runChurnPiece)
}

func drawChurnMap(g *churnGenerator, _ int, t *churnTask) bool {
	t.To = g.permanentKey()
	t.Size = g.IntN(20)
	t.Variant = g.IntN(churnMapVariants)
	g.expect(t.Kind, t.ID, t.Size*(t.Size-1)/2)
	return true
}

// pieces yields n tasks, whose results are their At.
func (t churnTask) pieces(n int) iter.Seq[churnTask] {
	return func(yield func(churnTask) bool) {
		for t.At = 0; t.At < n && yield(t); t.At++ {
		}
	}
}

func runChurnPiece(c *ctx, t churnTask) (int, error) {
	switch t.At % 8 {
	case 2:
		t.call(c, (*churnCell).Answer).Get(c)
	case 3:
		expect(c, "the sum of a nested Map", sumChurnPieces(c, t, 3), 3)
	}
	return t.At, nil
}

func sumChurnPieces(c *ctx, t churnTask, n int) (sum int) {
	apply, next := churnPiece.Map, 0
	if t.Variant&churnMapUnordered != 0 {
		apply = churnPiece.MapUnordered
	}
	for at, err := range apply(c, t.pieces(n)) {
		expect(c, "a Map's result is right", err == nil && (at == next || t.Variant&churnMapUnordered != 0), true)
		sum += at
		next++
	}
	return sum
}

func (*churnCell) mapPieces(c *ctx, t churnTask) {
	if t.Variant&churnMapLeftEarly != 0 {
		chare.Finish(c, func() { // so that no piece outlives its step
			for range churnPiece.Map(c, t.pieces(t.Size)) {
				break
			}
		})
	}
	churnReport(c, t.Kind, t.ID, sumChurnPieces(c, t, t.Size))
}
