//go:build unix

package launch_test

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
)

// startHeld starts a job of testdata/app that stays until finish is called.
func startHeld(t *testing.T, cmd *exec.Cmd) (job command, finish func() jobtest.Result) {
	t.Helper()
	var stdin io.Closer
	stdin, err := cmd.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	job = start(t, cmd)
	return job, func() jobtest.Result {
		_ = stdin.Close()
		return job.wait()
	}
}

func TestPanicIsReportedOnceAndNotRetried(t *testing.T) {
	for _, transport := range jobtest.Transports() {
		r := charmrun(t, "+p3", "+transport", transport, "++auto-restart", "2", bin(t, "app"), "panic").wait()
		r.Fails(t, "PE 2", "Panic", "app/main.go")
		if strings.Count(r.Stderr, "on purpose") != 1 || strings.Contains(r.Stderr, "restart") {
			t.Error(r)
		}
	}
}

func TestKilledPEIsReportedOnce(t *testing.T) {
	for _, transport := range jobtest.Transports() {
		job, _ := startHeld(t, exec.Command(bin(t, "charmrun"), "++local", "+p3", "+transport", transport, bin(t, "app"), "talk"))
		job.Await(1, "^sum 3$")
		all := pids(job.Watch, 3, "")
		kill(t, pids(job.Watch, 1, " PE 1$")[0])
		if r := job.wait(); r.Code != 137 || r.Stderr != "charmgo: process 1 (PE 1) on localhost was killed by SIGKILL\n" {
			t.Error(r)
		}
		wantNoSurvivor(t, all)
	}
}

// BenchmarkTimeToEnd times a job of four connected processes from a fault in the
// last until charmrun has exited.
func BenchmarkTimeToEnd(b *testing.B) {
	for _, transport := range jobtest.Transports() {
		for _, cause := range []string{"panic", "abort", "kill"} {
			b.Run(transport+"/"+cause, func(b *testing.B) {
				var total, worst time.Duration
				for b.Loop() {
					took := timeToEnd(b, transport, cause)
					total, worst = total+took, max(worst, took)
				}
				b.ReportMetric(0, "ns/op") // it would include the start
				b.ReportMetric(total.Seconds()*1000/float64(b.N), "ms")
				b.ReportMetric(worst.Seconds()*1000, "worst-ms")
			})
		}
	}
}

func timeToEnd(b *testing.B, transport, cause string) time.Duration {
	cmd := exec.Command(bin(b, "charmrun"), "++local", "+p4", "+transport", transport, bin(b, "app"), "talk", "again")
	stdin, err := cmd.StdinPipe()
	if err != nil {
		b.Fatal(err)
	}
	job := start(b, cmd)
	job.Await(1, "^sum 6$")
	pid, want := pids(job.Watch, 1, " PE 3$")[0], "on purpose"
	began := time.Now()
	if cause == "kill" {
		want = "killed by SIGKILL"
		kill(b, pid)
	} else if _, err := fmt.Fprintln(stdin, cause); err != nil {
		b.Fatal(err)
	}
	r := job.wait()
	took := time.Since(began)
	r.Fails(b, want)
	return took
}

func TestSIGQUITShowsEveryPE(t *testing.T) {
	job, finish := startHeld(t, exec.Command(bin(t, "charmrun"), "++local", "+p4", "++ppn", "2", bin(t, "app"), "sum"))
	job.Await(1, "^sum 6$")
	job.signal(syscall.SIGQUIT)
	for _, pe := range []string{"0", "1", "2", "3"} {
		job.Await(1, `^\s*PE `+pe+`\b`)
	}
	finish().OK(t)
}

// holdAt makes a job of "app steps" stay at a step until release is called.
func holdAt(t *testing.T, dir string, step int) (release func()) {
	t.Helper()
	file := write(t, filepath.Join(dir, fmt.Sprint("hold-", step)), "")
	return func() { _ = os.Remove(file) }
}

// wantResult compares a job of "app steps" with a sequential run.
func wantResult(t *testing.T, r jobtest.Result) {
	t.Helper()
	values, total := []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}, 0
	for range 10 {
		last := total
		total = 0
		for i, v := range values {
			values[i] = (v*31 + last + 1) % 1_000_003
			total += values[i]
		}
	}
	if out := r.OK(t); !strings.HasSuffix(out, fmt.Sprintln("result", total)) || strings.Count(out, "begins at step 0") > 1 {
		t.Errorf("want the result %d, with no step taken from scratch again: %v", total, r)
	}
}

func TestKilledResizedAndStoppedJobGetsTheSameResult(t *testing.T) {
	dir := t.TempDir()
	run := func(args ...string) command {
		cmd := exec.Command(bin(t, "charmrun"), append(args, "++local", bin(t, "app"), "steps")...)
		cmd.Dir = dir
		return start(t, cmd)
	}
	release := []func(){holdAt(t, dir, 2), holdAt(t, dir, 4), holdAt(t, dir, 6), holdAt(t, dir, 8)}
	job := run("+p4", "++auto-restart", "1")
	kill(t, pids(job.Watch, 1, " at step 2 on PE 0/4")[0])
	job.Await(1, "^begins at step 2$")
	for i, pes := range []string{"3", "7"} {
		release[i]()
		step := fmt.Sprint("at step ", 4+2*i)
		job.Await(1, step+" on PE")
		charmrun(t, "++resize", fmt.Sprint(job.Process.Pid), "+p"+pes).wait().OK(t)
		job.Await(1, step+" on PE 0/"+pes)
	}
	release[2]()
	job.Await(1, "at step 8 on PE")
	job.signal(syscall.SIGUSR1)
	if r := job.wait(); r.Code != 75 || strings.Count(r.Stdout, "begins at step 0") != 1 {
		t.Fatal(r)
	}
	release[3]()
	r := run("+p1", "+restart", job.Await(1, `go on with \+restart (.*)`)[0][1]).wait()
	if wantResult(t, r); !strings.HasPrefix(r.Stdout, "begins at step 8") {
		t.Error(r)
	}
}
