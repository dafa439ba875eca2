package runtime

import (
	"errors"
	"fmt"

	"github.com/charmgo-hpc/charmgo/internal/base/options"
	"github.com/charmgo-hpc/charmgo/internal/data/registry"
	"github.com/charmgo-hpc/charmgo/internal/job"
	"github.com/charmgo-hpc/charmgo/internal/onesided"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// The label of the first two kinds is a handler.
const (
	kindActive = onesided.FirstFreeKind + iota
	kindLong
	kindCompletion
	kindGather
	kindGathered
	kindResume
	kindReturned
	endOfKinds
)

// This fails to compile if the kinds do not fit in a header.
const _ = uint(sched.NumKinds - endOfKinds)

// Config describes a job for [Run].
type Config struct {
	PEs  int      // 0 for one per usable CPU
	Args []string // runtime options, such as "+stats"
}

// Main runs body on every PE of the job, then exits the process.
//
// A PE whose body has returned still runs handlers and serves its regions. The
// job ends with code 0 when every body has returned nil and nothing is in
// transit. It ends at once, with the error on stderr and code 1, when one
// returns an error. Runtime options such as +p4 are gone from os.Args before
// main starts.
func Main(body func(pe *PE) error) { job.Main(app(body)) }

// Run is like [Main], inside this process, for tests and embedding. It never
// exits the process, and several may run at once. A panic, a Goexit, an abort,
// a deadlock or a non-zero [PE.Exit] becomes its error.
//
// Run ignores the options on the command line, and does not join a launcher's
// job. It refuses to be one of charmrun's several processes in a program that
// has no Main.
func Run(cfg Config, body func(pe *PE) error) error { return job.Run(cfg.PEs, cfg.Args, app(body)) }

func app(body func(*PE) error) job.App {
	return job.App{Fingerprint: registry.Hash("runtime"), Name: name, Start: func(j *job.Job) error {
		cfg := j.Node.Config()
		cfg.LongWork = !options.WarnAfter.Given(j.Options) // a body may well compute for long
		cfg.Words = sched.Words{Handle: "a runtime.PE", Standstill: "the end of the job"}
		for _, s := range j.Node.PEs() {
			start(j, s, body)
		}
		return nil
	}}
}

func name(k sched.Kind, label uint16) string {
	switch k {
	case kindActive, kindLong:
		return fmt.Sprint("handler ", label)
	case kindCompletion:
		return "the completion callback"
	case kindResume:
		return "the body"
	}
	return "the runtime"
}

// PE is one scheduler. It runs its body, and runs handlers one at a time while
// that waits, so they share variables without locks. A PE, and the handlers and
// operations that it made, are for its own body and handlers only.
type PE struct {
	s      *sched.PE
	memory *onesided.Engine
	probe  *job.Probe // nil unless the job is traced or monitored

	body     *sched.Thread // nil once it has returned
	waitsFor string        // what the body is suspended in
	until    func() bool   // ends that wait
	awake    bool          // the body is running, or queued to
	spans    []string      // that the body has open
	yield    yielding
	running  *handler

	handlers    []*handler
	early       []earlyMessage // for handlers that are not made yet
	earlyBytes  int64
	gather      gathering
	completions completions
	unseen      map[*opState]struct{} // failed, and the program has not been told
	failures    uint64
	scratch     []byte
	returned    int // on PE 0: bodies
}

func start(j *job.Job, s *sched.PE, body func(*PE) error) {
	pe := &PE{s: s, memory: onesided.New(s, j.Layer), probe: j.Probe(s), awake: true}
	pe.memory.Progress = pe.progress
	pe.memory.KeepViews()
	pe.gather.init(s)
	s.Handle(kindActive, pe.onActive)
	s.Handle(kindLong, pe.onLong)
	s.Handle(kindCompletion, pe.onCompletion)
	s.Handle(kindGather, pe.onGather)
	s.Handle(kindGathered, pe.onGathered)
	s.Handle(kindResume, pe.onResume)
	s.Handle(kindReturned, pe.onReturned)
	s.Hooks = sched.Hooks{Running: pe.activity, Waiting: pe.waiting, Fault: pe.fault}
	// A thread must be made on the goroutine that resumes it.
	s.Defer(sched.Func(func() {
		pe.body = s.NewThread(sched.Func(func() {
			if pe.probe != nil {
				pe.probe.Labels().Apply()
			}
			if err := body(pe); err != nil {
				s.Abort(err)
			}
			pe.body = nil
			s.Send(0, sched.Head(kindReturned, 0), nil)
		}))
		(*bodyTask)(pe).Run()
	}))
}

// bodyTask is a PE as the task that runs its body until that waits.
type bodyTask PE

func (t *bodyTask) Run() {
	pe := (*PE)(t)
	pe.s.Label(sched.Head(kindResume, 0))
	pe.enter(kindResume, 0)
	for _, name := range pe.spans {
		pe.probe.BeginSpan(name)
	}
	pe.body.Resume()
	for range pe.spans {
		pe.probe.EndSpan()
	}
	pe.leave()
}

// Span calls work. Under +trace, that shows as a span of the given name inside
// the body or the running handler. Spans may nest, and in the body work may wait.
func (pe *PE) Span(name string, work func()) {
	if pe.probe == nil || !pe.probe.Tracing() {
		work()
		return
	}
	outer := pe.spans
	if pe.s.Thread() != nil {
		pe.spans = append(outer, name)
	}
	pe.probe.BeginSpan(name)
	work()
	pe.probe.EndSpan()
	pe.spans = outer
}

// enter and leave go around the program's own code.
func (pe *PE) enter(k sched.Kind, label uint16) {
	if pe.probe != nil {
		pe.probe.Enter(k, label, nil)
	}
}

func (pe *PE) leave() {
	if pe.probe != nil {
		pe.probe.Leave()
	}
}

func (pe *PE) onReturned(uint16, []byte) {
	pe.returned++
	if pe.returned == pe.NumPEs() {
		pe.s.OnStandstill(sched.Func(func() { pe.s.Node().End(sched.Result{}) }))
	}
}

// ID returns the PE's number, from 0.
func (pe *PE) ID() int { return pe.s.ID() }

// NumPEs returns the number of PEs in the job.
func (pe *PE) NumPEs() int { return pe.s.Node().NumPEs() }

// Node returns the number of the PE's process. Processes have equally many PEs,
// numbered in order.
func (pe *PE) Node() int { return pe.s.Node().Config().Rank }

// NumNodes returns the number of processes in the job.
func (pe *PE) NumNodes() int { return pe.s.Node().Config().Nodes }

// Exit ends the whole job with an exit code. It does not return.
func (pe *PE) Exit(code int) { pe.s.Exit(code) }

// Abort ends the whole job with err and a non-zero code. It does not return.
func (pe *PE) Abort(err error) {
	if err == nil {
		err = errors.New("aborted with a nil error")
	}
	pe.s.Abort(err)
}

func (pe *PE) activity() string {
	if pe.running != nil {
		return pe.running.name
	}
	return ""
}

func (pe *PE) waiting() []string {
	lines := []string{"the body has returned"}
	if pe.body != nil {
		lines[0] = "the body waits in " + pe.waitsFor
	}
	if len(pe.early) > 0 {
		lines = append(lines, pe.describeEarly())
	}
	if n := pe.completions.queue.Len(); n > 0 {
		lines = append(lines, fmt.Sprintf("%d completions have not been probed", n))
	}
	if err := pe.oldestUnseen(); err != nil {
		lines = append(lines, err.Error())
	}
	return lines
}

// fault names what would be lost if the job ended now.
func (pe *PE) fault() string {
	if pe.body != nil {
		return ""
	} else if err := pe.oldestUnseen(); err != nil {
		return err.Error()
	} else if len(pe.early) > 0 {
		return pe.describeEarly()
	}
	return ""
}
