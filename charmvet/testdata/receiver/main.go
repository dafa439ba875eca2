package main

import "github.com/charmgo-hpc/charmgo/chare"

type Vec struct{ X, Y float64 }

func (v Vec) Scaled(k float64) Vec {
	v.X *= k
	v.Y *= k
	return v
}

func (v Vec) square() float64 {
	v.X *= v.X
	return v.X
}

func (v Vec) reset() { v.X = 0 } // want receiver `Vec.reset has a value receiver`

// Nothing that has a Ctx leads here.
func (v Vec) unrelated() { v.X = 0 }

type Cell struct {
	n      int
	at     Vec
	fixed  [2]int
	slice  []int
	byName map[string]int
	shared *Vec
}

func (cell *Cell) bump() { cell.n++ }

func (cell *Cell) fill() { cell.slice[0] = 1 }

func (cell Cell) Lose(c *chare.Ctx, n int) {
	cell.n++                           // want receiver `^Cell.Lose has a value receiver, so this write to cell.n is lost when it returns; give it a pointer receiver$`
	cell.at.X = 1                      // want receiver `cell.at.X`
	cell.fixed[0] = n                  // want receiver `cell.fixed\[0\]`
	cell.slice = append(cell.slice, n) // want receiver `cell.slice`
	cell.bump()                        // want receiver `write to cell is lost`
	if cell.n == 3 {
		c.Destroy()
	}
}

func (cell Cell) Filled(c *chare.Ctx, ch chare.Channel[Vec]) {
	chare.AllreduceInto(c, &cell.n, chare.Sum[int]()) // want receiver `cell.n`
	ch.RecvInto(c, &cell.at)                          // want receiver `cell.at`
	copy(cell.fixed[:], cell.slice)                   // want receiver `cell.fixed`
	copy(cell.slice, cell.fixed[:])
	for cell.n = range 3 { // want receiver `cell.n`
	}
}

func (cell Cell) Logged(c *chare.Ctx, n int) {
	cell.n = n // want receiver `cell.n`
	c.Slog().Info("set", "cell", cell)
}

func (cell Cell) Shared(_ *chare.Ctx, n int) {
	cell.slice[0] = n
	cell.byName["n"] = n
	cell.shared.X = cell.at.Scaled(2).square()
	cell.fill()
	cell.at.reset()
}

func (cell Cell) Sent(c *chare.Ctx, to chare.Callback[Cell]) {
	cell.n++
	to.Send(c, cell)
	cell.n = 0 // want receiver `cell.n`
}

func (cell Cell) Looped(c *chare.Ctx, to chare.Callback[Cell]) {
	for range 3 {
		to.Send(c, cell)
		cell.n++
	}
}

func (cell Cell) Returned(_ *chare.Ctx, n int) Cell {
	cell.n = n
	return cell
}

func (cell Cell) Arrived(*chare.Ctx) { cell.byName = map[string]int{} } // want receiver `Cell.Arrived`

type Count int

func (n Count) Add(_ *chare.Ctx, k Count) { n += k } // want receiver `Count.Add`

type Log []string

func (l Log) Add(_ *chare.Ctx, s string) { l = append(l, s) } // want receiver `Log.Add`

func main() {
	chare.Entry((*Cell).Lose)
	chare.Entry((*Cell).Filled).Threaded()
	chare.Entry((*Cell).Logged)
	chare.Entry((*Cell).Shared)
	chare.Entry((*Cell).Sent)
	chare.Entry((*Cell).Looped)
	chare.Callable((*Cell).Returned)
	chare.Entry((*Count).Add)
	chare.Entry((*Log).Add)
}
