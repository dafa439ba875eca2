package iterate_test

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
)

func TestMain(m *testing.M) {
	jobtest.Dispatch(map[string]func(){"coupled": coupledMain})
	os.Exit(m.Run())
}

// rod is a piece of one of two coupled solvers. It trades values with its neighbours in each iteration,
// and with the piece of the other solver in some.
type rod struct {
	solver solver
	x      float64
	ended  int // iterations
}

type solver struct {
	Other             chare.Array[rod]
	Iterations, Every int  // Every is how many iterations there are for each trade with Other
	Reduces           bool // or else only its neighbours keep a piece from running ahead
	Done              chare.Callback[none]
}

func init() {
	chare.Entry((*rod).Init)
	chare.Entry((*rod).Start)
	chare.Entry((*rod).Sum)
	chare.Callable((*rod).Step).Threaded()
}

const rods = 6

func (r *rod) Init(c ctx, x float64) {
	r.x = x + float64(index(c))
	c.SetLoad(float64(1 + index(c)*index(c)))
}

func (r *rod) Start(c ctx, s solver) {
	r.solver = s
	chare.Iterate(c, (*rod).Step, s.Done)
}

func (r *rod) Step(c ctx, i int) bool {
	expect(c, i == r.ended, "iteration %d follows %d others", i, r.ended)
	s, own := r.solver, chare.ArrayOf[rod](c)
	left, right := chare.NewChannel[float64](c, own.At((index(c)+rods-1)%rods), 0), chare.NewChannel[float64](c, own.At((index(c)+1)%rods), 0)
	left.Send(c, r.x)
	right.Send(c, r.x)
	r.x = math.Sin(r.x) + 0.7*left.Recv(c) - 0.2*right.Recv(c)
	if (i+1)%s.Every == 0 {
		across := chare.NewChannel[float64](c, s.Other.At(index(c)), 0)
		across.Send(c, r.x)
		r.x += math.Cos(across.Recv(c))
	}
	if s.Reduces {
		r.x -= chare.Allreduce(c, r.x, chare.ExactSum[float64]()) / 7
	}
	r.ended++
	return i+1 < s.Iterations
}

func (r *rod) Sum(c ctx, to chare.Callback[float64]) {
	chare.Contribute(c, r.x*float64(r.ended+index(c)), chare.ExactSum[float64](), to)
}

// arrived, if set, is shown each rod that a restart or a move brings.
var arrived func(r *rod, c ctx)

func (r *rod) Arrived(c ctx) {
	if arrived != nil {
		arrived(r, c)
	}
}

func expect(c ctx, ok bool, format string, args ...any) {
	if !ok {
		c.Abort(fmt.Errorf(format, args...))
	}
}

// coupling is a whole run.
type coupling struct {
	Trades  int
	Every   [2]int
	Reduces [2]bool
	Bound   bool
}

type coupledState struct {
	Arrays [2]chare.Array[rod]
	Done   [2]chare.Future[none]
	Ended  int // of the arrays
}

func (k coupling) start(c ctx) (s coupledState) {
	s.Arrays[0] = chare.NewArray(c, chare.Shape{rods}, (*rod).Init, 0.5, chare.Balanced())
	opts := []chare.Option{chare.Balanced(), chare.Placed(chare.RoundRobin())}
	if k.Bound {
		opts = []chare.Option{chare.BoundTo(s.Arrays[0])}
	}
	s.Arrays[1] = chare.NewArray(c, chare.Shape{rods}, (*rod).Init, 1.25, opts...)
	for n, a := range s.Arrays {
		s.Done[n] = chare.NewFuture[none](c)
		chare.Broadcast(c, a, (*rod).Start, solver{s.Arrays[1-n], k.Trades * k.Every[n], k.Every[n], k.Reduces[n], s.Done[n].Callback()})
	}
	return s
}

// run returns the bits of the result, or "" if it has stopped after some checkpoints. pause gives the time until each.
func (k coupling) run(c ctx, dir string, checkpoints int, pause func() time.Duration) (string, error) {
	var s coupledState
	restored := chare.Restored(c, &s)
	arrived = nil
	if !restored {
		s = k.start(c)
	}
	for s.Ended < len(s.Done) {
		if _, ok := s.Done[s.Ended].GetWithin(c, pause()); ok {
			s.Ended++
			continue
		}
		if err := chare.Checkpoint(c, dir, s); err != nil {
			return "", err
		}
		checkpoints--
		if checkpoints == 0 {
			return "", nil
		}
	}
	bits := ""
	for _, a := range s.Arrays {
		sum := chare.NewFuture[float64](c)
		chare.Broadcast(c, a, (*rod).Sum, sum.Callback())
		bits += fmt.Sprintf("%016x", math.Float64bits(sum.Get(c)))
	}
	return bits, nil
}

