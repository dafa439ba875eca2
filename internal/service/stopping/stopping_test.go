//go:build unix

package stopping_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
	"github.com/charmgo-hpc/charmgo/internal/object"
)

type (
	ctx  = chare.Ctx
	none = chare.None
)

func TestMain(m *testing.M) {
	jobtest.Dispatch(map[string]func(){
		"main": func() { chare.Main(serve) },
		"run":  func() { fmt.Println(chare.Run(chare.Config{PEs: 1, Args: []string{"+grace", "1h"}}, serve)) },
	})
	os.Exit(m.Run())
}

type watcher struct{}

func init() {
	chare.Entry((*watcher).Watch).Threaded()
	chare.Entry((*watcher).Init)
	chare.Entry((*watcher).Await).Threaded()
	chare.Entry((*watcher).SignalLate)
}

func (*watcher) Init(*ctx, none) {}

// Watch contributes once its PE has had the request, both as a callback and from the context.
func (*watcher) Watch(c *ctx, told chare.Callback[none]) {
	stop, done := chare.NewFuture[none](c), c.Context().Done()
	chare.OnStop(c, stop.Callback())
	fmt.Printf("PE %d of %d has pid %d\n", c.PE(), c.NumPEs(), os.Getpid())
	chare.Go(c, func() none { <-done; return none{} }).Get(c)
	stop.Get(c)
	chare.Arrive(c, told)
}

// serve waits for the request to stop, and then does what its first argument says.
func serve(c *ctx) error {
	then, dir := os.Args[1], os.Args[2]
	switch then {
	case "loop":
		return loop(c, dir)
	case "hasty":
		return saveAtOnce(c, dir)
	case "meanwhile":
		return stopWhileSaving(c, dir)
	}
	told, late := chare.NewFuture[none](c), chare.NewFuture[none](c)
	chare.NewArray(c, chare.Shape{c.NumPEs()}, (*watcher).Watch, told.Callback())
	told.Get(c)
	chare.OnStop(c, late.Callback())
	late.Get(c)
	fmt.Println("all were told")
	switch then {
	case "save":
		return fmt.Errorf("the checkpoint returned: %w", chare.Checkpoint(c, dir, 0))
	case "linger":
		chare.NewFuture[none](c).GetWithin(c, time.Hour)
	}
	return nil
}

// loop takes checkpoints until one ends the job.
func loop(c *ctx, dir string) error {
	chare.Restored(c, new(int))
	fmt.Printf("looping on %d PEs\n", c.NumPEs())
	for c.Context().Err() == nil {
		if err := chare.Checkpoint(c, dir, 0); err != nil {
			return err
		}
	}
	fmt.Println("told on", c.NumPEs())
	return chare.Checkpoint(c, dir, 0)
}

// A signaller asks its job to stop while it is first saved.
type signaller struct{ stop context.Context }

func (s *signaller) MarshalBinary() ([]byte, error) {
	err := syscall.Kill(os.Getpid(), syscall.SIGUSR1)
	<-s.stop.Done()
	return nil, err
}

func (*signaller) UnmarshalBinary([]byte) error { return nil }

func stopWhileSaving(c *ctx, dir string) error {
	stop := chare.NewFuture[none](c)
	chare.OnStop(c, stop.Callback())
	if err := chare.Checkpoint(c, dir, &signaller{c.Context()}); err != nil {
		return err
	}
	stop.Get(c)
	fmt.Println("all were told")
	return chare.Checkpoint(c, dir, 0)
}

// saveAtOnce takes a checkpoint when only its own process has heard, while methods wait for the news.
func saveAtOnce(c *ctx, dir string) error {
	all := chare.NewGroup(c, (*watcher).Init, none{})
	chare.Broadcast(c, all, (*watcher).Await, none{})
	chare.WaitQuiescence(c)
	(*object.Context)(c).Check().Job().AskToStop()
	chare.Send(c, all.At(1), (*watcher).SignalLate, none{})
	return chare.Checkpoint(c, dir, 0)
}

