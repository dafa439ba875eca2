// Package seed decides when and where single chares start.
//
// A single chare begins as a seed on the PE that made it. A PE starts its newest seed when it
// has no message, so a tree of chares grows depth first.
//
// Work is stolen over lifelines: a PE that is running out asks a few others, once, and each
// gives it the older half of its seeds when it has some. An idle job sends nothing. At first
// every PE counts as having asked. Seeds with a priority are also dealt out (ranked.go).
package seed

import (
	"github.com/charmgo-hpc/charmgo/internal/base/deque"
	"github.com/charmgo-hpc/charmgo/internal/base/freelist"
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/protocol/location"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

const (
	keptSeeds    = 1024    // for reuse
	argBytes     = 128     // a seed has room for at least this
	keptArgBytes = 1 << 10 // a larger argument's memory is not reused
)

// The labels of the control kind.
const (
	labelAsk   uint16 = iota // from a thief
	labelTurn                // a seed with a priority may start
	labelDealt               // from a PE that has taken in a deal
)

// Service is one PE's seeds.
type Service struct {
	pe                    *object.PE
	seedKind, controlKind message.Kind

	plain    queue // without a priority
	ranked   ranked
	starting *seed // its init may be borrowing its argument
	spare    freelist.List[seed]

	thieves []int // PEs that wait for seeds from this one
	donors  []int // PEs that have given since this one last asked
}

type seed struct {
	ident.Ref
	at       location.Version // zero until it first leaves the PE that named it
	priority int64
	init     *object.Entry
	token    sched.Token
	arg      []byte
	taken    bool // it has started or left, and only keeps its place in the queue
	owner    *Service
}

type queue struct {
	deque.Deque[*seed]
	untaken int
}

// New adds the service to a PE. seedKind is an entry kind, for seeds on their way.
func New(pe *object.PE, seedKind, controlKind message.Kind) *Service {
	s := &Service{pe: pe, seedKind: seedKind, controlKind: controlKind, thieves: lifelines(pe.ID(), pe.NumPEs())}
	for _, thief := range s.thieves {
		s.ranked.players.PushBack(thief)
	}
	pe.Port().HandleCreations(seedKind, s.onSeed)
	pe.Port().Handle(controlKind, message.ByLabel([]message.Handler{labelAsk: s.onAsk, labelTurn: s.onTurn, labelDealt: s.onDealt}))
	pe.AddHooks(object.Hooks{Idle: s.askDonors})
	pe.Sched().Hooks.Spare = s.startNewest
	return s
}

// Make makes a single chare, on a PE or at object.AnyPE.
func Make[A any](s *Service, c *object.Context, init *object.Entry, arg *A, on int, priority int64) ident.Ref {
	sd := s.newSeed(init, priority)
	if size := raw.SizeOf[A](); init.Flat() && size <= argBytes {
		sd.arg = sd.arg[:size]
		raw.Copy(sd.arg, arg)
	} else {
		sd.arg = append(sd.arg[:0], object.Encode(c, init.Arg, arg)...)
	}
	return s.place(sd, on)
}

func (s *Service) newSeed(init *object.Entry, priority int64) *seed {
	sd := s.spare.Take()
	if sd == nil {
		sd = &seed{arg: make([]byte, 0, argBytes), owner: s}
	}
	sd.init, sd.priority = init, priority
	sd.token = s.pe.Sched().NewToken()
	sd.at, sd.taken = location.Version{}, false
	return sd
}

func (s *Service) recycle(sd *seed) {
	if cap(sd.arg) <= keptArgBytes && sd != s.starting {
		s.spare.Keep(sd, keptSeeds)
	}
}

// place names a new seed, and queues it here or sends it on.
func (s *Service) place(sd *seed, on int) ident.Ref {
	r := s.pe.NameSingle(sd)
	sd.Ref = r
	if on != object.AnyPE {
		s.pe.ExpectAt(r, on)
		s.send(sd, on, placed)
		s.recycle(sd)
		return r
	}
	s.enqueue(sd)
	if len(s.thieves) > 0 {
		s.share(0)
	} else if sd.priority != 0 {
		s.deal()
	}
	return r
}

func (s *Service) untaken() int { return s.plain.untaken + len(s.ranked.untaken) }

func (s *Service) enqueue(sd *seed) {
	if sd.priority != 0 {
		s.enqueueRanked(sd)
		return
	}
	if s.plain.Len() > 2*s.plain.untaken+64 {
		s.dropTaken()
	}
	s.plain.PushBack(sd)
	s.plain.untaken++
	s.pe.Sched().NoteSpare()
}

func (s *Service) dropTaken() {
	for range s.plain.Len() {
		sd := s.plain.PopFront()
		if sd.taken {
			s.recycle(sd)
		} else {
			s.plain.PushBack(sd)
		}
	}
}

func (s *Service) take(sd *seed) {
	sd.taken = true
	if sd.priority != 0 {
		delete(s.ranked.untaken, sd.Ref)
	} else {
		s.plain.untaken--
	}
}

// startNewest starts the newest seed without a priority, and reports whether there was one.
func (s *Service) startNewest() (started bool) {
	for !started && s.plain.Len() > 0 {
		sd := s.plain.PopBack()
		started = !sd.taken
		if started {
			s.pe.Sched().Resume(sd.token)
			sd.start()
		}
		s.recycle(sd)
	}
	return started
}

// Start implements [object.Unstarted].
func (sd *seed) Start() { sd.owner.pe.Sched().Within(sd.token, sd.start) }

func (sd *seed) start() {
	s := sd.owner
	s.take(sd)
	if len(s.donors) > 0 && s.untaken() == 0 {
		s.askDonors() // ahead of need, to hide the round trip
	}
	s.starting = sd
	s.pe.StartSingle(sd.Ref, sd.at, sd.init, sd.arg)
	s.starting = nil
}
