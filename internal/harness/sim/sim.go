// Package sim runs a job's real schedulers and protocols on virtual PEs, all on
// one goroutine. Every message, even from a PE to itself, gets a delay drawn
// from a seed, and time is virtual, so a seed replays a run exactly.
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

	// Steady gives every message and every step the same cost, for measuring.
	Steady bool
	// OnStart, if not nil, is given a clock whose reading takes no time.
	OnStart func(now func() time.Duration)
	// OnSend, if not nil, sees each message between two PEs.
	OnSend func(from, to int, message []byte)
}

type simulation struct {
	Config
	weather weather
	pes     []*virtualPE
	events  minheap.Heap[event] // by time
	now     time.Duration
	spent   time.Duration // by the running step
	result  *sched.Result
}

type virtualPE struct {
	*sched.PE
	sim     *simulation
	port    *port
	stepAt  time.Duration // of its next step, if planned
	planned bool
	freeAt  time.Duration
}

// Run runs app to its end.
func Run(cfg Config, app job.App) error {
	s := &simulation{Config: cfg, weather: newWeather(cfg)}
	pool := mempool.New(mempool.Config{Heap: true, Checked: !cfg.Steady})
	defer pool.Close()
	shared := sched.Config{
		Nodes: cfg.Nodes, PPN: cfg.PPN, Pool: pool, Unbatched: true, Clock: s.clock, Origin: s.weather.origin(),
		OnEnd: func(r sched.Result) { s.result = cmp.Or(s.result, &r) },
	}
	log := job.NewLogger(cfg.Options, os.Stderr)
	for shared.Rank = range cfg.Nodes {
		j, net := &job.Job{Options: cfg.Options, Log: log, Simulated: true}, &network{sim: s, first: len(s.pes)}
		if cfg.Migrate > 0 {
			j.Shuffle = s.shuffle
		}
		shared.Network = net
		defer j.Finish(true)
		if err := j.Assemble(shared, app); err != nil {
			return err
		}
		for lane, p := range j.Node.PEs() {
			s.pes = append(s.pes, &virtualPE{PE: p, sim: s, port: net.ports[lane]})
		}
	}
	if cfg.OnStart != nil {
		cfg.OnStart(func() time.Duration { return s.now + s.spent })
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

// clock advances a little with each reading, so that methods take time.
func (s *simulation) clock() time.Duration {
	s.spent += s.weather.tick()
	return s.now + s.spent
}

func (s *simulation) shuffle() (int, bool) {
	return s.weather.IntN(len(s.pes)), s.weather.Float64() < s.Migrate
}

func (s *simulation) loop() {
	for steps := 0; s.result == nil; {
		if s.events.Len() == 0 {
			s.pes[0].Node().Fail(fmt.Errorf("the job hangs at %v of virtual time: it is not quiescent, yet nothing will happen", s.now))
			return
		}
		at, e := s.events.Pop()
		s.now, s.spent = time.Duration(at), 0
		switch p := e.pe; {
		case e.message != nil:
			p.port.arrived = append(p.port.arrived, arrival{e.lane, e.message})
			p.plan(s.now)
		case p.planned && p.stepAt == s.now:
			p.Guard(p.step)
			if steps++; steps == s.MaxSteps {
				p.Node().Fail(fmt.Errorf("the job did not end within %d steps", steps))
			}
		}
	}
}

// plan has the PE step at the given time, unless it will do so earlier.
func (p *virtualPE) plan(at time.Duration) {
	if at = max(at, p.freeAt); !p.planned || at < p.stepAt {
		p.planned, p.stepAt = true, at
		p.sim.events.Push(int64(at), event{pe: p})
	}
}

func (p *virtualPE) step() {
	s := p.sim
	p.planned = false
	p.Attend()
	busy := p.Step() || p.Settle()
	p.freeAt = s.now + s.spent + s.weather.step(p.ID())
	if busy {
		p.plan(0)
	} else if at, ok := p.NextTimer(); ok {
		p.plan(at)
	}
}

// event is the arrival of a message, or a step if there is none.
type event struct {
	pe      *virtualPE
	lane    int
	message *mempool.Buffer
}
