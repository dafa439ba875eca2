package object_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/internal/assembly"
	"github.com/charmgo-hpc/charmgo/internal/harness/sim"
	"github.com/charmgo-hpc/charmgo/internal/job"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/saved"
	"github.com/charmgo-hpc/charmgo/internal/sched"
	"github.com/charmgo-hpc/charmgo/internal/service/client"
	"github.com/charmgo-hpc/charmgo/internal/service/iterate"
	"github.com/charmgo-hpc/charmgo/internal/service/offload"
	"github.com/charmgo-hpc/charmgo/internal/service/readonly"
	"github.com/charmgo-hpc/charmgo/internal/service/section"
	"github.com/charmgo-hpc/charmgo/internal/service/snapshot"
	"github.com/charmgo-hpc/charmgo/internal/service/stopping"
)

// These tests are of what the core promises to any service, so their PEs have only a probe.

// cell does as it is told. The simulator's PEs share one memory.
type cell struct{}

var deeds []func(*chare.Ctx)

func do(f func(*chare.Ctx)) int {
	deeds = append(deeds, f)
	return len(deeds) - 1
}

var nothing = do(func(*chare.Ctx) {})

func init() {
	chare.Entry((*cell).Do)
	chare.Entry((*cell).Wait).Threaded()
}

func (*cell) Do(c *chare.Ctx, deed int) { deeds[deed](c) }

func (*cell) Wait(c *chare.Ctx, _ chare.None) { chare.WaitQuiescence(c) }

// cells returns an array with an element on each PE, once they are there.
func cells(c *chare.Ctx) chare.Array[cell] {
	a := chare.NewArray(c, chare.Shape{pes}, (*cell).Do, nothing)
	chare.WaitQuiescence(c)
	return a
}

// tell has a cell do something, and waits for what follows from it.
func tell(c *chare.Ctx, to chare.Proxy[cell], f func(*chare.Ctx)) {
	chare.Send(c, to, (*cell).Do, do(f))
	chare.WaitQuiescence(c)
}

func moveTo(pe int) func(*chare.Ctx) { return func(c *chare.Ctx) { c.MigrateTo(pe) } }

func running(c *chare.Ctx) *object.Chare { return (*object.Context)(c).Chare() }

const pes = 3

// probe is a service for a whole job, which logs what it is told.
type probe struct {
	t    *testing.T
	add  func(*object.PE)
	log  []string
	seed uint64
}

func (p *probe) note(format string, args ...any) { p.log = append(p.log, fmt.Sprintf(format, args...)) }

// want checks the log since the last call.
func (p *probe) want(lines ...string) {
	p.t.Helper()
	if !slices.Equal(p.log, lines) {
		p.t.Errorf("seed %d: got %q, want %q", p.seed, p.log, lines)
	}
	p.log = nil
}

// run builds the PEs as package assembly does, with the probe as their service.
func (p *probe) run(body func(*chare.Ctx), args ...string) error {
	opts, err := job.ParseArgs(args)
	if err != nil {
		return err
	}
	program := object.NewProgram()
	start := func(j *job.Job) error {
		process := object.NewProcess(j, program)
		for _, scheduler := range j.Node.PEs() {
			pe, services := process.NewPE(scheduler), new(assembly.Services)
			pe.Services = services
			p.add(pe)
			first := func(c *object.Context) error {
				body((*chare.Ctx)(c))
				return nil
			}
			if services.Snapshots != nil {
				first = services.Snapshots.Restarting(first)
			}
			if pe.ID() == 0 {
				scheduler.Defer(sched.Func(func() { pe.StartBody(first) }))
			}
		}
		return nil
	}
	return sim.Run(sim.Config{Nodes: pes, PPN: 1, Options: opts, Seed: p.seed}, job.App{Name: program.HandlerName, Start: start})
}

func (p *probe) mustRun(body func(*chare.Ctx), args ...string) {
	p.t.Helper()
	if err := p.run(body, args...); err != nil {
		p.t.Fatalf("seed %d: %v", p.seed, err)
	}
}

func (p *probe) eachSeed(body func(*chare.Ctx)) {
	p.t.Helper()
	for p.seed = range uint64(10) {
		p.log = nil
		p.mustRun(body)
	}
}

// addSnapshots adds the least that takes a checkpoint, since the core does not decide when to.
func addSnapshots(pe *object.PE) {
	const kind = object.FirstServiceControlKind
	pe.Services.(*assembly.Services).Snapshots = snapshot.New(pe, kind, snapshot.Needs{
		Offload: offload.New(pe, nil), Readonlies: readonly.Declared{}.NewStore(),
		Sections:   section.New(pe, object.FirstServiceEntryKind, kind+1),
		Loops:      iterate.New(pe, object.FirstServiceEntryKind+1, kind+2, nil),
		Clients:    client.New(pe, kind+3, new(client.Hub)),
		Stopping:   stopping.New(pe),
		PauseMoves: func() func() { return func() {} }, PauseTimedMoves: func() func() { return func() {} },
	})
}