func (*watcher) Await(c *ctx, _ none) {
	stop := chare.NewFuture[none](c)
	chare.OnStop(c, stop.Callback())
	stop.Get(c)
}

func (*watcher) SignalLate(*ctx, none) {
	time.AfterFunc(50*time.Millisecond, func() { _ = syscall.Kill(os.Getpid(), syscall.SIGUSR1) })
}

// pids returns the process of each PE, in no order, once all of them watch.
func pids(w *jobtest.Watch, pes int) (all []int) {
	for _, match := range w.Await(pes, `has pid (\d+)$`) {
		pid, _ := strconv.Atoi(match[1])
		all = append(all, pid)
	}
	return all
}

func send(t *testing.T, pid int, sig syscall.Signal) {
	t.Helper()
	if err := syscall.Kill(pid, sig); err != nil {
		t.Fatal(err)
	}
}

// An ending is what a job does when it is asked to stop.
type ending struct {
	args   string
	signal syscall.Signal
	code   int // 128 + the signal, if that ends it
	told   bool
	says   string
}

var endings = map[string]ending{
	"SIGUSR1":           {"save", syscall.SIGUSR1, 75, true, "go on with +restart"},
	"SIGUSR1, no save":  {"return", syscall.SIGUSR1, 0, true, ""},
	"SIGTERM in grace":  {"save +grace 1h", syscall.SIGTERM, 75, true, "go on with +restart"},
	"SIGTERM, no save":  {"return +grace 1h", syscall.SIGTERM, 0, true, ""},
	"SIGTERM, too late": {"linger +grace 20ms", syscall.SIGTERM, 143, false, "had not stopped after its grace of 20ms"},
	"SIGTERM, no grace": {"save", syscall.SIGTERM, 143, false, ""},
}

// command returns the arguments of the job, whose checkpoint goes to dir.
func (e ending) command(dir, options string) []string {
	then, rest, _ := strings.Cut(e.args, " ")
	return append([]string{then, dir}, strings.Fields(rest+" "+options)...)
}

func (e ending) check(t *testing.T, r jobtest.Result, dir string) {
	t.Helper()
	files, _ := os.ReadDir(dir)
	if r.Code != e.code || e.told && !strings.Contains(r.Stdout, "all were told") || !strings.Contains(r.Stderr, e.says) || (len(files) > 0) != (e.code == 75) {
		t.Errorf("want code %d and %q, got %d files and %v", e.code, e.says, len(files), r)
	}
}

func alone(t *testing.T, program string, args []string) (*exec.Cmd, *jobtest.Watch) {
	cmd := exec.Command(jobtest.Self(t), args...)
	cmd.Env = append(os.Environ(), jobtest.Env(program)...)
	return cmd, jobtest.Command(t, cmd)
}

func diedOf(cmd *exec.Cmd, sig syscall.Signal) bool {
	status := cmd.ProcessState.Sys().(syscall.WaitStatus)
	return status.Signaled() && status.Signal() == sig
}

func TestAProcessAlone(t *testing.T) {
	for name, e := range endings {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			cmd, w := alone(t, "main", e.command(dir, "+p2"))
			send(t, pids(w, 2)[0], e.signal)
			r := w.Wait()
			if diedOf(cmd, e.signal) {
				r.Code = 128 + int(e.signal)
			} else if e.code > 128 {
				t.Errorf("it should have died of the signal: %v", r)
			}
			e.check(t, r, dir)
		})
	}
}

