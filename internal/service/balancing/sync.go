package balancing

import (
	"math"

	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/reduction"
	"github.com/charmgo-hpc/charmgo/internal/object/saved"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// syncs is the stream of the calls of AtSync.
var syncs = reduction.Stream{Tag: math.MinInt64}

// syncing is on an element from AtSync until it resumes. Its round is the last that it counted in syncs.
type syncing struct {
	Mover  int32  // the PE that moved it and waits to hear that it arrived, or nobody
	Resume uint32 // the label of an entry
}

const nobody = -1

// AtSync has the running element wait for a balancing step, and then run resume.
func (s *Service) AtSync(c *object.Context, resume *object.Entry) {
	ch, abortf := c.Chare(), s.pe.Sched().Abortf
	switch coll, earlier := ch.Collection(), s.syncing.Of(ch); {
	case !coll.Balanced:
		abortf("AtSync is only for the elements of a Balanced array; make the array with the option chare.Balanced()")
	case resume.Type != coll.Type():
		abortf("AtSync was given %s, which is not a method of %s", resume.Name(), coll.Type().Name)
	case earlier != nil:
		abortf("AtSync was called again before %s ran", s.resumeEntry(earlier).Name())
	case c.IsThreaded():
		c.ForbidWaits("after AtSync; go on in " + resume.Name() + " instead")
	}
	*s.syncing.Make(ch) = syncing{nobody, uint32(resume.Label())}
	s.tokens.Put(ch)
	c.ContributeReserved(syncs, ident.Callback{})
	s.resumeIfDue(ch)
}

func (s *Service) resumeEntry(in *syncing) *object.Entry {
	return s.pe.Program().Entry(uint16(in.Resume))
}

// syncedBefore reports whether ch is a member that waits in a round before n.
func (s *Service) syncedBefore(ch *object.Chare, n uint64) bool {
	return s.syncing.Of(ch) != nil && !ch.IsGuest() && !ch.Gone() && ch.NextRound(syncs) <= n
}

func (s *Service) resumeIfDue(ch *object.Chare) {
	a := s.arrays[ch.ID]
	due := func() bool { return s.syncedBefore(ch, a.over) }
	if !due() {
		return
	}
	s.pe.Sched().Defer(sched.Func(func() {
		if due() {
			s.pe.Sched().Within(s.tokens.Take(ch), func() { ch.DeliverPersonally(s.resumeEntry(s.syncing.Take(ch)), nil) })
		}
	}))
}

// noteArrival is told of a chare that has moved here, or a guest that has become a member.
func (s *Service) noteArrival(ch *object.Chare) {
	in := s.syncing.Of(ch)
	if in == nil {
		return
	}
	if in.Mover != nobody {
		tell(s, int(in.Mover), labelArrived, answer{})
		in.Mover = nobody
	}
	s.resumeIfDue(ch)
}

// array is a Balanced array.
type array struct {
	*object.Collection
	s        *Service
	league   *league
	iterates bool

	known    uint64 // the version that the leader had at the last poll
	objected bool   // to that poll
	served   uint64 // the first round that no step has served
	over     uint64 // the first round whose elements may not resume yet

	told  readiness // to the leader, last, by this PE as the root
	heard readiness // on the leader
}

// readiness is what the root of a Balanced array tells the leader.
type readiness struct {
	ID      ident.ID
	Version uint64
	Round   uint64
	State   syncState
	Members uint64 // a digest, which changes when guests are admitted
}

type syncState uint64

const (
	syncAwaited syncState = iota // a member has yet to call AtSync
	syncEmpty
	syncReady
)

func (a *array) isRoot() bool { return a.Root() == a.s.pe.ID() }

// review is called on the root when the round of syncs may have become whole, or the members have changed.
func (a *array) review() {
	if !a.isRoot() {
		return
	}
	node := a.Reductions()
	oldest := node.Oldest(syncs)
	for oldest.Begun && oldest.Whole && oldest.N < a.served {
		node.Skip(syncs)
		oldest = node.Oldest(syncs)
	}
	now := readiness{ID: a.ID, Version: a.told.Version}
	if oldest.Whole && oldest.Begun {
		now.State, now.Round, now.Members = syncReady, oldest.N, oldest.Owed.Lo
	} else if oldest.Whole || a.iterates {
		now.State = syncEmpty
	}
	if now != a.told || now.Version == 0 {
		now.Version = a.RootSerial()
		a.told = now
		a.doubt()
		tell(a.s, leaderPE, labelReadiness, now)
	}
}

// noteRerooted has a new root tell the leader anew, and the former one object to polls until it has.
func (s *Service) noteRerooted(c *object.Collection) {
	a := s.arrays[c.ID]
	if a == nil {
		return
	}
	a.told = readiness{}
	if !a.isRoot() {
		a.told.Version = c.RootSerial()
	}
	a.doubt()
	a.review()
}

// doubt has the next poll ask whether the leader is right about the array.
func (a *array) doubt() { a.league.unconfirmed.add(a) }

func (s *Service) reviewAll() {
	for _, a := range mapx.Sorted(s.arrays) {
		a.review()
	}
}

// part is the [object.Part] of an element's load and its AtSync.
type part struct{ *Service }

// Pack appends the load, and then the syncing if there is one.
func (p part) Pack(ch *object.Chare, wire []byte) []byte {
	in := p.syncing.Take(ch)
	if in == nil && math.Float64bits(ch.Load) == 0 {
		return wire
	}
	wire = append(wire, raw.BytesOf(&ch.Load)...)
	if in != nil {
		wire = append(wire, raw.BytesOf(in)...)
	}
	return wire
}

func (p part) Unpack(ch *object.Chare, wire []byte) {
	ch.Load, wire = raw.Open[float64](wire)
	if len(wire) > 0 {
		*p.syncing.Make(ch) = raw.Load[syncing](wire)
	}
}

func (p part) Save(ch *object.Chare, record *saved.Chare, _ *saved.Writer) {
	record.Load = ch.Load
	if in := p.syncing.Of(ch); in != nil {
		record.Resume = p.resumeEntry(in).StableName()
	}
}

func (p part) Load(ch *object.Chare, record *saved.Chare, r *saved.Reader) {
	ch.Load = record.Load
	if record.Resume == "" {
		return
	}
	if e, err := p.pe.Program().EntryByName(record.Resume); r.Check(err) && r.Require(e.Arg != nil) {
		*p.syncing.Make(ch) = syncing{nobody, uint32(e.Label())}
	}
}

// End calls off the resumption.
func (p part) End(ch *object.Chare, inheritance []byte) []byte {
	p.syncing.Take(ch)
	return inheritance
}