// labels is a Part that keeps a text on a chare. One that starts with "heirloom" is inherited.
type labels struct {
	*probe
	texts object.Attachment[string] // the same on every PE
}

func (l *labels) Pack(ch *object.Chare, wire []byte) []byte {
	text := l.texts.Take(ch)
	if text == nil {
		return wire
	}
	l.note("Pack %v %s", ch, *text)
	return append(wire, *text...)
}

func (l *labels) Unpack(ch *object.Chare, wire []byte) {
	l.note("Unpack %v %s", ch, wire)
	*l.texts.Make(ch) = string(wire)
}

// Save borrows the field of balancing, which these PEs lack.
func (l *labels) Save(ch *object.Chare, record *saved.Chare, _ *saved.Writer) {
	if text := l.texts.Of(ch); text != nil {
		l.note("Save %v %s", ch, *text)
		record.Type = *text
	}
}

func (l *labels) Load(ch *object.Chare, record *saved.Chare, _ *saved.Reader) {
	if record.Type != "" {
		l.note("Load %v %s", ch, record.Type)
		*l.texts.Make(ch) = record.Type
	}
}

func (l *labels) End(ch *object.Chare, inheritance []byte) []byte {
	text := l.texts.Take(ch)
	if text == nil {
		return inheritance
	}
	l.note("End %v %s", ch, *text)
	if strings.HasPrefix(*text, "heirloom") {
		return append(inheritance, *text...)
	}
	return inheritance
}

func (l *labels) addTo(pe *object.PE) { l.texts = object.AddPart[string](pe, l) }

func (l *labels) write(text string) func(*chare.Ctx) {
	return func(c *chare.Ctx) { *l.texts.Make(running(c)) = text }
}

func (l *labels) read(c *chare.Ctx) {
	text := l.texts.Of(running(c))
	if text == nil {
		text = new("nothing")
	}
	l.note("PE %d has %s", c.PE(), *text)
}

func TestAPartMovesWithItsChare(t *testing.T) {
	l := &labels{probe: &probe{t: t}}
	l.add = l.addTo
	l.eachSeed(func(c *chare.Ctx) {
		a := cells(c)
		tell(c, a.At(1), l.write("odd")) // not whole words
		tell(c, a.At(1), moveTo(2))
		tell(c, a.At(1), l.read)
		l.want("Pack cell[1] odd", "Unpack cell[1] odd", "PE 2 has odd")
		tell(c, a.At(0), moveTo(2))
		tell(c, a.At(0), l.read)
		l.want("PE 2 has nothing")
	})
}

func TestTheNextElementInheritsWhatEndGave(t *testing.T) {
	l := &labels{probe: &probe{t: t}}
	l.add = l.addTo
	l.eachSeed(func(c *chare.Ctx) {
		at := cells(c).At(1)
		rebirth := func(pe int) {
			tell(c, at, (*chare.Ctx).Destroy)
			chare.Insert(c, at, (*cell).Do, do(l.read), chare.OnPE(pe))
			chare.WaitQuiescence(c)
		}
		tell(c, at, l.write("heirloom 1"))
		for _, pe := range []int{1, 2, 0} { // it dies at home, and then away
			rebirth(pe)
			l.want("End cell[1] heirloom 1", "Unpack cell[1] heirloom 1", fmt.Sprintf("PE %d has heirloom 1", pe))
		}
		tell(c, at, l.write("trinket"))
		rebirth(1)
		l.want("End cell[1] trinket", "PE 1 has nothing")
	})
}

func TestAPartAndItsHooksInACheckpoint(t *testing.T) {
	l, dir := &labels{probe: &probe{t: t}}, t.TempDir()
	var unsaved []string
	l.add = func(pe *object.PE) {
		l.addTo(pe)
		if pe.ID() == 1 {
			pe.AddHooks(object.Hooks{
				Unsaved:   func() []string { return unsaved },
				Arrived:   func(ch *object.Chare) { l.note("Arrived %v", ch) },
				Restarted: func() { l.note("Restarted") },
			})
		}
		addSnapshots(pe)
	}
	l.mustRun(func(c *chare.Ctx) {
		a := cells(c)
		tell(c, a.At(1), l.write("kept"))
		unsaved = []string{"the probe is busy"}
		if err := chare.Checkpoint(c, dir, a); err == nil || !strings.Contains(err.Error(), unsaved[0]) {
			t.Errorf("got error %v, want one with %q", err, unsaved[0])
		}
		unsaved = nil
		if err := chare.Checkpoint(c, dir, a); err != nil {
			t.Error(err)
		}
		l.want("Save cell[1] kept")
	})
	l.mustRun(func(c *chare.Ctx) {
		var a chare.Array[cell]
		chare.Restored(c, &a)
		tell(c, a.At(1), l.read)
		l.want("Load cell[1] kept", "Arrived cell[1]", "Restarted", "PE 1 has kept")
	}, "+restart", dir)
}

