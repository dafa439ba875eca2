package main

import (
	"bytes"
	"errors"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
)

// Job is one pass of a workload.
type Job struct {
	Count, Size int
	Done        chare.Callback[int]
}

// Ball is what pingpong returns.
type Ball struct {
	Left int
	Data []byte
}

// Edge is a stencil element's value at a step.
type Edge struct {
	Step  int
	Value float64
}

// Worker is an element of every workload but spawn.
type Worker struct {
	all          chare.Array[Worker]
	index, width int
	job          Job
	left, seen   int
	step, steps  int
	edges        [2]int
	sums         [2]float64
	value        float64
	state        []byte
}

func init() {
	chare.Entry((*Worker).Init)
	chare.Entry((*Worker).StartPing)
	chare.Entry((*Worker).Ping).Borrowed()
	chare.Entry((*Worker).StartRate)
	chare.Entry((*Worker).Item)
	chare.Entry((*Worker).WindowAck)
	chare.Entry((*Worker).StartAllreduce)
	chare.Entry((*Worker).Summed)
	chare.Entry((*Worker).StartStencil)
	chare.Entry((*Worker).Edge)
	chare.Entry((*Worker).StartHops)
	chare.Entry((*Worker).Hop)
	chare.Entry((*Worker).SendThenCompute)
	chare.Entry((*Worker).Stamp)
}

// Init gives the worker its 1 KiB of state.
func (w *Worker) Init(c *chare.Ctx, ready chare.Callback[chare.None]) {
	w.all, w.index = chare.ArrayOf[Worker](c), c.Index()[0]
	w.width, w.value, w.state = w.all.Shape()[0], 1, bytes.Repeat([]byte{1}, 1024)
	chare.Arrive(c, ready)
}

// StartPing serves the ball.
func (w *Worker) StartPing(c *chare.Ctx, job Job) {
	w.job = job
	chare.Send(c, w.all.At(1), (*Worker).Ping, Ball{2*job.Count - 1, bytes.Repeat([]byte{1}, job.Size)})
}

// Ping returns the ball. The last one comes to the server.
func (w *Worker) Ping(c *chare.Ctx, b Ball) {
	if b.Left == 0 {
		w.job.Done.Send(c, 0)
		return
	}
	chare.Send(c, w.all.At(1-w.index), (*Worker).Ping, Ball{b.Left - 1, b.Data})
}

// StartRate sends the first window.
func (w *Worker) StartRate(c *chare.Ctx, job Job) {
	w.job, w.left = job, job.Count
	w.sendWindow(c)
}

func (w *Worker) sendWindow(c *chare.Ctx) {
	for i := range int64(window) {
		chare.Send(c, w.all.At(1), (*Worker).Item, i)
	}
}

// Item acknowledges each whole window.
func (w *Worker) Item(c *chare.Ctx, _ int64) {
	if w.seen++; w.seen%window == 0 {
		chare.Send(c, w.all.At(0), (*Worker).WindowAck, chare.None{})
	}
}

// WindowAck sends the next window.
func (w *Worker) WindowAck(c *chare.Ctx, _ chare.None) {
	if w.left--; w.left == 0 {
		w.job.Done.Send(c, 0)
	} else {
		w.sendWindow(c)
	}
}

// StartAllreduce contributes to the first round.
func (w *Worker) StartAllreduce(c *chare.Ctx, job Job) {
	w.job, w.left = job, job.Count
	w.contributeOne(c)
}

func (w *Worker) contributeOne(c *chare.Ctx) {
	chare.Contribute(c, 1, chare.Sum[float64](), chare.ToAll(w.all, (*Worker).Summed))
}

// Summed checks a round, and starts the next.
func (w *Worker) Summed(c *chare.Ctx, total float64) {
	if total != float64(w.width) {
		c.Abort(errors.New("wrong sum"))
	}
	if w.left--; w.left == 0 {
		w.finish(c)
	} else {
		w.contributeOne(c)
	}
}

func (w *Worker) finish(c *chare.Ctx) { chare.Contribute(c, 0, chare.Sum[int](), w.job.Done) }

// StartStencil sends the first edges.
func (w *Worker) StartStencil(c *chare.Ctx, job Job) {
	w.job = job
	w.steps += job.Count
	w.sendEdges(c)
	w.advance(c)
}

func (w *Worker) sendEdges(c *chare.Ctx) {
	chare.Send(c, w.all.At((w.index+1)%w.width), (*Worker).Edge, Edge{w.step, w.value})
	chare.Send(c, w.all.At((w.index+w.width-1)%w.width), (*Worker).Edge, Edge{w.step, w.value})
}

// Edge takes a neighbour's value.
func (w *Worker) Edge(c *chare.Ctx, e Edge) {
	w.edges[e.Step&1]++
	w.sums[e.Step&1] += e.Value
	w.advance(c)
}

func (w *Worker) advance(c *chare.Ctx) {
	for w.step < w.steps && w.edges[w.step&1] == 2 {
		value := (w.value + w.sums[w.step&1]) / 3
		for range w.job.Size {
			value = value*0.5 + 0.5
		}
		w.value, w.edges[w.step&1], w.sums[w.step&1] = value, 0, 0
		if w.step++; w.step < w.steps {
			w.sendEdges(c)
		} else {
			w.finish(c)
		}
	}
}

// StartHops makes the first move.
func (w *Worker) StartHops(c *chare.Ctx, job Job) {
	w.job = job
	w.Hop(c, job.Count)
}

// Hop moves to the next PE.
func (w *Worker) Hop(c *chare.Ctx, left int) {
	if w.left = left; left == 0 {
		w.job.Done.Send(c, 0)
	} else {
		c.MigrateTo((c.PE() + 1) % c.NumPEs())
	}
}

// Arrived sends the worker its next hop.
func (w *Worker) Arrived(c *chare.Ctx) {
	chare.Send(c, w.all.At(w.index), (*Worker).Hop, w.left-1)
}

// Stamped is a message that knows when it was sent.
type Stamped struct {
	Sent int64
	Done chare.Callback[int]
}

// SendThenCompute sends a message, then computes for Count milliseconds.
func (w *Worker) SendThenCompute(c *chare.Ctx, job Job) {
	sent := time.Now()
	chare.Send(c, w.all.At(1), (*Worker).Stamp, Stamped{sent.UnixNano(), job.Done})
	for time.Since(sent) < time.Duration(job.Count)*time.Millisecond {
		w.value = w.value*0.5 + 0.5
	}
}

// Stamp reports how long its message took. Both workers must be on one host.
func (w *Worker) Stamp(c *chare.Ctx, m Stamped) { m.Done.Send(c, int(time.Now().UnixNano()-m.Sent)) }
