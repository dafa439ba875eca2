package sim

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/job"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

var header = sched.Head(sched.FirstObjectKind, 0)

// run simulates schedulers with no layer above them, until they are quiescent.
func run(t *testing.T, cfg Config, setUp func(p *sched.PE)) error {
	t.Helper()
	opts, err := job.ParseArgs(nil)
	if err != nil {
		t.Fatal(err)
	}
	cfg.Options = opts
	cfg.MaxSteps = 1_000_000
	return Run(cfg, job.App{Start: func(j *job.Job) error {
		for _, p := range j.Node.PEs() {
			setUp(p)
		}
		if p := j.Node.PEs()[0]; p.ID() == 0 {
			p.Defer(sched.Func(func() { p.OnQuiescence(sched.Func(func() { p.Exit(0) })) }))
		}
		return nil
	}})
}

// traffic sends messages in every way that the scheduler has, and checks that each comes
// whole, and once to each PE that it is for.
type traffic struct {
	random  *rand.Rand
	missing []int    // receipts, by message
	log     []string // of deliveries
	damaged bool
}

func fill(b []byte, id, from int) {
	for i := range b {
		b[i] = byte(id + from + i)
	}
}

func (tr *traffic) send(p *sched.PE) {
	id, pes := len(tr.missing), p.Node().NumPEs()
	to, n := tr.random.IntN(pes), 8+tr.random.IntN(8<<tr.random.IntN(10))
	priority := int64(tr.random.IntN(7)-3) / 3
	write := func(b []byte) {
		fill(b, id, 0)
		sched.PutWord(b, 0, uint64(id))
	}
	tr.missing = append(tr.missing, 1)
	switch way := tr.random.IntN(16); {
	case way == 0:
		tr.missing[id] = pes
		write(p.ReserveAll(header, n, priority))
	case way == 1:
		write(p.ReserveAny(to/p.Node().Config().PPN, header, n, priority))
	case way == 2 && p.Plain() && p.Remote(to):
		tail := make([]byte, 100)
		fill(tail, id, n)
		write(p.ReserveHead(header, n, len(tail)))
		p.CommitWithTail(to, tail)
		return
	case way < 6:
		write(p.ReserveAt(to, header, n, priority))
	default:
		write(p.Reserve(to, header, n))
	}
	p.Commit()
}

func (tr *traffic) receive(p *sched.PE, b []byte) {
	id := int(sched.Word(b, 0))
	want := make([]byte, len(b))
	fill(want, id, 0)
	tr.damaged = tr.damaged || !slices.Equal(b[8:], want[8:])
	tr.missing[id]--
	tr.log = append(tr.log, fmt.Sprint(id, p.ID(), p.Now()))
	sends := 1 // mostly a chain, in which PEs go idle
	if tr.random.IntN(40) == 0 {
		sends = 12
	}
	for range min(sends, 300-len(tr.missing)) {
		tr.send(p)
	}
}

func runTraffic(t *testing.T, seed uint64) *traffic {
	t.Helper()
	tr := &traffic{random: rand.New(rand.NewPCG(seed, 0))}
	err := run(t, Config{Nodes: 1 + int(seed%3), PPN: 1 + int(seed/3%3), Seed: seed}, func(p *sched.PE) {
		p.Handle(sched.FirstObjectKind, func(_ uint16, b []byte) { tr.receive(p, b) })
		if p.ID() == 0 {
			p.Defer(sched.Func(func() { tr.send(p) }))
		}
	})
	if err != nil {
		t.Fatalf("seed %d: %v", seed, err)
	}
	return tr
}

func TestEachMessageArrivesWholeAndOnce(t *testing.T) {
	for seed := range uint64(300) {
		tr := runTraffic(t, seed)
		if tr.damaged || len(tr.missing) != 300 || slices.Min(tr.missing) != 0 || slices.Max(tr.missing) != 0 {
			t.Fatalf("seed %d: damaged: %v; missing receipts: %v", seed, tr.damaged, tr.missing)
		}
	}
}

func TestASeedReplays(t *testing.T) {
	for seed := range uint64(50) {
		if !slices.Equal(runTraffic(t, seed).log, runTraffic(t, seed).log) {
			t.Fatalf("seed %d ran in two ways", seed)
		}
	}
}

func TestBusyTimeLeavesOutVirtualIdling(t *testing.T) {
	const work = 50 * time.Microsecond
	for seed := range uint64(50) {
		var busy, passed time.Duration
		err := run(t, Config{Nodes: 1 + int(seed%2), PPN: 2, Seed: seed}, func(p *sched.PE) {
			if p.ID() != 1 {
				return
			}
			p.Hold()
			p.Defer(sched.Func(func() {
				p.TimeIdling(func(time.Duration) {})
				start, before := p.Now(), p.BusyTime()
				for p.Now() < start+work {
				}
				p.After(10*time.Millisecond, sched.Func(func() {
					busy = p.BusyTime() - before
					passed = p.Now() - start
					p.Release()
				}))
			}))
		})
		// The PE also answers the waves that look for quiescence.
		if err != nil || busy < work*9/10 || busy > passed/10 {
			t.Fatalf("seed %d: busy for %v of %v, with %v of work; error: %v", seed, busy, passed, work, err)
		}
	}
}

func TestTheLedgerFindsLostAndRepeatedMessages(t *testing.T) {
	var l stampLedger
	one, all := l.send(0, 1, 2, 9), l.send(0, -1, 2, 10)
	if l.receive(one, 1) != nil || l.receive(all, 0) != nil {
		t.Error("a first receipt was refused")
	}
	if l.receive(one, 1) == nil || l.receive(all, 0) == nil || l.receive(all+1, 0) == nil {
		t.Error("a second receipt, or one of an unknown stamp, was accepted")
	}
	if err := l.checkAllReceived(); err == nil || !strings.Contains(err.Error(), "kind 10") {
		t.Errorf("PE 1 lacks the multicast, and the check gave %v", err)
	}
	if l.receive(all, 1) != nil || l.checkAllReceived() != nil {
		t.Error("the last receipt did not settle the ledger")
	}
}
