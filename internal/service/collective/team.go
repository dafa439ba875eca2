package collective

import (
	"cmp"
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/reduction"
)

// team is this PE's part in the PEs that do a round among themselves. Until its outcome has come, it only keeps mail.
type team struct {
	s    *Service
	name uint64
	layout
	mailbox
	standing
	reminding

	// Of the round that it has entered:
	running   bool
	direct    bool // that bypasses the root
	cancelled bool // and has fallen back on a poll
	round     reduction.Round
	stamp     stamp
	calls     []*call // by rank, if they have any
	agent     *object.Context
	acc       []byte // a small partial result
	otherAcc  []byte // never the same memory
	out       outgoing
	in, local reader // of a stream from another PE, and of a bag
}

// layout says who is in a team. A PE is known by its position in pes.
type layout struct {
	pes []int32 // in order
	me  int

	// The PEs of a process combine at the first, their head, and only heads talk to other processes. In a team
	// of one process each PE is a head.
	near, far ring

	// If it lists ranks: those of the first PE in order, then of the next, and where each PE's begin.
	ranks, starts []int32
}

// ring is some of a team's PEs.
type ring struct {
	n, me int
	first int     // the position of the first; the others follow it, unless
	heads []int32 // has them
}

// at returns the position of the ith, going round.
func (r *ring) at(i int) int {
	if i >= r.n {
		i -= r.n
	} else if i < 0 {
		i += r.n
	}
	if r.heads != nil {
		return int(r.heads[i])
	}
	return r.first + i
}

func (l *layout) everyone() ring { return ring{n: len(l.pes), me: l.me} }

// positionsUnder returns how many PEs the ith head stands for, going round.
func (l *layout) positionsUnder(i int) int {
	i %= l.far.n
	if i == l.far.n-1 {
		return len(l.pes) - l.far.at(i)
	}
	return l.far.at(i+1) - l.far.at(i)
}

// headOver returns the place among the heads of the one that stands for a position.
func (l *layout) headOver(position int) int {
	if l.far.heads == nil {
		return position
	}
	i, _ := slices.BinarySearch(l.far.heads, int32(position+1))
	return i - 1
}

func (l *layout) ranksAt(position int) []int32 {
	return l.ranks[l.starts[position]:l.starts[position+1]]
}

// team returns the one with a name, and begins it if need be.
func (s *Service) team(name uint64) *team {
	t := s.teams[name]
	if t == nil {
		t = s.spareTeams.TakeOrNew()
		t.s, t.name = s, name
		mapx.Put(&s.teams, name, t)
	}
	return t
}

// form sets the layout from the roster of an outcome.
func (t *team) form(roster []int32, byRank bool) {
	s := t.s
	s.somePEs = sortedSet(append(s.somePEs[:0], roster...))
	for pe := 0; len(roster) == 0 && pe < s.pe.NumPEs(); pe++ {
		s.somePEs = append(s.somePEs, int32(pe))
	}
	if !slices.Equal(t.pes, s.somePEs) { // as they may be, if it was a spare
		t.pes = slices.Clone(s.somePEs)
		t.me = t.positionOf(int32(s.pe.ID()))
		t.formRings(int32(s.s.Node().Config().PPN))
		clear(t.audiences[:])
	}
	if byRank {
		t.listRanks(roster)
	}
}

func (l *layout) positionOf(pe int32) int {
	position, _ := slices.BinarySearch(l.pes, pe)
	return position
}

func (l *layout) formRings(ppn int32) {
	l.near, l.far = ring{n: 1, first: l.me}, l.everyone()
	if ppn == 1 {
		return
	}
	var heads []int32
	for i, pe := range l.pes {
		if i == 0 || pe/ppn != l.pes[i-1]/ppn {
			heads = append(heads, int32(i))
		}
	}
	if len(heads) > 1 && len(heads) < len(l.pes) {
		l.far = ring{n: len(heads), heads: heads}
		l.far.me = l.headOver(l.me)
		first := l.far.at(l.far.me)
		l.near = ring{n: l.positionsUnder(l.far.me), me: l.me - first, first: first}
	}
}

