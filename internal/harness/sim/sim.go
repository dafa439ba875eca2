// Package sim runs a job's real schedulers and protocols on virtual PEs, all on
// one goroutine. Time is virtual and every choice is drawn from a seed, so a seed
// replays a run exactly.
//
// The seed picks the delay of each message, and also which of the scheduler's ways
// the run takes: see conditions.
package sim

import (
	"cmp"
	"fmt"
	"os"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/base/minheap"
	"github.com/charmgo-hpc/charmgo/internal/base/options"
	"github.com/charmgo-hpc/charmgo/internal/job"
	"github.com/charmgo-hpc/charmgo/internal/sched"
	"github.com/charmgo-hpc/charmgo/mempool"
)

// Config describes a run.
type Config struct {
	Nodes, PPN int
	Options    *options.Set
	Seed       uint64
	Migrate    float64 // the chance that an element moves after a method
	MaxSteps   int     // 0 for no limit

	// Steady sends every message by itself, and gives every message and every step the
	// same cost, for measuring.
	Steady bool
	// OnStart, if not nil, is given a clock whose reading takes no time.
	OnStart func(now func() time.Duration)
	// OnSend, if not nil, sees all that the network carries between two PEs. In a Steady
	// run that is each message.
	OnSend func(from, to int, message []byte)
	// Stalled, if not nil, says whether a PE takes no step for now, as if it were in a long method.
	Stalled func(pe int) bool
}

type simulation struct {
	Config
	chance *conditions
	pes    []*virtualPE
	stamps stampLedger
	result *sched.Result

	events    minheap.Heap[event] // by time
	now       time.Duration       // of the current event
	spent     time.Duration       // since then, by the running step
	running   *virtualPE          // nil between steps
	watching  bool                // the watcher is running
	asleep    int                 // PEs
	inTransit int                 // batches
}

// event is the arrival of a batch at a PE's port, or the PE's next step if there is none.
type event struct {
	pe *virtualPE
	arrival
}

// Run runs app to its end.
func Run(cfg Config, app job.App) error {
	s := &simulation{Config: cfg, chance: newConditions(cfg)}
	pool := mempool.New(mempool.Config{Heap: true, Checked: !cfg.Steady})
	defer pool.Close()
	log := job.NewLogger(cfg.Options, os.Stderr)
	for rank := range cfg.Nodes {
		j := &job.Job{Options: cfg.Options, Log: log, Simulated: true}
		defer j.Finish(true)
		if err := s.addProcess(j, rank, pool, app); err != nil {
			return err
		}
	}
	if cfg.OnStart != nil {
		cfg.OnStart(s.time)
	}
	// On a goroutine of its own, so that a Goexit in a method ends only that.
	done := make(chan struct{})
	go func() {
		defer close(done)
		for _, p := range s.pes {
			defer p.Close()
			defer p.Node().End(sched.Result{})
			p.plan(0)
		}
		s.loop()
	}()
	<-done
	return job.Err(*s.result)
}

func (s *simulation) addProcess(j *job.Job, rank int, pool *mempool.Pool, app job.App) error {
	cfg := sched.Config{
		Rank: rank, Nodes: s.Nodes, PPN: s.PPN, Pool: pool, Clock: s.clock, Wake: s.onInbox,
		Unbatched: !s.chance.batched, Sizes: s.chance.sizes, Origin: s.chance.origin,
		OnEnd: func(r sched.Result) { s.result = cmp.Or(s.result, &r) },
	}
	net := &network{sim: s, first: rank * s.PPN}
	if s.Nodes > 1 || cfg.Unbatched { // a real job of one process has no network either
		cfg.Network = net
	}
	if s.Migrate > 0 {
		j.Shuffle = s.shuffle
	}
	start := app.Start
	app.Start = func(j *job.Job) error {
		j.Node.Config().WarnAfter = 0 // the watcher is not called at set times
		for lane, p := range j.Node.PEs() {
			v := &virtualPE{PE: p, sim: s}
			if cfg.Network != nil {
				v.port = net.ports[lane]
			}
			if s.chance.traced {
				p.Trace(&tracer{pe: v})
			}
			s.pes = append(s.pes, v)
		}
		return start(j)
	}
	return j.Assemble(cfg, app)
}

func (s *simulation) time() time.Duration { return s.now + s.spent }

// clock advances a little with each reading by a busy PE, so that methods take time.
func (s *simulation) clock() time.Duration {
	s.maybeWatch()
	if s.running == nil || !s.running.idle {
		s.spent += s.chance.tick()
	}
	return s.time()
}

func (s *simulation) shuffle() (int, bool) {
	s.maybeWatch()
	return s.chance.IntN(len(s.pes)), s.chance.Float64() < s.Migrate
}

// maybeWatch may run the watcher of the running PE's process. A real one can run at any
// moment, so this is called wherever a step calls the simulator.
func (s *simulation) maybeWatch() {
	if s.running == nil || s.watching || !s.chance.happens(s.chance.watch) {
		return
	}
	s.watching = true
	for range 1 + s.chance.IntN(2) { // a second check finds the PEs stuck, and polls for them
		s.running.Node().Watch()
	}
	s.watching = false
}

// onInbox is told that something was put in a PE's inbox.
func (s *simulation) onInbox(pe int) {
	// A running PE polls before it sleeps, and before the first step all are planned.
	if s.running != nil && s.running.ID() != pe {
		s.pes[pe].wake()
	}
}

func (s *simulation) loop() {
	for steps := 0; s.result == nil; {
		if s.events.Len() == 0 {
			s.pes[0].Node().Fail(fmt.Errorf("the job hangs at %v of virtual time: it is not quiescent, yet nothing will happen", s.now))
			return
		}
		at, e := s.events.Pop()
		s.now = time.Duration(at)
		s.spent = 0
		switch p := e.pe; {
		case e.batch != nil:
			s.inTransit--
			p.port.arrive(e.arrival)
			p.wake()
		case !p.planned || p.stepAt != s.now:
		case s.Stalled != nil && s.Stalled(p.ID()):
			p.stepAt += time.Millisecond
			s.events.Push(int64(p.stepAt), e)
		default:
			s.running = p
			p.Guard(p.step)
			s.running = nil
			steps++
			if steps == s.MaxSteps {
				p.Node().Fail(fmt.Errorf("the job did not end within %d steps", steps))
			}
		}
	}
}
