package trace_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
	"github.com/charmgo-hpc/charmgo/internal/observe/trace"
	"github.com/charmgo-hpc/charmgo/runtime"
)

func TestMain(m *testing.M) {
	jobtest.Dispatch(map[string]func(){
		"ring":    func() { chare.Main(ring) },
		"fail":    func() { chare.Main(failing(os.Args[1])) },
		"runtime": func() { runtime.Main(pingNext) },
	})
	goleak.VerifyTestMain(m, goleak.IgnoreCurrent())
}

const cells, hops = 8, 200

type Cell struct{ done chare.Callback[chare.None] }

func init() {
	chare.Entry((*Cell).Init)
	chare.Entry((*Cell).Hop)
	chare.Entry((*Cell).Sync)
	chare.Entry((*Cell).Resume)
	chare.Entry((*Cell).Fail)
	chare.Entry((*Cell).Hang)
}

func (e *Cell) Init(_ *chare.Ctx, done chare.Callback[chare.None]) { e.done = done }

func (e *Cell) Hop(c *chare.Ctx, left int) {
	c.Span("hopping", func() {
		if all := chare.ArrayOf[Cell](c); left > 1 {
			chare.Send(c, all.At((c.Index()[0]+1)%cells), (*Cell).Hop, left-1)
		} else {
			chare.Broadcast(c, all, (*Cell).Sync, chare.None{})
		}
	})
}

// Sync makes the two cells of PE 0 the heavy ones.
func (e *Cell) Sync(c *chare.Ctx, _ chare.None) {
	if c.SetLoad(1); c.PE() == 0 {
		c.SetLoad(10)
	}
	chare.AtSync(c, (*Cell).Resume)
}

func (e *Cell) Resume(c *chare.Ctx, _ chare.None) { chare.Arrive(c, e.done) }

func ring(c *chare.Ctx) error {
	done := chare.NewFuture[chare.None](c)
	all := chare.NewArray(c, chare.Shape{cells}, (*Cell).Init, done.Callback(), chare.Balanced())
	c.Span("outer", func() {
		chare.Send(c, all.At(0), (*Cell).Hop, hops)
		c.Span("waiting", func() { done.Get(c) })
	})
	return nil
}

// A recording is a trace that has been checked for what must hold of any.
type recording struct {
	paths  map[string]int // slices and moments, each named with the slices around it
	chares map[string]int
	steps  []trace.Step
	causes string
	stops  int
	arrows int
}

func load(t *testing.T, path string) (r recording) {
	t.Helper()
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	r.paths, r.chares = map[string]int{}, map[string]int{}
	open, last := map[int][]string{}, map[int]time.Duration{}
	sent, arrived := map[uint64]time.Duration{}, map[uint64]time.Duration{}
	for events := trace.NewReader(file); ; {
		e, err := events.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			t.Fatal(err)
		}
		if e.JobWide {
			if e.Phase == trace.Begin {
				r.steps = append(r.steps, e.Step)
			}
			continue
		}
		if e.Time <= last[e.PE] || e.Phase == trace.End && len(open[e.PE]) == 0 || e.Category == trace.Stop && len(open[e.PE]) > 0 {
			t.Fatalf("%+v follows time %v, inside %q", e, last[e.PE], open[e.PE])
		}
		if last[e.PE] = e.Time; e.Phase == trace.End {
			open[e.PE] = open[e.PE][:len(open[e.PE])-1]
			continue
		}
		path := append(open[e.PE], e.Name)
		if r.paths[strings.Join(path, "/")]++; e.Phase == trace.Begin {
			open[e.PE] = path
		}
		r.chares[e.Name+" "+string(e.Chare)]++
		for _, flow := range e.Flows {
			sent[flow] = e.Time
		}
		if e.FlowEnd != 0 {
			arrived[e.FlowEnd] = e.Time
		}
		if r.causes += e.Cause; e.Category == trace.Stop {
			r.stops++
		}
	}
	for flow, at := range arrived {
		if from, ok := sent[flow]; ok && from >= at {
			t.Errorf("a message was sent at %v and arrived at %v", from, at)
		} else if ok {
			r.arrows++
		}
	}
	return r
}

func (r recording) want(t *testing.T, paths map[string]int) {
	t.Helper()
	for path, n := range paths {
		if got := r.paths[path]; n < 0 && got < -n || n >= 0 && got != n {
			t.Errorf("%d of %q, want %d (at least, if negative); the trace has %v", got, path, n, r.paths)
		}
	}
}

func checkRing(t *testing.T, path string) {
	t.Helper()
	r := load(t, path)
	r.want(t, map[string]int{
		"Cell.Init": cells, "Cell.Hop": hops, "Cell.Hop/hopping": hops, "Cell.Sync": cells, "Cell.Resume": cells,
		"the body/outer/waiting": 2, "idle": -4, "migrate": -1,
	})
	if n := r.paths["Cell.Hop/hopping/send Cell.Hop"]; n != hops-1 || r.arrows < hops || r.chares["Cell.Hop Cell[7]"] != hops/cells {
		t.Errorf("%d sends and %d arrows for %d hops; chares: %v", n, r.arrows, hops, r.chares)
	}
	if len(r.steps) != 1 || r.steps[0].Moved != r.paths["migrate"] || r.steps[0].Before <= r.steps[0].After {
		t.Errorf("steps %+v, with %d migrations", r.steps, r.paths["migrate"])
	}
	if r.stops != 4 || r.causes != "" {
		t.Errorf("%d PEs stopped, for %q", r.stops, r.causes)
	}
}

func tempTrace(t testing.TB) string { return filepath.Join(t.TempDir(), "run.trace") }