func (l *layout) listRanks(peByRank []int32) {
	l.ranks, l.starts = make([]int32, len(peByRank)), make([]int32, len(l.pes)+1)
	for _, pe := range peByRank {
		l.starts[l.positionOf(pe)]++
	}
	for i := range l.pes {
		l.starts[i+1] += l.starts[i]
	}
	for rank, pe := range slices.Backward(peByRank) { // which takes each start back from its end
		start := &l.starts[l.positionOf(pe)]
		*start--
		l.ranks[*start] = int32(rank)
	}
}

// enter begins a round of t.calls, whose agent must then call lead.
func (t *team) enter(direct bool) {
	first := t.calls[0]
	t.running, t.direct = true, direct
	t.round, t.stamp = first.round, first.stamp()
	if len(t.calls) > 1 && first.ByTeam && first.Kind.NeedsRanks() {
		slices.SortFunc(t.calls, func(a, b *call) int { return cmp.Compare(a.rank, b.rank) })
	}
}

// lead does the round for all the calls here, on the method of one. If that falls back on a poll, lead returns
// when the poll wakes the method, with what it was given.
func (t *team) lead(k *call) (woken []byte) {
	shared := len(t.calls) > 1
	t.agent = k.c
	if shared {
		k.c.Serve(true)
	}
	woken = t.runUnlessCancelled(k)
	if shared {
		k.c.Serve(false)
	}
	if t.cancelled {
		return woken
	}
	for _, each := range t.calls {
		each.served = true
		if each != k {
			t.s.pe.WakeSoon(each.c)
		}
	}
	pe, isAlone := t.s.pe, len(t.pes) == 1 && !shared
	t.leave()
	if isAlone { // it has not waited, and a loop of such calls must not starve the PE's other work
		pe.WakeSoon(k.c)
		k.c.Wait(k.Kind.String())
	}
	return nil
}

// cancellation unwinds an agent. It has what the agent was woken with.
type cancellation []byte

func (t *team) runUnlessCancelled(k *call) (woken []byte) {
	defer func() {
		if t.unwinding {
			woken, _ = recover().(cancellation)
		}
	}()
	if !k.ByTeam {
		t.reduceSmall(k.op)
		return nil
	}
	switch k.Kind {
	case reduction.Share:
		t.share(k.Number)
	case reduction.Scan, reduction.Exscan:
		t.scan(k.op, k.size, k.Kind == reduction.Scan)
	case reduction.Split:
		t.split()
	case reduction.Allgather:
		t.allgather()
	case reduction.Alltoall:
		t.alltoall()
	case reduction.ReduceScatter:
		t.reduceScatter(k.op)
	default:
		t.reduceVectors()
	}
	return nil
}

// leave ends a round that is done.
func (t *team) leave() {
	t.running = false
	t.release()
	if t.direct {
		t.last = t.round.N
		if t.bypass != nil {
			t.bypass.Done(t.round)
		}
	}
	if !t.stands {
		t.drop()
		t.keepAsSpare()
	} else if t.revoked {
		t.s.pe.Plan(&t.windUp)
	}
}

func (t *team) drop() {
	s := t.s
	delete(s.teams, t.name)
	if s.recent == t {
		s.recent = nil
	}
	t.emptyMailbox()
	if t.bypass != nil {
		t.bypass.Close()
		t.bypass = nil
	}
}

// keptTeams is few, since each has an entry for each of its PEs.
const keptTeams = 2

// keepAsSpare is for a team that never stood, so that nothing refers to it. It keeps its PEs and its memory.
func (t *team) keepAsSpare() {
	s := t.s
	if cap(t.calls) > kept || cap(t.acc)+cap(t.otherAcc) > keptBytes {
		return
	}
	t.ranks, t.starts = nil, nil
	*t = team{layout: t.layout, mailbox: mailbox{counts: t.counts[:0], audiences: t.audiences, letters: t.letters}, calls: t.calls, acc: t.acc, otherAcc: t.otherAcc}
	s.spareTeams.Keep(t, keptTeams)
}

func (t *team) check(err error) {
	if err != nil {
		t.disagree(err)
	}
}

//go:noinline
func (t *team) disagree(err error) { t.s.s.Abort(t.calls[0].Kind.Disagreement(err)) }
