//go:build long

package snapshot_test

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
)

const bank = "github.com/charmgo-hpc/charmgo/internal/service/snapshot/testdata/bank"

// bankCases has the arguments of the program bank. It says what a refusal must name, in the build
// that swaps the two things and in the same build with the order reversed, or "" for no refusal.
var bankCases = []struct{ args, swapped, reversed string }{
	{"methods message", "", ""},
	{"methods callback", "", ""},
	{"instances message", "", ""},
	{"instances result", "", ""},
	{"pointers callbacks", "", ""},
	{"literals nothing", "", ""},
	{"literals message", "main.Account +same-order", ""},
	{"literals callback", "main.Account Callback", ""},
	{"literals callbacks", "main.Account Callback", ""},
	{"lone message", "", ""},
	{"lone callback", "", ""},
	{"lone result", "", ""},
	{"promoted message", "main.Account", ""},
	{"methodvalues message", "main.Account.tell", ""},
	{"twins message", "main.Account", ""},
	{"reducers reduction", "", ""},
	{"combiners nothing", "", ""},
	{"combiners reduction", "reducer string", ""},
	{"placements array", "", ""},
	{"placements option", "Option number", "Option number"},
	{"placements placement", "Placement number", "Placement number"},
	{"receivers reduction", "main.yes.combine +same-order", ""},
	{"readonlies set", "readonly string", ""},
	{"unlike set", "", ""},
	{"unlike readonly", "Readonly number", "Readonly number"},
	{"sentinels nothing", "", ""},
	{"sentinels error", "sentinel declined", "sentinel declined"},
	{"types value", "main.local", "main.local"},
	{"types other", "main.local", "main.local"},
	{"chares chare", "", ""},
}

// runBank saves in dir, or with +restart goes on from there. It has another number of PEs then,
// so that arrays are placed anew.
func runBank(t *testing.T, binary, args, dir string, env ...string) jobtest.Result {
	t.Helper()
	words := strings.Fields(args)
	if slices.Contains(words, "+restart") {
		words = append(words, dir, "+p2")
	} else {
		words = append(words, "+p1")
	}
	cmd := exec.Command(binary, append(words, dir)...)
	cmd.Env = slices.Concat(os.Environ(), env, []string{"GORACE=atexit_sleep_ms=0"})
	return jobtest.Command(t, cmd).Wait()
}

func wantMeaning(t *testing.T, r jobtest.Result, refusal string) {
	t.Helper()
	if refusal != "" {
		r.Fails(t, append(strings.Fields(refusal), "cannot restart")...)
	} else if got := r.OK(t); got != "right" {
		t.Errorf("got %q", got)
	}
}

func TestASavedThingKeepsItsMeaningOrIsRefused(t *testing.T) {
	first, swapped := jobtest.Build(t, bank), jobtest.Build(t, bank, "-tags=swapped")
	for _, tc := range bankCases {
		t.Run(tc.args, func(t *testing.T) {
			t.Parallel()
			dir, restart := t.TempDir(), tc.args+" +restart"
			runBank(t, first, tc.args, dir).OK(t)
			wantMeaning(t, runBank(t, first, restart, dir), "")
			wantMeaning(t, runBank(t, swapped, restart, dir), tc.swapped)
			wantMeaning(t, runBank(t, first, restart, dir, "BANK_ORDER=backwards"), tc.reversed)
		})
	}
	t.Run("a callback outlasts three builds", func(t *testing.T) {
		dir := t.TempDir()
		runBank(t, first, "lone callback", dir).OK(t)
		runBank(t, swapped, "lone callback +restart", dir, "BANK_AGAIN=1").OK(t)
		wantMeaning(t, runBank(t, swapped, "lone callback +restart", dir), "")
		wantMeaning(t, runBank(t, first, "lone callback +restart", dir), "")
	})
	t.Run("format 1 goes by order", func(t *testing.T) {
		// The first release wrote these, so they are never written again.
		for _, args := range []string{"instances message", "instances result", "reducers reduction"} {
			r := runBank(t, first, args+" +restart", "testdata/bank-v1/"+strings.ReplaceAll(args, " ", "-"), "BANK_ORDER=backwards")
			wantMeaning(t, r, "")
		}
	})
	t.Run("the advice works", func(t *testing.T) {
		for _, args := range []string{"literals message", "methodvalues callback", "combiners reduction", "readonlies set", "sentinels error"} {
			dir := t.TempDir()
			runBank(t, first, args, dir).OK(t)
			wantMeaning(t, runBank(t, swapped, args+" +same-order +restart", dir, "BANK_ORDER=backwards"), "")
		}
	})
	t.Run("processes agree or do not start", func(t *testing.T) {
		for sort, agree := range map[string]bool{
			"literals": true, "instances": true, "reducers": true,
			"placements": false, "readonlies": false, "sentinels": false, "types": false, "chares": false, "twins": false, "methodvalues": false,
		} {
			args := []string{"+p2", sort, "nothing", t.TempDir()}
			r := jobtest.Run(t, jobtest.Job{Binary: first, Args: args, Env: []string{"BANK_FIRST=" + t.TempDir() + "/first"}})
			if agree {
				r.OK(t)
			} else {
				r.Fails(t, "different programs")
			}
		}
	})
}

// The source is the same, so whatever goes on after a swap goes on here, and the rest does when
// it is told that the order is the same.
func TestTheOptimiserChangesNoMeaning(t *testing.T) {
	first := jobtest.Build(t, bank)
	for _, flag := range []string{"-gcflags=-N -l", "-gcflags=-l=4", "-buildmode=pie", "-ldflags=-s -w"} {
		rebuilt := jobtest.Build(t, bank, flag)
		for _, tc := range bankCases {
			t.Run(flag+" "+tc.args, func(t *testing.T) {
				dir, args := t.TempDir(), tc.args
				runBank(t, first, args, dir).OK(t)
				if sort := strings.Fields(args)[0]; tc.swapped != "" && !slices.Contains([]string{"unlike", "promoted", "placements", "receivers", "readonlies", "sentinels"}, sort) {
					wantMeaning(t, runBank(t, rebuilt, args+" +restart", dir), "+same-order")
					args += " +same-order"
				}
				wantMeaning(t, runBank(t, rebuilt, args+" +restart", dir), "")

				runBank(t, rebuilt, tc.args, dir).OK(t)
				wantMeaning(t, runBank(t, rebuilt, tc.args+" +restart", dir), "")
			})
		}
	}
}