func TestOneProcess(t *testing.T) {
	path := tempTrace(t)
	if err := chare.Run(chare.Config{PEs: 4, Args: []string{"+trace", path, "+balancer", "greedy"}}, ring); err != nil {
		t.Fatal(err)
	}
	checkRing(t, path)
}

func TestProcessesShareOneFile(t *testing.T) {
	for _, transport := range jobtest.Transports() {
		path := tempTrace(t)
		args := []string{"+p4", "++ppn", "2", "+transport", transport, "+trace", path, "+balancer", "greedy"}
		jobtest.Run(t, jobtest.Job{Program: "ring", Args: args}).OK(t)
		checkRing(t, path)
	}
}

func TestSpansNeedNoTrace(t *testing.T) {
	if err := chare.Run(chare.Config{PEs: 2}, ring); err != nil {
		t.Fatal(err)
	}
}

// Hang keeps its PE to the end, and has another cell end the job.
func (e *Cell) Hang(c *chare.Ctx, how string) {
	chare.Send(c, chare.ArrayOf[Cell](c).At(2), (*Cell).Fail, how)
	time.Sleep(time.Hour)
}

func (e *Cell) Fail(c *chare.Ctx, how string) {
	c.Span("doomed", func() {
		switch how {
		case "abort":
			c.Abort(errors.New("on purpose"))
		case "panic":
			panic("on purpose")
		}
		fmt.Println("pid", os.Getpid())
		time.Sleep(time.Hour)
	})
}

func failing(how string) func(*chare.Ctx) error {
	return func(c *chare.Ctx) error {
		never := chare.NewFuture[chare.None](c)
		all := chare.NewArray(c, chare.Shape{3}, (*Cell).Init, never.Callback())
		chare.Send(c, all.At(1), (*Cell).Hang, how)
		c.Span("waiting", func() { never.Get(c) })
		return nil
	}
}

func TestAFailedJobLeavesItsTrace(t *testing.T) {
	for how, ppn := range map[string]string{"abort": "1", "panic": "3"} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			path := tempTrace(t)
			jobtest.Run(t, jobtest.Job{Program: "fail", Args: []string{"+p3", "++ppn", ppn, "+trace", path, how}}).Fails(t, "on purpose")
			r := load(t, path)
			r.want(t, map[string]int{"Cell.Hang": 1, "Cell.Fail/doomed": 1, "the body/waiting": 1})
			if !strings.Contains(r.causes, "on purpose") {
				t.Errorf("the trace gives the cause as %q", r.causes)
			}
		})
	}
}

func TestAKilledProcessAndItsRestartLeaveTraces(t *testing.T) {
	t.Parallel()
	path := tempTrace(t)
	job := jobtest.Start(t, jobtest.Job{Program: "fail", Args: []string{"+p3", "+trace", path, "++auto-restart", "1", "wait"}})
	pid, err := strconv.Atoi(job.Await(1, `^pid (\d+)$`)[0][1])
	if err != nil {
		t.Fatal(err)
	}
	// A PE that is in a method does not write, so its process does.
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		if data, _ := os.ReadFile(path); strings.Contains(string(data), "doomed") {
			break
		} else if time.Now().After(deadline) {
			t.Fatal("the trace of a running job never showed its last span")
		}
	}
	if process, err := os.FindProcess(pid); err != nil || process.Kill() != nil {
		t.Fatal("cannot kill process", pid, err)
	}
	job.Await(2, `^pid \d+$`)
	job.Interrupt(1, "enough")
	job.Wait().Fails(t, "process 2", "enough")
	for _, path := range []string{path, filepath.Join(filepath.Dir(path), "run.2.trace")} {
		load(t, path).want(t, map[string]int{"Cell.Hang": 1, "Cell.Fail/doomed": 1})
	}
}

func TestAFileThatCannotBeWritten(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "missing", "run.trace")
	ran := false
	err := chare.Run(chare.Config{PEs: 1, Args: []string{"+trace", missing}}, func(*chare.Ctx) error { ran = true; return nil })
	if !errors.Is(err, os.ErrNotExist) || !strings.Contains(err.Error(), "+trace") || ran {
		t.Errorf("got %v, and the body ran: %v", err, ran)
	}
	jobtest.Run(t, jobtest.Job{Program: "ring", Args: []string{"+p2", "+trace", missing}}).Fails(t, "+trace", missing)

	if _, err := os.Stat("/dev/full"); err != nil {
		return
	}
	const text = "+trace: the trace is incomplete"
	if err := chare.Run(chare.Config{PEs: 2, Args: []string{"+trace", "/dev/full"}}, ring); err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("a full disk gave %v", err)
	}
	jobtest.Run(t, jobtest.Job{Program: "ring", Args: []string{"+p2", "+trace", "/dev/full"}}).Fails(t, text)
}

func pingNext(pe *runtime.PE) error {
	pinged := false
	ping := runtime.NewHandler(pe, func(runtime.Message[int]) { pinged = true })
	ping.Send(runtime.ToPE((pe.ID()+1)%pe.NumPEs()), 0, nil)
	pe.Span("waiting", func() { pe.Until(func() bool { return pinged }) })
	return nil
}

func TestRuntimeProgram(t *testing.T) {
	path := tempTrace(t)
	jobtest.Run(t, jobtest.Job{Program: "runtime", Args: []string{"+p3", "+trace", path}}).OK(t)
	r := load(t, path)
	if r.want(t, map[string]int{"the body/waiting": 6, "the body/send handler 0": 3, "handler 0": 3}); r.arrows < 3 {
		t.Errorf("%d arrows", r.arrows)
	}
}