func TestALaunchedJob(t *testing.T) {
	for name, e := range endings {
		t.Run(name+" to charmrun", func(t *testing.T) {
			dir := t.TempDir()
			job := jobtest.Start(t, jobtest.Job{Program: "main", Args: e.command(dir, "+p4 ++ppn 2 ++auto-restart 1")})
			pids(job.Watch, 4)
			if e.signal == syscall.SIGTERM {
				job.Terminate()
			} else {
				job.Stop()
			}
			e.check(t, job.Wait(), dir)
		})
		if e.code == 143 && e.says == "" { // a process that is killed is lost like any other
			continue
		}
		t.Run(name+" to a process", func(t *testing.T) {
			dir := t.TempDir()
			job := jobtest.Start(t, jobtest.Job{Program: "main", Args: e.command(dir, "+p2 ++auto-restart 1")})
			send(t, pids(job.Watch, 2)[1], e.signal)
			e.check(t, job.Wait(), dir)
		})
	}
}

func TestAJobThatDiesInItsGraceIsNotRestarted(t *testing.T) {
	job := jobtest.Start(t, jobtest.Job{Program: "main", Args: []string{"linger", t.TempDir(), "+p2", "++grace", "1h", "++auto-restart", "1"}})
	pid := pids(job.Watch, 2)[0]
	send(t, pid, syscall.SIGTERM)
	job.Await(1, "all were told")
	if err := job.Resize(3, 0); err == nil {
		t.Error("a job that is stopping took a resize")
	}
	send(t, pid, syscall.SIGKILL)
	if r := job.Wait(); r.Code != 137 || strings.Contains(r.Stderr, "restart") {
		t.Error(r)
	}
}

func TestARequestDuringACheckpointIsHeard(t *testing.T) {
	e := ending{args: "meanwhile", code: 75, told: true}
	dir := t.TempDir()
	_, w := alone(t, "main", e.command(dir, "+p2"))
	e.check(t, w.Wait(), dir)
	dir = t.TempDir()
	e.check(t, jobtest.Run(t, jobtest.Job{Program: "main", Args: e.command(dir, "+p2")}), dir)
}

func TestACheckpointWaitsForEveryProcessToHear(t *testing.T) {
	e, dir := ending{args: "hasty", code: 75}, t.TempDir()
	e.check(t, jobtest.Run(t, jobtest.Job{Program: "main", Args: e.command(dir, "+p2")}), dir)
}

func TestAResizeIsNotAStop(t *testing.T) {
	job := jobtest.Start(t, jobtest.Job{Program: "main", Args: []string{"loop", t.TempDir(), "+p2"}})
	job.Await(1, "looping on 2")
	if err := job.Resize(3, 0); err != nil {
		t.Fatal(err)
	}
	job.Await(1, "looping on 3")
	job.Stop()
	if r := job.Wait(); r.Code != 75 || strings.Contains(r.Stdout, "told on 2") {
		t.Error(r)
	}
}

func TestRunTakesNoSignals(t *testing.T) {
	cmd, w := alone(t, "run", []string{"return", t.TempDir()})
	send(t, pids(w, 1)[0], syscall.SIGTERM)
	if r := w.Wait(); !diedOf(cmd, syscall.SIGTERM) {
		t.Error(r)
	}
}

func TestAPendingOnStopIsADeadlock(t *testing.T) {
	err := chare.Run(chare.Config{PEs: 2}, func(c *ctx) error {
		stop := chare.NewFuture[none](c)
		chare.OnStop(c, stop.Callback())
		stop.Get(c)
		return nil
	})
	if !errors.Is(err, chare.ErrDeadlock) || !strings.Contains(err.Error(), "the body has called OnStop") {
		t.Error(err)
	}
}

func TestTheContextEndsWithTheJob(t *testing.T) {
	for _, outcome := range []error{nil, os.ErrInvalid} {
		var kept context.Context
		err := chare.Run(chare.Config{PEs: 2}, func(c *ctx) error {
			kept = c.Context()
			if kept.Err() != nil {
				t.Error("the context of a running job has ended")
			}
			chare.Go(c, func() none { <-kept.Done(); return none{} })
			return outcome
		})
		if !errors.Is(err, outcome) || kept.Err() == nil {
			t.Errorf("the job gave %v, and its context %v", err, kept.Err())
		}
	}
}