func TestAnObserverHearsOnlyItsCollection(t *testing.T) {
	p := &probe{t: t, add: func(*object.PE) {}}
	observer := &object.Observer{
		Enter:  func(c *object.Context) { p.note("Enter %v", c) },
		Leave:  func(c *object.Context) { p.note("Leave %v", c) },
		Thread: func() { p.note("Thread") },
		Sent:   func(from *object.Chare, to ident.Ref, bytes int) { p.note("Sent %v %d %d", from, to.Key, bytes) },
		Moved:  func(ch *object.Chare, to int) { p.note("Moved %v %d", ch, to) },
	}
	p.eachSeed(func(c *chare.Ctx) {
		watched, other := cells(c), cells(c)
		for range 2 { // adding it again does nothing
			tell(c, watched.At(1), func(c *chare.Ctx) { running(c).Collection().Observe(observer) })
		}
		p.log = nil
		exercise := func(at chare.Proxy[cell]) {
			chare.Send(c, at, (*cell).Wait, chare.None{})
			chare.WaitQuiescence(c)
			chare.WaitQuiescence(c) // the first may be the one that it waits for
			tell(c, at, func(c *chare.Ctx) {
				chare.Send(c, other.At(2), (*cell).Do, nothing)
				c.MigrateTo(0)
			})
		}
		exercise(other.At(1))   // the same type, entries and PE
		exercise(watched.At(2)) // the same array, on another PE
		p.want()
		exercise(watched.At(1))
		p.want("Enter cell[1].Wait", "Thread", "Leave cell[1].Wait", "Enter cell[1].Wait", "Leave cell[1].Wait",
			"Enter cell[1].Do", "Sent cell[1] 2 8", "Leave cell[1].Do", "Moved cell[1] 0")
	})
}

func TestEveryPEHearsOfACollectionBeforeItsChares(t *testing.T) {
	p := &probe{t: t}
	p.add = func(pe *object.PE) {
		pe.AddHooks(object.Hooks{Collection: func(c *object.Collection) {
			if c.Type() != nil {
				p.note("PE %d has %d of %d", pe.ID(), len(c.Live()), c.Size())
			}
		}})
	}
	p.eachSeed(func(c *chare.Ctx) {
		p.log = nil // those that stand for single chares
		cells(c)
		slices.Sort(p.log)
		p.want("PE 0 has 0 of 3", "PE 1 has 0 of 3", "PE 2 has 0 of 3")
	})
}

func TestAChareThatIsNotReadyRunsNothingUntilItHasMoved(t *testing.T) {
	p := &probe{t: t}
	var kept *object.Chare
	var ready bool
	p.add = func(pe *object.PE) {
		pe.AddHooks(object.Hooks{
			Leaving: func(ch *object.Chare) bool {
				kept = ch
				return ready
			},
			Arrived: func(ch *object.Chare) { p.note("%v is on PE %d", ch, pe.ID()) },
		})
	}
	p.eachSeed(func(c *chare.Ctx) {
		a := cells(c)
		ready = false
		tell(c, a.At(1), moveTo(2))
		tell(c, a.At(1), func(c *chare.Ctx) { p.note("it runs on PE %d", c.PE()) })
		p.want()
		ready = true
		chare.Insert(c, chare.NewSparseArray[cell](c, chare.Shape{1}).At(0), (*cell).Do, do(func(c *chare.Ctx) {
			(*object.Context)(c).Check().Sched().Defer(sched.Func(kept.FollowUp))
		}), chare.OnPE(1))
		chare.WaitQuiescence(c)
		p.want("cell[1] is on PE 2", "it runs on PE 2")
	})
}

func TestIdleFollowsWork(t *testing.T) {
	p := &probe{t: t}
	var worked [pes]bool
	p.add = func(pe *object.PE) {
		pe.AddHooks(object.Hooks{Idle: func() { worked[pe.ID()] = false }})
	}
	p.eachSeed(func(c *chare.Ctx) {
		tell(c, cells(c).At(1), func(*chare.Ctx) { worked[1] = true })
		chare.NewFuture[int](c).GetWithin(c, time.Second) // virtual
		if worked[1] {
			t.Errorf("seed %d: Idle was not called after the method", p.seed)
		}
	})
}

func TestHooksExplainAJobThatStops(t *testing.T) {
	for want, hooks := range map[string]object.Hooks{
		"PE 2: the probe waits": {Report: func(r *object.Report) { r.Add("probes", func() string { return "the probe waits" }) }},
		"the probe is broken":   {Fault: func() string { return "the probe is broken" }},
	} {
		p := &probe{t: t, add: func(pe *object.PE) {
			if pe.ID() == 2 {
				pe.AddHooks(hooks)
			}
		}}
		err := p.run(func(c *chare.Ctx) { chare.NewFuture[int](c).Get(c) })
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want one with %q", err, want)
		}
	}
}
