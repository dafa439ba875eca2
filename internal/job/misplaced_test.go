package job_test

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
	rt "github.com/charmgo-hpc/charmgo/runtime"
)

func runTwice() {
	for range 2 {
		exitWith(chare.Run(chare.Config{PEs: 1}, func(*ctx) error {
			fmt.Println("ran")
			return nil
		}))
	}
}

func init() {
	programs["Run"] = runTwice
	programs["runtime.Run, with its error dropped"] = func() {
		_ = rt.Run(rt.Config{}, func(*rt.PE) error {
			fmt.Println("ran")
			return nil
		})
	}
	programs["Run in a child"] = func() {
		child := exec.Command(os.Args[0])
		child.Env = append(os.Environ(), jobtest.Env("Run")...)
		child.Stdout, child.Stderr = os.Stdout, os.Stderr
		exitWith(child.Run())
	}
}

func TestRunIsRefusedAsOneOfSeveralProcesses(t *testing.T) {
	for _, program := range []string{"Run", "runtime.Run, with its error dropped"} {
		r := jobtest.Run(t, jobtest.Job{Program: program, Args: []string{"+p2"}})
		if r.Stdout != "" || !strings.Contains(r.Stderr, "call Main instead") {
			t.Errorf("%s: %v", program, r)
		}
	}
}

func TestRunGoesOnWhereItMayBeMeant(t *testing.T) {
	const launched, ignored = "only Main makes one job", "Run ignores the runtime options on the command line "
	check := func(name string, r jobtest.Result, runs int, warning string) {
		t.Helper()
		if r.Code != 0 || strings.Count(r.Stdout, "ran") != runs || strings.Count(r.Stderr, "\n") != min(len(warning), 1) || !strings.Contains(r.Stderr, warning) {
			t.Errorf("%s: want %d runs and the warning %q, got %v", name, runs, warning, r)
		}
	}
	check("alone", runProgram(t, "Run", nil, "input", "+5"), 2, "")
	check("options", runProgram(t, "Run", nil, "+p4", "input", "+stast"), 2, ignored+"(+p4 +stast)")
	check("a task", runProgram(t, "Run", []string{"SLURM_PROCID=0", "SLURM_STEP_NUM_TASKS=1"}), 2, "")
	check("tasks", runProgram(t, "Run", []string{"SLURM_PROCID=1", "SLURM_STEP_NUM_TASKS=2"}), 2, launched)
	check("one process", jobtest.Run(t, jobtest.Job{Program: "Run", Args: []string{"+p1"}}), 2, launched)
	check("separate jobs", jobtest.Run(t, jobtest.Job{Program: "Run", Args: []string{"+p2"}, Env: []string{"CHARMGO_ALONE=1"}}), 4, "")
	check("a child", jobtest.Run(t, jobtest.Job{Program: "Run in a child", Args: []string{"+p2"}}), 4, "")
	if runtime.GOOS != "windows" {
		script := []string{"+p2", "-c", jobtest.Self(t) + "; true"}
		check("a script's command", jobtest.Run(t, jobtest.Job{Program: "Run", Binary: "/bin/sh", Args: script}), 4, launched)
	}
}
