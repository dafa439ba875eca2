package main

import (
	"fmt"

	"github.com/charmgo-hpc/charmgo/chare"
)

const (
	parcelsPerRound = 12
	helpersPerRound = 2 // a guest and an errand
	balanceEvery    = 8 // rounds
)

// A Cell sends parcels of every size in each round, starts two short-lived
// chares, trades a value over a channel, and then may move or be balanced.
type Cell struct {
	guests  chare.Array[Guest]
	round   round
	awaited int // parcels and replies; below 0 when they outrun the broadcast
	report  report
	ballast []uint64 // makes moves of every size too
}

type round struct {
	N    int
	Done chare.Callback[report]
}

// report has running totals, so a move that lost state would show.
type report struct {
	Sum          uint64
	Bytes, Moves int
}

type parcel struct {
	Stamp uint64
	Words []uint64
}

// A Guest lives in a sparse array for one round. An Errand is a single chare.
type (
	Guest  struct{ task task }
	Errand struct{}
)

type task struct {
	Stamp uint64
	Reply chare.Callback[uint64]
}

func init() {
	chare.Entry((*Cell).Init)
	chare.Entry((*Cell).Round).Threaded()
	chare.Entry((*Cell).Keep)
	chare.Entry((*Cell).Look).Borrowed()
	chare.Entry((*Cell).Reply)
	chare.Entry((*Cell).Finish)
	chare.Entry((*Guest).Init)
	chare.Entry((*Guest).Leave)
	chare.Entry((*Errand).Run)
}

// stamp is the kth value that a cell hands out in a round.
func stamp(round, cell, k int) uint64 {
	x := (uint64(round)<<32 + uint64(cell)<<8 + uint64(k) + 1) * 0x9e3779b97f4a7c15
	return (x ^ x>>31) * 0xbf58476d1ce4e5b9
}

// roundSum is the sequential answer: every stamp arrives once.
func roundSum(round, cells int) (sum uint64) {
	for cell := range cells {
		for k := range parcelsPerRound + helpersPerRound + 1 {
			sum += stamp(round, cell, k)
		}
	}
	return sum
}

// pattern returns up to 32 KiB of words, and now and then up to 2 MiB. Every
// power of two is as likely as the next.
func pattern(stamp uint64) []uint64 {
	orders := uint64(13)
	if stamp>>59 == 0 {
		orders = 19
	}
	words := make([]uint64, stamp>>8%(1<<(stamp>>32%orders)))
	for i := range words {
		words[i] = stamp + uint64(i)
	}
	return words
}

func checkPattern(c *chare.Ctx, stamp uint64, words []uint64) {
	for i, w := range words {
		if w != stamp+uint64(i) {
			c.Abort(fmt.Errorf("word %d of %d is %#x, want %#x", i, len(words), w, stamp+uint64(i)))
		}
	}
}

func (cell *Cell) Init(_ *chare.Ctx, guests chare.Array[Guest]) { cell.guests = guests }

func (cell *Cell) Arrived(c *chare.Ctx) {
	cell.report.Moves++
	checkPattern(c, stamp(cell.round.N, c.Index()[0], 0), cell.ballast)
}

func (cell *Cell) Round(c *chare.Ctx, r round) {
	cells, me := chare.ArrayOf[Cell](c), c.Index()[0]
	n := cells.Shape()[0]
	cell.round, cell.ballast = r, pattern(stamp(r.N, me, 0))
	for k := range parcelsPerRound {
		p, method := parcel{Stamp: stamp(r.N, me, k)}, (*Cell).Keep
		if p.Words = pattern(p.Stamp); k%2 == 0 {
			method = (*Cell).Look
		}
		chare.Send(c, cells.At((me+r.N+k)%n), method, p, chare.Priority(int64(k%3)))
	}
	reply := chare.To(chare.Self[Cell](c), (*Cell).Reply)
	guest := cell.guests.At(r.N*n + me) // never the same index, so anything kept per index would pile up
	chare.Send(c, guest, (*Guest).Leave, chare.None{})
	chare.Insert(c, guest, (*Guest).Init, task{stamp(r.N, me, parcelsPerRound), reply}, chare.OnPE((me+r.N)%c.NumPEs()))
	chare.New(c, (*Errand).Run, task{stamp(r.N, me, parcelsPerRound+1), reply})

	chare.NewChannel[uint64](c, cells.At((me+1)%n), 0).Send(c, stamp(r.N, me, parcelsPerRound+2))
	traded := chare.NewChannel[uint64](c, cells.At((me+n-1)%n), 0).Recv(c)
	cell.awaited += parcelsPerRound + helpersPerRound + 1
	cell.Reply(c, traded)
}

func (cell *Cell) Keep(c *chare.Ctx, p parcel) { cell.Look(c, p) }

func (cell *Cell) Look(c *chare.Ctx, p parcel) {
	checkPattern(c, p.Stamp, p.Words)
	cell.report.Bytes += 8 * len(p.Words)
	cell.Reply(c, p.Stamp)
}

func (cell *Cell) Reply(c *chare.Ctx, stamp uint64) {
	cell.report.Sum += stamp
	if cell.awaited--; cell.awaited != 0 {
		return
	}
	if cell.round.N%balanceEvery == 0 {
		c.SetLoad(float64(len(cell.ballast)))
		chare.AtSync(c, (*Cell).Finish)
		return
	}
	if cell.Finish(c, chare.None{}); (c.Index()[0]+cell.round.N)%2 == 0 {
		c.MigrateTo((c.PE() + 1) % c.NumPEs())
	}
}

func (cell *Cell) Finish(c *chare.Ctx, _ chare.None) {
	chare.Contribute(c, cell.report, chare.Sum[report](), cell.round.Done)
}

func (g *Guest) Init(c *chare.Ctx, t task) {
	g.task = t
	c.MigrateTo((c.PE() + 1) % c.NumPEs())
}

func (g *Guest) Leave(c *chare.Ctx, _ chare.None) {
	g.task.Reply.Send(c, g.task.Stamp)
	c.Destroy()
}

func (*Errand) Run(c *chare.Ctx, t task) {
	t.Reply.Send(c, t.Stamp)
	c.Destroy()
}
