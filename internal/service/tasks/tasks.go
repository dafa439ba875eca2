// Package tasks is the pool behind package chare/task. docs/tasks.md says how it schedules.
//
// A call of Map draws its inputs on the caller's PE, which is its owner (call.go), as far ahead as its
// window allows (window.go). The tasks that have not begun are a PE's stock (stock.go). The PE runs them in
// turns (turn.go), and gives some away (gift.go): to PEs that are idle (hunger.go), and from an owner to
// its helpers before they run out. Results go straight to the owner (result.go).
package tasks

import (
	"fmt"

	"github.com/charmgo-hpc/charmgo/internal/base/deque"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

const (
	labelTurn   uint16 = iota // from the PE itself
	labelHunger               // a PE has run out of work, or has some again
	labelOffer                // to a PE that was hungry: is it still?
	labelWant                 // to an owner, from a helper that is running low
	labelGift
	labelReturn // tasks, back to their owner
	labelResult
	labelDrop // to every PE
)

// Service is one PE's part of the pool.
type Service struct {
	pe    *object.PE
	s     *sched.PE
	kind  message.Kind
	funcs []function // by number
	known map[*Func]*function

	calls   map[uint64]*call // that this PE owns, by serial number
	serial  uint64
	due     deque.Deque[*call] // whose callers can go on
	dropped deque.Deque[callID]
	slab    slab
	hand    []task // room for the tasks that pass between a queue and a message

	stock   stock
	turn    turn
	hunger  hunger
	thieves thieves
	wants   []want
}

// function is a Func in one job.
type function struct {
	*Func
	number int64
	entry  *object.Entry

	waits, waitsWhenFull string // what a caller waits for
}

// callID names a call of Map in the whole job.
type callID struct {
	Owner  int64
	Serial uint64
}

// New adds the service to a PE. Without funcs it adds nothing, and returns nil. With too many it also
// fails the job.
func New(pe *object.PE, kind message.Kind, funcs Declared) *Service {
	if len(funcs) == 0 {
		return nil
	}
	if err := pe.Program().RoomForRoutines(len(funcs), "tasks"); err != nil {
		pe.Sched().Node().Fail(fmt.Errorf("task.Register: %w", err))
		return nil
	}
	s := &Service{
		pe: pe, s: pe.Sched(), kind: kind, funcs: make([]function, len(funcs)),
		known: map[*Func]*function{}, calls: map[uint64]*call{}, serial: pe.Origin(),
	}
	for i, f := range funcs {
		s.funcs[i] = function{
			Func: f, number: int64(i), entry: pe.AddRoutine("task "+f.item.Name, f.name, s.runTasks),
			waits:         "a Map of " + f.name,
			waitsWhenFull: "a Map of " + f.name + ", which has drawn as many inputs as it may",
		}
		s.known[f] = &s.funcs[i]
	}
	s.turn.enqueue = func() { s.pe.Port().SendBytes(s.to(pe.ID(), labelTurn), nil) }
	s.joinLifelines()
	s.turn.slice = s.fitSlice()
	pe.Port().Handle(kind, message.ByLabel([]message.Handler{
		labelTurn:   s.onTurn,
		labelHunger: s.onHunger,
		labelOffer:  s.onOffer,
		labelWant:   s.onWant,
		labelGift:   s.onGift,
		labelReturn: s.onReturn,
		labelResult: s.onResult,
		labelDrop:   s.onDrop,
	}))
	pe.AddHooks(object.Hooks{Idle: s.askIfIdle})
	return s
}

func (s *Service) to(pe int, label uint16) message.Envelope {
	return message.Envelope{To: pe, Kind: s.kind, Label: label}
}

// signal sends a message that carries no task, so no Finish waits for it.
func signal[H any](s *Service, to message.Envelope, header H) {
	s.s.Aside(func() { message.Send(s.pe.Port(), to, header) })
	s.turn.mustFlush = true
}

func (s *Service) owns(id callID) bool { return id.Owner == int64(s.pe.ID()) }
