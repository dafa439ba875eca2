// Package charetest runs a chare program in a deterministic simulator.
//
// The real scheduler and protocols run on virtual PEs, all on one goroutine. A
// seed picks how messages are batched and how long they take, so each seed is
// another legal order of delivery, and the same seed replays it. Time is virtual:
// a timer of an hour fires as soon as nothing else can happen.
//
// A run replays only if the program is itself repeatable: it must not depend on
// the real clock, on unseeded random numbers or on the order of a map. The
// functions of [chare.Go] and [chare.ParallelFor] run on their PE, one at a
// time, so they must not wait for each other.
package charetest

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/internal/assembly"
	"github.com/charmgo-hpc/charmgo/internal/base/options"
	"github.com/charmgo-hpc/charmgo/internal/harness/sim"
	"github.com/charmgo-hpc/charmgo/internal/job"
	"github.com/charmgo-hpc/charmgo/internal/object"
)

// Config describes the simulated job.
type Config struct {
	PEs        int      // 4 if zero
	PEsPerNode int      // PEs in each virtual process; 1 if zero
	Args       []string // runtime options, as in [chare.Config]
	Seeds      int      // how many seeds [Run] tries; 20 if zero
	Migrate    float64  // the chance that an array element moves after each of its methods
	MaxSteps   int      // a run that takes more scheduler steps fails; 100 million if zero
}

// Run runs body once for each seed from 1 to cfg.Seeds, and stops the test at
// the first that fails. The failure gives the seed.
//
// The environment variable CHARETEST_SEED replays one seed, and CHARETEST_SEEDS
// overrides the number of seeds.
func Run(t testing.TB, cfg Config, body func(c *chare.Ctx) error) {
	t.Helper()
	if cfg.Seeds < 0 {
		t.Fatalf("charetest: Config.Seeds is %d", cfg.Seeds)
	}
	first, n := uint64(1), uint64(cmp.Or(cfg.Seeds, 20))
	if seed, ok := setting(t, "CHARETEST_SEED"); ok {
		first, n = seed, 1
	} else if seeds, ok := setting(t, "CHARETEST_SEEDS"); ok {
		n = seeds
	}
	app, failedBefore := app(body), t.Failed()
	for i := range n {
		seed := first + i
		err := simulate(cfg, seed, app)
		if err != nil {
			t.Error(err)
		}
		if err != nil || t.Failed() && !failedBefore {
			t.Fatalf("charetest: seed %d failed; replay it with CHARETEST_SEED=%[1]d", seed)
		}
	}
}

func setting(t testing.TB, name string) (uint64, bool) {
	t.Helper()
	text := os.Getenv(name)
	n, err := strconv.ParseUint(text, 10, 64)
	if text != "" && (err != nil || n == 0) {
		t.Fatalf("charetest: %s=%s is not a positive whole number", name, text)
	}
	return n, text != ""
}

// Simulate runs body under one seed, and returns what [chare.Run] would.
func Simulate(cfg Config, seed uint64, body func(c *chare.Ctx) error) error {
	return simulate(cfg, seed, app(body))
}

func app(body func(c *chare.Ctx) error) job.App {
	return assembly.App(func(c *object.Context) error { return body((*chare.Ctx)(c)) })
}

func simulate(cfg Config, seed uint64, app job.App) error {
	opts, err := job.ParseArgs(cfg.Args)
	if err != nil {
		return err
	}
	pes, ppn := cmp.Or(cfg.PEs, options.PEs.In(opts), 4), cmp.Or(cfg.PEsPerNode, options.PPN.In(opts))
	switch {
	case pes < 1 || pes > options.MaxPEs:
		return fmt.Errorf("charetest: Config.PEs is %d, not from 1 to %d", pes, options.MaxPEs)
	case ppn < 1 || ppn > options.MaxPPN || pes%ppn != 0:
		return fmt.Errorf("charetest: %d PEs cannot be shared out %d to a node", pes, ppn)
	case !(cfg.Migrate >= 0 && cfg.Migrate <= 1):
		return fmt.Errorf("charetest: Config.Migrate is %v, not a chance from 0 to 1", cfg.Migrate)
	case cfg.MaxSteps < 0:
		return fmt.Errorf("charetest: Config.MaxSteps is %d", cfg.MaxSteps)
	}
	return sim.Run(sim.Config{
		Nodes: pes / ppn, PPN: ppn, Options: opts, Seed: seed, Migrate: cfg.Migrate, MaxSteps: cmp.Or(cfg.MaxSteps, 100_000_000),
	}, app)
}
