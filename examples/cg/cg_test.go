package main

import (
	"bufio"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
)

func TestMain(m *testing.M) {
	jobtest.Dispatch(map[string]func(){"cg": main})
	m.Run()
}

func command(t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.Command(jobtest.Self(t), args...)
	cmd.Env = append(os.Environ(), jobtest.Env("cg")...)
	return cmd
}

func alone(t *testing.T, args ...string) jobtest.Result {
	t.Helper()
	return jobtest.Command(t, command(t, args...)).Wait()
}

func launched(t *testing.T, args ...string) jobtest.Result {
	t.Helper()
	return jobtest.Run(t, jobtest.Job{Program: "cg", Args: args})
}

func file(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "a.mtx")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// chain returns the file of n springs in a line, which takes n iterations.
func chain(n int) string {
	var text strings.Builder
	fmt.Fprintln(&text, symmetric, n, n, 2*n-1)
	for i := 1; i < n; i++ {
		fmt.Fprintf(&text, "%d %[1]d 2\n%d %[1]d -1\n", i, i+1)
	}
	fmt.Fprintln(&text, n, n, 2)
	return text.String()
}

func lastLine(text string) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return lines[len(lines)-1]
}

func TestTheSolutionOfASmallSystem(t *testing.T) {
	path := filepath.Join(t.TempDir(), "x.mtx")
	alone(t, "+p2", "-out", path, file(t, chain(2))).OK(t)
	text, err := os.ReadFile(path)
	lines := strings.Split(string(text), "\n")
	if err != nil || len(lines) != 5 || lines[1] != "2 1" {
		t.Fatalf("got %q, %v", text, err)
	}
	b1, b2 := 1+math.Sin(1)/2, 1+math.Sin(2)/2
	for i, want := range []float64{(2*b1 + b2) / 3, (b1 + 2*b2) / 3} {
		if got, _ := strconv.ParseFloat(lines[2+i], 64); math.Abs(got-want) > 1e-12 {
			t.Errorf("x(%d) is %v, want %v", i+1, got, want)
		}
	}
}

func TestMovesChangeNoBit(t *testing.T) {
	want := alone(t, "+p1").OK(t)
	r := launched(t, "+p3", "+balancer", "rotate", "+LBPeriod", "1ms", "+LBDebug")
	if got := lastLine(r.OK(t)); got != lastLine(want) || !strings.Contains(r.Stdout+r.Stderr, "16 moves") {
		t.Errorf("got %v, want moves and %s", r, lastLine(want))
	}
}

func TestAKilledJobResumesOnOtherPEs(t *testing.T) {
	dir, matrix := t.TempDir(), file(t, chain(2500))
	flags := []string{"-blocks", "4", "-report", "1", matrix}
	want := alone(t, append([]string{"+p1"}, flags...)...).OK(t)

	// The job prints more than a pipe holds, so it cannot end while this does not read.
	cmd := command(t, append([]string{"+p2", "-checkpoint", dir, "-every", "1ms"}, flags...)...)
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	lines := bufio.NewScanner(stdout)
	for _, start := range []string{"iteration 10:", "saved", "saved"} {
		for lines.Scan() && !strings.HasPrefix(lines.Text(), start) {
		}
	}
	if err := cmd.Process.Kill(); err != nil || cmd.Wait() == nil {
		t.Fatalf("the job was not killed: %v", err)
	}

	got := launched(t, append([]string{"+p3", "+restart", dir}, flags...)...).OK(t)
	if lastLine(got) != lastLine(want) || strings.Contains(got, "iteration 10:") {
		t.Errorf("the job began with %.200q and ended with %q, want %q", got, lastLine(got), lastLine(want))
	}
	other := file(t, strings.Replace(chain(2500), "7 7 2\n", "7 7 3\n", 1))
	alone(t, "+p2", "+restart", dir, other).Fails(t, "the checkpoint is of another matrix")
}

func TestFailuresAreNamed(t *testing.T) {
	for want, args := range map[string][]string{
		"a.mtx: line 7: the file ends after": {file(t, strings.Replace(clean, "3 3 5", "3 3 6", 1))},
		"absent.mtx":                         {"absent.mtx"},
		"not positive definite: iteration 1": {file(t, symmetric+"2 2 3\n1 1 1\n2 1 2\n2 2 1\n")},
		"iteration 0 overflowed":             {file(t, symmetric+"1 1 1\n1 1 1e-320\n")},
		"no convergence in 5 iterations":     {"-limit", "5"},
		"no convergence: rounding holds":     {"-tolerance", "1e-30"},
		"want one file, after the flags":     {"a.mtx", "-limit", "5"},
		"want a -tolerance between 0 and 1":  {"-tolerance", "NaN"},
		"want -blocks, -limit and -every":    {"-blocks", "0"},
	} {
		alone(t, append([]string{"+p2"}, args...)...).Fails(t, want)
	}
}
