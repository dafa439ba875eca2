// Cg solves Ax = b by conjugate gradients. A is a sparse, symmetric, positive definite
// matrix from a Matrix Market file, or else plate.mtx, and b(i) is 1 + sin(i)/2.
//
// An iteration is straight-line code (block.go). The runtime balances the blocks of rows
// and saves them between iterations, so a job that is killed resumes on any number of
// PEs, and ends with the same bits.
//
//	go run ./charmrun +p2 ./examples/cg -checkpoint saved matrix.mtx
//	go run ./charmrun +p3 ./examples/cg -checkpoint saved matrix.mtx +restart saved
//
// The file may be real, integer or a pattern of ones; general or symmetric; and have
// coordinates or be an array. Entries at one place are added up.
package main

import (
	"bytes"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"os"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
)

var (
	blocks     = flag.Int("blocks", 16, "the most blocks to cut the rows into")
	tolerance  = flag.Float64("tolerance", 1e-8, "stop when |b - Ax| / |b| is this small")
	limit      = flag.Int("limit", 100000, "give up after this many iterations")
	report     = flag.Int("report", 100, "iterations between lines of progress; 0 for none")
	checkpoint = flag.String("checkpoint", "", "save the run in this `directory`")
	every      = flag.Duration("every", 10*time.Second, "time between checkpoints")
	out        = flag.String("out", "", "write x to this Matrix Market `file`")
)

//go:embed plate.mtx
var plate []byte

// A Solve is all that the body needs to go on from a checkpoint.
type Solve struct {
	Matrix string // describes it
	Blocks chare.Array[Block]
	Count  int // of blocks
	Done   chare.Future[chare.None]
}

func main() {
	flag.Usage = func() {
		fmt.Fprintln(flag.CommandLine.Output(), "usage: cg [flags] [matrix.mtx]")
		flag.PrintDefaults()
	}
	flag.Parse()
	chare.Main(run)
}

func run(c *chare.Ctx) error {
	switch {
	case flag.NArg() > 1:
		return fmt.Errorf("want one file, after the flags; got %q", flag.Args())
	case *blocks < 1 || *limit < 1 || *every <= 0:
		return errors.New("want -blocks, -limit and -every above 0")
	case !(*tolerance > 0 && *tolerance < 1):
		return errors.New("want a -tolerance between 0 and 1")
	}
	var a *Rows
	if err := chare.Go(c, func() (err error) { a, err = load(flag.Arg(0)); return err }).Get(c); err != nil {
		return err
	}
	b := rightSide(len(a.Diagonal))

	var s Solve
	if !chare.Restored(c, &s) {
		s = start(c, a, b)
	} else if s.Matrix != a.String() {
		return fmt.Errorf("the checkpoint is of another matrix, with %s; this one has %v", s.Matrix, a)
	}
	fmt.Println(s.Matrix)
	for {
		if _, ok := s.Done.GetWithin(c, *every); ok {
			return s.finish(c, a, b)
		}
		if *checkpoint != "" {
			if err := chare.Checkpoint(c, *checkpoint, s); err != nil {
				return err
			}
			fmt.Println("saved in", *checkpoint)
		}
	}
}

// load reads a file, or with no path the matrix that is built in.
func load(path string) (*Rows, error) {
	if path == "" {
		return read(bytes.NewReader(plate))
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	a, err := read(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return a, nil
}

func read(r io.Reader) (*Rows, error) {
	m, err := readMarket(r)
	if err != nil {
		return nil, err
	}
	return m.matrix()
}

// rightSide returns b. With all ones it could miss the directions in which A is not positive.
func rightSide(n int) []float64 {
	b := make([]float64, n)
	for i := range b {
		b[i] = 1 + math.Sin(float64(i+1))/2
	}
	return b
}

// start gives each block as many rows, however full. Evening that out is left to the runtime.
func start(c *chare.Ctx, a *Rows, b []float64) Solve {
	rows := (len(b)-1) / *blocks + 1
	s := Solve{Matrix: a.String(), Count: (len(b)-1)/rows + 1, Done: chare.NewFuture[chare.None](c)}
	s.Blocks = chare.NewArray(c, chare.Shape{s.Count}, (*Block).Init, chare.None{}, chare.Balanced())
	for i := range s.Count {
		chare.Send(c, s.Blocks.At(i), (*Block).Start, Task{cut(a, b, i, rows), s.Done.Callback()})
	}
	return s
}

// finish gathers x, and checks it against the whole matrix.
func (s *Solve) finish(c *chare.Ctx, a *Rows, b []float64) error {
	var x []float64
	var status Status
	for i := range s.Count {
		o := chare.Call(c, s.Blocks.At(i), (*Block).Outcome, chare.None{}).Get(c)
		x, status = append(x, o.X...), o.Status
	}
	residual := residualOf(a, x, b)
	if err := status.failure(residual); err != nil {
		return err
	}
	fmt.Printf("converged in %d iterations: residual %.3e, digest of x %s\n", status.Iterations, residual, digest(nil, x))
	if *out == "" {
		return nil
	}
	text := fmt.Appendf(nil, "%%%%MatrixMarket matrix array real general\n%d 1\n", len(x))
	for _, v := range x {
		text = fmt.Appendln(text, v)
	}
	return os.WriteFile(*out, text, 0o666)
}

func residualOf(a *Rows, x, b []float64) float64 {
	r := make([]float64, len(b))
	a.multiply(r, x)
	for i := range r {
		r[i] -= b[i]
	}
	return math.Sqrt(dot(r, r) / dot(b, b))
}

// failure says why x is no solution, given its true residual. Rounding takes that away from the
// one that the iterations keep.
func (s Status) failure(residual float64) error {
	const drift = 10
	switch {
	case s.Curvature <= 0:
		return fmt.Errorf("the matrix is not positive definite: iteration %d found a direction p with p·Ap = %.3g", s.Iterations, s.Curvature)
	case !s.canGoOn():
		return fmt.Errorf("iteration %d overflowed: the matrix is singular, or its entries are too large or too small", s.Iterations)
	case !(s.Residual <= *tolerance):
		return fmt.Errorf("no convergence in %d iterations (-limit): the residual is %.3e, and -tolerance is %g", s.Iterations, residual, *tolerance)
	case !(residual <= drift**tolerance):
		return fmt.Errorf("no convergence: rounding holds the residual at %.3e, so the matrix is singular, or too nearly so for a -tolerance of %g", residual, *tolerance)
	}
	return nil
}