func never() time.Duration { return time.Hour }

func (k coupling) undisturbed(t *testing.T) (bits string) {
	t.Helper()
	err := chare.Run(chare.Config{PEs: 1}, func(c ctx) (err error) {
		bits, err = k.run(c, "", 0, never)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return bits
}

var restartSeeds = flag.Int("restart-seeds", 12, "the seeds of TestCheckpointsAtRandomMoments")

func TestCheckpointsAtRandomMoments(t *testing.T) {
	midway := 0
	for seed := range uint64(*restartSeeds) {
		r, dir := rand.New(rand.NewPCG(seed, 0)), t.TempDir()
		k := coupling{Trades: 12, Every: [2]int{1 + r.IntN(2), 1 + r.IntN(5)}, Reduces: [2]bool{r.IntN(2) == 0, r.IntN(2) == 0}, Bound: r.IntN(3) == 0}
		want, got := k.undisturbed(t), ""
		pause := func() time.Duration { return time.Duration(r.Int64N(int64(time.Microsecond) << r.IntN(12))) }
		for run := 0; got == ""; run++ {
			cfg := charetest.Config{PEs: 1 + r.IntN(5), Migrate: 0.2 * float64(r.IntN(2))}
			cfg.Args = strings.Fields([]string{"", "+balancer rotate", "+balancer distributed", "+balancer random +LBPeriod 100us"}[r.IntN(4)])
			halted := map[chare.Array[rod]]int{}
			if run > 0 {
				cfg.Args = append(cfg.Args, "+restart", dir)
				arrived = func(r *rod, c ctx) {
					at, seen := halted[chare.ArrayOf[rod](c)]
					expect(c, !seen || at == r.ended, "one array was halted after both %d and %d iterations", at, r.ended)
					halted[chare.ArrayOf[rod](c)] = r.ended
					if !seen && r.ended > 0 && r.ended < r.solver.Iterations {
						midway++
					}
				}
			}
			if run == 3 {
				pause = never
			}
			err := charetest.Simulate(cfg, seed, func(c ctx) (err error) {
				got, err = k.run(c, dir, 1+r.IntN(2), pause)
				return err
			})
			if err != nil {
				t.Fatalf("seed %d, run %d of %+v with %+v: %v", seed, run, k, cfg, err)
			}
		}
		if got != want {
			t.Fatalf("seed %d, %+v: got %s, want %s", seed, k, got, want)
		}
	}
	if midway < *restartSeeds {
		t.Errorf("only %d arrays were restarted in the midst of their loops", midway)
	}
}

var longCoupling = coupling{Trades: 400, Every: [2]int{1, 3}, Reduces: [2]bool{true, false}}

// coupledMain takes a folder and how many checkpoints to stop after.
func coupledMain() {
	chare.Main(func(c ctx) error {
		checkpoints, err := strconv.Atoi(os.Args[2])
		if err != nil {
			return err
		}
		pause := func() time.Duration { return rand.N(500 * time.Microsecond) }
		if checkpoints == 0 {
			pause = never
		}
		bits, err := longCoupling.run(c, os.Args[1], checkpoints, pause)
		fmt.Print(bits)
		return err
	})
}

func TestCheckpointsAtRandomMomentsOnProcesses(t *testing.T) {
	want := longCoupling.undisturbed(t)
	for _, transport := range jobtest.Transports() {
		dir := t.TempDir()
		for run, args := range []string{"+p3 2", "+p4 +ppn 2 +balancer rotate 2", "+p2 0"} {
			args := append([]string{dir, "+transport", transport}, strings.Fields(args)...)
			if run > 0 {
				args = append(args, "+restart", dir)
			}
			got := strings.TrimSpace(jobtest.Run(t, jobtest.Job{Program: "coupled", Args: args}).OK(t))
			if got == want {
				break
			}
			if got != "" || run == 2 {
				t.Fatalf("%s, run %d: got %q, want %s", transport, run, got, want)
			}
		}
	}
}
