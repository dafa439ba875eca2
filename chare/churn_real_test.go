package chare_test

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
)

// This file runs churn scripts on real PEs and processes.

const churnRealSeeds = 24

// newChurnForRealPEs returns a seed's script, and the PEs of each of its runs.
func newChurnForRealPEs(seed uint64) (churnScript, []int) {
	pes := []int{1 + int(seed%4)}
	if seed%3 == 0 {
		pes = append(pes, 1+int(seed/5%4))
	}
	return newChurnScript(seed, 100, pes...), pes
}

func TestChurnOnRealPEs(t *testing.T) {
	for seed := range uint64(churnRealSeeds) {
		script, pes := newChurnForRealPEs(seed)
		dir := t.TempDir()
		for run := range pes {
			cfg := chare.Config{PEs: pes[run], Args: script.options(run, dir, churnRealPeriod)}
			err := chare.Run(cfg, func(c *ctx) error { return churn(c, script, dir) })
			if err != nil {
				t.Fatalf("script %d, run %d on %d PEs: %v", seed, run+1, cfg.PEs, err)
			}
		}
	}
}

// newChurnScriptsForScenarios returns the scripts that TestScenariosOnProcesses runs
// in one job. Those that balance come last, since a PE that has had a Balanced array
// observes its methods from then on.
func newChurnScriptsForScenarios(pes int) []churnScript {
	var plain, balanced []churnScript
	for seed := range uint64(12) {
		script := newChurnScript(uint64(pes)*100+seed, 30, pes)
		if script.Uses[churnBalancing] {
			balanced = append(balanced, script)
		} else {
			plain = append(plain, script)
		}
	}
	return append(plain, balanced...)
}

// newChurnForProcesses returns a seed's script, and the layout of each of its runs.
func newChurnForProcesses(seed uint64) (churnScript, []string) {
	if seed%2 == 0 {
		return newChurnScript(seed, 60, 4, 3), []string{"+p4 ++ppn 2", "+p3"}
	}
	return newChurnScript(seed, 60, 3, 4), []string{"+p3", "+p4 ++ppn 2"}
}

func init() {
	programs["churn"] = func() { // its arguments are a seed and a folder
		chare.Main(func(c *ctx) error {
			seed, err := strconv.ParseUint(os.Args[1], 10, 64)
			if err != nil {
				return err
			}
			script, _ := newChurnForProcesses(seed)
			return churn(c, script, os.Args[2])
		})
	}
}

func TestChurnRestartsOnProcesses(t *testing.T) {
	for i, transport := range jobtest.Transports() {
		t.Run(transport, func(t *testing.T) {
			for _, seed := range []int{2 * i, 2*i + 1} {
				script, layouts := newChurnForProcesses(uint64(seed))
				dir := t.TempDir()
				for run, layout := range layouts {
					args := slices.Concat(strings.Fields(layout), script.options(run, dir, churnRealPeriod))
					args = append(args, "+transport", transport, strconv.Itoa(seed), dir)
					jobtest.Run(t, jobtest.Job{Program: "churn", Args: args}).OK(t)
				}
			}
		})
	}
}
