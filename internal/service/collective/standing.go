package collective

import (
	"math"
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/object/reduction"
	"github.com/charmgo-hpc/charmgo/internal/object/saved"
	"github.com/charmgo-hpc/charmgo/internal/protocol/reduce"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// A PE enters a standing round when all its members of the team have made the same call. The round ends on one PE
// only if all have entered it. So a PE that will not enter another says which was its last, and that spreads
// over a tree of the team. No later round can end anywhere, and the calls for one are polled.

// standing is a team's state between rounds.
type standing struct {
	stands   bool
	circle   ident.Section
	seated   []*object.Chare
	bypass   *reduction.Bypass // nil except on the root
	gathered []*call           // for the next round
	last     uint64            // the last round that is sure to end
	passed   uint64            // members have contributed to the rounds before this one

	revoked bool
	after   uint64 // the last round that may end, once it is revoked
	untold  bool   // the neighbours have not been sent that
	windUp  object.Chore
}

// seat is a member's place in a standing team.
type seat struct {
	team       *team
	weight     reduce.Weight // it is another once the member has a child
	rank, size int           // in a section; 0 until they are known
}

// seats is a member's. Mostly it has one, which needs no map. Nil has none.
type seats struct {
	one  seat
	more map[uint64]*seat // by the section's number
}

func (all *seats) find(section uint64) *seat {
	switch {
	case all == nil:
		return nil
	case all.one.team != nil && all.one.team.circle.Number == section:
		return &all.one
	}
	return all.more[section]
}

func (all *seats) add(s seat) {
	if all.one.team == nil {
		all.one = s
	} else {
		mapx.Put(&all.more, s.team.circle.Number, new(s))
	}
}

func (all *seats) remove(t *team) {
	if all.one.team == t {
		all.one = seat{}
	}
	delete(all.more, t.circle.Number)
	if len(all.more) == 0 {
		all.more = nil // a map never shrinks
	}
}

func circleOf(r reduction.Round) ident.Section {
	return ident.Section{Array: r.ID, Number: r.Stream.Section}
}

// stand keeps a team for the rounds after the one that these calls are in.
func (t *team) stand(calls []*call) {
	s, round := t.s, calls[0].round
	t.stands, t.circle = true, circleOf(round)
	t.last, t.passed = round.N, round.N+1
	t.windUp.Do = t.wind
	if former := s.standing[t.circle]; former != nil {
		former.revoke()
	}
	if t.revoked || slices.ContainsFunc(calls, s.isOvertaken) {
		t.revoked = false
		t.revoke()
		return
	}
	mapx.Put(&s.standing, t.circle, t)
	s.pe.Combiner().Begun = s.noteBegun
	for _, k := range calls {
		ch := k.c.Chare()
		s.seats.Make(ch).add(seat{t, k.weight, k.rank, k.size})
		t.seated = append(t.seated, ch)
	}
	t.checkMail()
}

// isOvertaken reports whether another method of a call's member has begun a later round. That may be
// polled here while other PEs enter it.
func (s *Service) isOvertaken(k *call) bool {
	ch := k.c.Chare()
	if k.Over.Array != 0 {
		return s.sections.NextRound(ch, k.Over) > k.round.N+1
	}
	return ch.NextRound(reduction.Stream{}) > k.round.N+1
}

// standingFor returns the team that is to do a call, or nil if that must be polled.
func (s *Service) standingFor(k *call) *team {
	seat := s.seats.Of(k.c.Chare()).find(k.Over.Number)
	if seat == nil || k.Tag != 0 || needsPoll(&k.Call, k.op) {
		return nil
	}
	t := seat.team
	fits := !t.running && k.round.N >= t.passed && (seat.weight == k.weight || k.Over.Array != 0) && (t.ranks != nil || !k.ListsRanks())
	if fits && len(t.gathered) > 0 {
		first := t.gathered[0]
		fits = first.round.N == k.round.N && first.Call == k.Call && first.op == k.op
	}
	if !fits {
		t.revoke()
		return nil
	}
	return t
}

// gather adds a call to the next round, and reports whether it has entered that, so that the call must lead.
func (t *team) gather(k *call, value []byte) (entered bool) {
	if len(k.wire) == 0 {
		k.wire = append(k.wire, value...)
	}
	t.gathered = append(t.gathered, k)
	if len(t.gathered) < len(t.seated) {
		return false
	}
	t.calls, t.gathered = t.gathered, t.calls[:0]
	t.enter(true)
	if len(t.letters) > 0 {
		t.checkMail()
	}
	if t.revoked { // the round is wound up with the method waiting as any other
		t.agent = nil
		return false
	}
	return true
}

// noteBegun is told of each round that goes by way of the root.
func (s *Service) noteBegun(r reduction.Round) {
	if len(s.standing) == 0 || r.Stream.Tag != 0 {
		return
	}
	t := s.standing[circleOf(r)]
	if t == nil || r.N < t.passed {
		return
	}
	t.passed = r.N + 1
	if len(t.gathered) > 0 && t.gathered[0].round.N < t.passed {
		t.revoke()
	}
	t.checkMail()
}

func (t *team) checkMail() {
	for _, l := range t.letters {
		t.checkLetter(l.stamp)
	}
	t.reminded = t.reminded && t.reminder.since(t.last) > 0 // unlike a letter, one may come after its round
	if t.reminded {
		t.checkLetter(t.reminder)
	}
}

// checkLetter revokes a standing team if another PE is in a round that this one will not do as it does.
func (t *team) checkLetter(s stamp) {
	switch {
	case t.running && s.since(t.round.N) == 0:
		if s != t.stamp {
			t.revokeAfter(t.last)
		}
	case t.running && s.since(t.round.N) < 0:
		t.revokeAfter(t.last)
	case s.since(t.passed) < 0:
		t.revoke()
	}
}

// revoke says that this PE will enter no more rounds. It may be called within a method.
func (t *team) revoke() { t.revokeAfter(math.MaxUint64) }

// revokeAfter is revoke, given that no round after some other can end.
func (t *team) revokeAfter(after uint64) {
	s := t.s
	if !t.stands { // its outcome has yet to come, and that is its last round
		t.revoked = true
		return
	}
	if t.running && after >= t.round.N {
		after = t.round.N
	} else { // it has entered none since its last, or only one that cannot end
		after = t.last
	}
	if t.revoked && t.after <= after {
		return
	}
	t.revoked, t.after, t.untold = true, after, true
	if s.standing[t.circle] == t {
		delete(s.standing, t.circle)
	}
	for _, ch := range t.seated {
		if all := s.seats.Of(ch); all != nil {
			all.remove(t)
		}
	}
	t.seated = nil
	s.pe.Plan(&t.windUp)
}

// revocation is the body of a labelRevoke.
type revocation struct{ Team, After uint64 }

// wind does what follows a revocation.
func (t *team) wind() {
	s := t.s
	if t.untold {
		t.untold = false
		for _, neighbour := range [...]int{(t.me+1)/2 - 1, 2*t.me + 1, 2*t.me + 2} {
			if neighbour >= 0 && neighbour < len(t.pes) {
				to := message.Envelope{To: int(t.pes[neighbour]), Kind: s.kind, Label: labelRevoke, Priority: sched.Ahead}
				message.Send(s.pe.Port(), to, revocation{t.name, t.after})
			}
		}
	}
	calls := t.gathered
	t.gathered = nil
	if t.running && t.round.N > t.after {
		t.running, t.cancelled, t.awaiting = false, true, false
		calls = t.calls
	}
	for _, k := range calls {
		s.poll(k, k.wire)
	}
	if !t.running {
		t.drop()
	}
}

func (s *Service) onRevoke(m message.Message) {
	if r := raw.Load[revocation](m.Body); s.mayStand(r.Team) {
		s.team(r.Team).revokeAfter(r.After)
	}
}

// mayStand reports false for a standing team that has been dropped here. One that has yet to be formed is named
// by a poll that this PE waits for.
func (s *Service) mayStand(name uint64) bool { return s.teams[name] != nil || s.polled[name] != nil }

// revokeStuck has the rounds of a deadlock polled, so that its report can say whom they wait for.
func (s *Service) revokeStuck() {
	for _, t := range mapx.Sorted(s.teams) {
		if t.stands && (t.running || len(t.gathered) > 0) {
			t.revokeAfter(t.last)
		}
	}
}

// part is the [object.Part] of a member's seats. It takes none along, and none is saved.
type part struct{ *Service }

func (p part) Pack(ch *object.Chare, wire []byte) []byte {
	all := p.seats.Take(ch)
	if all == nil {
		return wire
	}
	if all.one.team != nil {
		all.one.team.revoke()
	}
	for _, seat := range mapx.Sorted(all.more) {
		seat.team.revoke()
	}
	return wire
}

func (p part) End(ch *object.Chare, inheritance []byte) []byte { return p.Pack(ch, inheritance) }

func (part) Unpack(*object.Chare, []byte)                    {}
func (part) Save(*object.Chare, *saved.Chare, *saved.Writer) {}
func (part) Load(*object.Chare, *saved.Chare, *saved.Reader) {}
