package message_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/harness/sim"
	"github.com/charmgo-hpc/charmgo/internal/job"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

const (
	kindA = message.FirstControlKind + iota
	kindB
)

// simulate runs PEs that have a port and nothing else. setUp returns a PE's first task, and some
// handler must end the job.
func simulate(t *testing.T, cfg sim.Config, setUp func(*message.Port) (start func())) {
	t.Helper()
	var err error
	if cfg.Options, err = job.ParseArgs(nil); err != nil {
		t.Fatal(err)
	}
	err = sim.Run(cfg, job.App{
		Name: func(sched.Kind, uint16) string { return "a test's message" },
		Start: func(j *job.Job) error {
			for _, s := range j.Node.PEs() {
				port := new(message.Port)
				port.Open(s, nil)
				s.Defer(sched.Func(setUp(port)))
			}
			return nil
		},
	})
	if err != nil {
		t.Fatalf("seed %d: %v", cfg.Seed, err)
	}
}

// Each PE is the root of two roll calls at once, and uses each name again when it is free.
func TestRollCallsOverlapAndEachEndsOnceAtItsRoot(t *testing.T) {
	const pes, calls, uses = 12, 2, 2
	for seed := range uint64(10) {
		ended, left := map[message.RollCall]int{}, pes*calls*uses
		simulate(t, sim.Config{Nodes: pes / 2, PPN: 2, Seed: seed}, func(port *message.Port) func() {
			pe := port.Sched().ID()
			ask := func(call message.RollCall) {
				message.Send(port, message.Envelope{To: message.EveryPE, Kind: kindA}, call)
			}
			rolls := &message.RollCalls{Port: port, Kind: kindB, Done: func(call message.RollCall, sum uint64) {
				ended[call]++
				left--
				if want := call.N * pes * (pes + 1) / 2; sum != want || call.Root != int64(pe) || ended[call] > uses {
					t.Errorf("seed %d: use %d of %+v ended on PE %d with %d, want %d", seed, ended[call], call, pe, sum, want)
				}
				if ended[call] < uses {
					ask(call)
				} else if left == 0 {
					port.Sched().Exit(0)
				}
			}}
			port.Handle(kindB, rolls.Receive)
			port.Handle(kindA, func(m message.Message) {
				call := raw.Load[message.RollCall](m.Body)
				rolls.Answer(call, call.N*uint64(pe+1))
			})
			return func() {
				for n := range uint64(calls) {
					ask(message.RollCall{N: n + 1, Root: int64(pe)})
				}
			}
		})
	}
}

// A steady run keeps the order of messages, so the two of kindA come before the one that resumes.
func TestPauseKeepsMessagesWholeUntilResume(t *testing.T) {
	var got []string
	simulate(t, sim.Config{Nodes: 2, PPN: 1, Steady: true}, func(port *message.Port) func() {
		var resume func()
		port.Handle(kindA, func(m message.Message) {
			got = append(got, fmt.Sprintf("%s, label %d, priority %d", m.Body, m.Label, m.Priority))
			if len(got) == 4 {
				port.Sched().Exit(0)
			}
		})
		port.Handle(kindB, func(message.Message) {
			got = append(got, "resume")
			resume()
			port.SendBytes(message.Envelope{Kind: kindA, Label: 3, Priority: 9}, []byte("later"))
		})
		if port.Sched().ID() == 0 {
			resume = port.Pause(kindB)
			return func() {}
		}
		return func() {
			port.SendBytes(message.Envelope{Kind: kindA, Label: 1, Priority: -5}, []byte("first"))
			port.SendBytes(message.Envelope{Kind: kindA, Label: 2}, []byte("second"))
			port.SendBytes(message.Envelope{Kind: kindB}, nil)
		}
	})
	want := []string{"resume", "first, label 1, priority -5", "second, label 2, priority 0", "later, label 3, priority 9"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAMessageNamesOneNewGroupOfEachCreator(t *testing.T) {
	var sizes []int
	cfg := sim.Config{Nodes: 2, PPN: 1, Steady: true, OnSend: func(_, _ int, m []byte) { sizes = append(sizes, len(m)) }}
	simulate(t, cfg, func(port *message.Port) func() {
		return func() {
			if port.Sched().ID() != 0 {
				return
			}
			for serial := range uint64(100) {
				for creator := range 2 {
					port.AddNewGroup(ident.MakeID(ident.ClassGroup, creator, serial+1))
				}
				port.SendBytes(message.Envelope{To: 1, Kind: kindA}, nil)
			}
			port.RemoveNewGroup(ident.MakeID(ident.ClassGroup, 0, 100))
			port.RemoveNewGroup(ident.MakeID(ident.ClassGroup, 1, 99))
			if !port.HasNewGroups() {
				t.Error("the newest group was forgotten with an older one")
			}
			port.Sched().Exit(0)
		}
	})
	if len(sizes) != 100 || sizes[99] != sizes[0] {
		t.Errorf("the messages have %v bytes", sizes)
	}
}
