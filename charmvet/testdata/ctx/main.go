package main

import (
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
)

type Cell struct {
	c      *chare.Ctx       `chare:"-"`
	all    []*chare.Ctx     `chare:"-"`
	later  func()           `chare:"-"`
	worker *worker          `chare:"-"`
	run    func(*chare.Ctx) `chare:"-"`
	pe     int
}

type worker struct {
	c *chare.Ctx
	n int
}

func newWorker(c *chare.Ctx) *worker { return &worker{c: c} }

func (w *worker) attach(c *chare.Ctx) { w.c = c }
func (w *worker) compute(lo, hi int)  { _ = w.n * (hi - lo) }
func (w *worker) report()             { w.c.Log() }

var (
	last  *chare.Ctx
	queue chan *chare.Ctx
)

func (cell *Cell) remember(c *chare.Ctx) {
	cell.c = c // want ctx `the chare's state \(c\)`
}

func (cell *Cell) Field(c *chare.Ctx, _ int) {
	cell.c = c                          // want ctx `^a Ctx is kept in the chare's state \(c\), but is valid only until its method returns; pass`
	cell.all = append(cell.all, c)      // want ctx `\(all\)`
	cell.later = func() { c.Destroy() } // want ctx `\(later\)`
	cell.worker = newWorker(c)          // want ctx `\(worker\)`
	cell.pe = c.PE()
}

func (cell *Cell) Helper(c *chare.Ctx, _ int) {
	cell.remember(c)
	cell.later = c.Destroy // want ctx `\(later\)`
}

func publish(c *chare.Ctx) {
	last = c   // want ctx `the package variable last`
	queue <- c // want ctx `a Go channel`
}

func spawn(f func()) { go f() }

func work(c *chare.Ctx) { c.PE() }

func (cell *Cell) Away(c *chare.Ctx, _ int) {
	go func() { c.PE() }()                              // want ctx `^a Ctx is used in a goroutine, but is valid only on its method's goroutine; read`
	go work(c)                                          // want ctx `a goroutine`
	go c.Destroy()                                      // want ctx `a goroutine`
	chare.Go(c, func() int { return c.PE() })           // want ctx `chare.Go`
	chare.Go(c, c.PE)                                   // want ctx `chare.Go`
	chare.ParallelFor(c, 1, func(int, int) { work(c) }) // want ctx `chare.ParallelFor`
	spawn(func() { work(c) })                           // want ctx `a goroutine`
	time.AfterFunc(1, func() { work(c) })               // want ctx `a goroutine`
	send := func() { work(c) }
	var all sync.WaitGroup
	all.Go(send)              // want ctx `a goroutine`
	all.Go(func() { send() }) // want ctx `a goroutine`
	all.Wait()
	w := newWorker(c)
	go w.report() // want ctx `a goroutine`
}

func (cell *Cell) Fine(c *chare.Ctx, n int) {
	pe, log := c.PE(), c.Log()
	go func() { log.Info().Int("pe", pe).Send() }()
	chare.Go(c, func() int { return pe })
	chare.Finish(c, func() { work(c) })
	c.Span("", func() { work(c) })
	sort.Slice([]int{}, func(int, int) bool { return c.PE() > 0 })
	for range slices.Values([]int{}) {
		work(c)
	}
	defer func() { work(c) }()
	spawn(func() { _ = n })

	var local worker
	local.attach(c)
	local.report()
	w := &worker{c: c, n: n}
	chare.ParallelFor(c, n, w.compute)
	chare.ParallelFor(c, n, func(lo, hi int) { w.compute(lo, hi+w.n) })
	cell.pe = w.n

	go chare.Run(chare.Config{}, func(c *chare.Ctx) error {
		work(c)
		return nil
	})
}

func (cell *Cell) Given(c *chare.Ctx, _ int) {
	run := func(c *chare.Ctx) { work(c) }
	run(c)
	cell.run = run
}

func (cell *Cell) Cleared(c *chare.Ctx, _ int) {
	cell.c = c
	defer func() { cell.c = nil }()
}

func (cell *Cell) Sometimes(c *chare.Ctx, n int) {
	cell.c = c // want ctx `\(c\)`
	if n > 0 {
		cell.c = nil
	}
}

func main() {
	chare.Entry((*Cell).Sometimes)
	chare.Entry((*Cell).Field)
	chare.Entry((*Cell).Helper)
	chare.Entry((*Cell).Away)
	chare.Entry((*Cell).Fine).Threaded()
	chare.Entry((*Cell).Given)
	chare.Entry((*Cell).Cleared)
	var saved *chare.Ctx
	_ = chare.Run(chare.Config{}, func(c *chare.Ctx) error {
		saved = c // want ctx `a variable of the function around it`
		return nil
	})
	work(saved)
}
