// Amr blows a disc of dye across a square, on a mesh that follows the disc's
// edge. The mesh is a quadtree whose leaves are the elements of a sparse array
// with 63-bit keys. They split and merge by talking to their neighbours, with no
// barrier. No dye may be lost, and the result must equal a sequential run's.
//
//	go run ./charmrun +p2 ./examples/amr -depth 6
package main

import (
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"slices"

	"github.com/charmgo-hpc/charmgo/chare"
)

var (
	depth  = flag.Int("depth", 6, "the finest level, from 1 to 12")
	epochs = flag.Int("epochs", 100, fmt.Sprintf("times to remesh, %d steps apart", remeshEvery))
	check  = flag.Bool("check", true, "compare with a sequential run")
)

// An Auditor checks each census, while the leaves go on.
type Auditor struct {
	want            Census
	epochs, seen    int
	splits, mergers int
}

// An Audit says what every census must show, and how many will come.
type Audit struct {
	Want   Census
	Epochs int
}

func init() {
	chare.Entry((*Auditor).Init)
	chare.Entry((*Auditor).Check)
	chare.Callable((*Auditor).Summary).When(func(a *Auditor, _ chare.None) bool { return a.seen == a.epochs })
}

// Init takes the terms of the audit.
func (a *Auditor) Init(_ *chare.Ctx, audit Audit) {
	a.want, a.epochs = audit.Want, audit.Epochs
}

// Check aborts unless the leaves cover the domain and hold all the dye.
func (a *Auditor) Check(c *chare.Ctx, got Census) {
	if got.Area != a.want.Area || got.Dye != a.want.Dye {
		c.Abort(fmt.Errorf("the leaves have area %d and dye %d, want %d and %d", got.Area, got.Dye, a.want.Area, a.want.Dye))
	}
	a.splits += got.Refining
	a.mergers += got.Coarsening / 4
	if a.seen++; a.seen%20 == 0 {
		fmt.Fprintf(os.Stderr, "epoch %d of %d, %d leaves\n", a.seen, a.epochs, got.Leaves)
	}
}

// Summary is held until the last census has come.
func (a *Auditor) Summary(*chare.Ctx, chare.None) string {
	return fmt.Sprintf("%d splits, %d mergers, no dye lost", a.splits, a.mergers)
}

func main() {
	flag.Parse()
	chare.Main(run)
}

func run(c *chare.Ctx) error {
	if *depth < 1 || *depth > 12 {
		return fmt.Errorf("-depth %d: want 1 to 12", *depth)
	}
	if *epochs < 0 {
		return fmt.Errorf("-epochs %d: want at least 0", *epochs)
	}
	mesh, summary := solve(c, *depth, *epochs)
	fmt.Printf("%d leaves, %s\n", len(mesh), summary)
	if *check {
		if !slices.Equal(mesh, solveSequentially(*depth, *epochs)) {
			return errors.New("the mesh differs from the sequential run's")
		}
		fmt.Println("matches the sequential run")
	}
	return nil
}

func solve(c *chare.Ctx, depth, epochs int) (mesh []Patch, summary string) {
	leaves := chare.NewSparseArray[Leaf](c, chare.Shape{math.MaxInt})
	first := initialPatches(root, depth)
	keys := keysOf(first)
	audit := Audit{Epochs: epochs}
	for _, p := range first {
		chare.Insert(c, leaves.At(int(p.Key)), (*Leaf).Init, Legacy{Patch: p, Nearby: p.Key.neighbours(keys, depth)})
		audit.Want.Area += p.area()
		audit.Want.Dye += p.total()
	}
	leaves.DoneInserting(c)

	auditor := chare.New(c, (*Auditor).Init, audit)
	done := chare.NewFuture[[]Patch](c)
	chare.Broadcast(c, leaves, (*Leaf).Start, Plan{epochs, chare.To(auditor, (*Auditor).Check), done.Callback()})
	return done.Get(c), chare.Call(c, auditor, (*Auditor).Summary, chare.None{}).Get(c)
}
