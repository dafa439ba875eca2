package chare_test

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/charmgo-hpc/charmgo/chare"
)

// Chares note each thing that happens to them as a fact, and the model lists the
// facts that must happen. A seed passes if the two agree, in any order.

// A churnKind is one thing that a script can do, and names the facts about it.
type churnKind int

var churnKindNames []string

func newChurnKind(name string) churnKind {
	churnKindNames = append(churnKindNames, name)
	return churnKind(len(churnKindNames) - 1)
}

func (k churnKind) String() string { return churnKindNames[k] }

type churnSubject struct {
	Kind churnKind
	ID   int // of a task, a step or a receiver
}

// A churnTally stands for any number of facts about one subject.
type churnTally struct {
	Subject       churnSubject
	Count, Digest int
}

func newChurnFact(kind churnKind, id int, values ...int) churnTally {
	return churnTally{churnSubject{kind, id}, 1, churnHash(values...)}
}

func (t churnTally) plus(other churnTally) churnTally {
	return churnTally{other.Subject, t.Count + other.Count, t.Digest + other.Digest}
}

// churnHash is never negative.
func churnHash(values ...int) int {
	var h uint64
	for _, v := range values {
		h = (h + uint64(v) + 1) * 0x9e3779b97f4a7c15
		h ^= h >> 29
	}
	return int(uint(h) >> 1)
}

type churnLedger map[churnSubject]churnTally

func (l churnLedger) add(t churnTally) { l[t.Subject] = l[t.Subject].plus(t) }

// check returns an error that lists where got differs from l.
func (l churnLedger) check(tallies []churnTally) error {
	got := make(churnLedger, len(l))
	for _, t := range tallies {
		got.add(t)
	}
	if maps.Equal(got, l) {
		return nil
	}
	subjects := slices.AppendSeq(slices.Collect(maps.Keys(l)), maps.Keys(got))
	slices.SortFunc(subjects, func(a, b churnSubject) int { return cmp.Or(int(a.Kind-b.Kind), a.ID-b.ID) })
	var errs []error
	for _, s := range slices.Compact(subjects) {
		if got[s].Count != l[s].Count {
			errs = append(errs, fmt.Errorf("%v %d: happened %d times, want %d", s.Kind, s.ID, got[s].Count, l[s].Count))
		} else if got[s] != l[s] {
			errs = append(errs, fmt.Errorf("%v %d: happened with the wrong values", s.Kind, s.ID))
		}
	}
	return errors.Join(errs[:min(len(errs), 20)]...)
}

// A churnNotebook keeps facts in a chare's state. A message for each fact would
// break up the runs of like messages that the runtime has special steps for.
type churnNotebook struct {
	tallies []churnTally
	closed  bool // the chare may end at any time, so it keeps nothing
}

func (b *churnNotebook) note(c *ctx, kind churnKind, id int, values ...int) {
	fact := newChurnFact(kind, id, values...)
	i := slices.IndexFunc(b.tallies, func(t churnTally) bool { return t.Subject == fact.Subject })
	if i < 0 {
		b.tallies = append(b.tallies, fact)
	} else {
		b.tallies[i] = b.tallies[i].plus(fact)
	}
	if b.closed {
		b.flush(c)
	}
}

func (b *churnNotebook) flush(c *ctx) {
	if len(b.tallies) > 0 {
		chare.Send(c, churnWorldOf(c).Recorder, (*churnRecorder).Record, b.tallies)
		b.tallies = b.tallies[:0]
	}
}

func (b *churnNotebook) close(c *ctx) {
	b.closed = true
	b.flush(c)
}

// churnReport is note for a chare that has no notebook.
func churnReport(c *ctx, kind churnKind, id int, values ...int) {
	chare.Send(c, churnWorldOf(c).Recorder, (*churnRecorder).Record, []churnTally{newChurnFact(kind, id, values...)})
}

// churnProgress counts what the body must sometimes wait for.
type churnProgress struct {
	Rounds int // reductions, balancing steps and rallies that have finished
	Timers int // that have fired
}

// churnRecorder is the single chare that collects the facts. It never moves.
type churnRecorder struct {
	tallies  []churnTally
	progress churnProgress
}

func init() {
	chare.Entry((*churnRecorder).Init)
	chare.Entry((*churnRecorder).Record)
	chare.Entry((*churnRecorder).Advance)
	chare.Entry((*churnRecorder).Sum)
	chare.Entry((*churnRecorder).Polled)
	chare.Callable((*churnRecorder).Tallies)
	chare.Callable((*churnRecorder).Await).When(func(r *churnRecorder, p churnProgress) bool {
		return r.progress.Rounds >= p.Rounds && r.progress.Timers >= p.Timers
	})
}

func (*churnRecorder) Init(*ctx, none) {}
func (r *churnRecorder) Record(_ *ctx, tallies []churnTally) {
	r.tallies = append(r.tallies, tallies...)
}
func (r *churnRecorder) Tallies(*ctx, none) []churnTally { return r.tallies }
func (r *churnRecorder) Await(*ctx, churnProgress) none  { return none{} }

func (r *churnRecorder) Advance(_ *ctx, by churnProgress) {
	r.progress.Rounds += by.Rounds
	r.progress.Timers += by.Timers
}

func (r *churnRecorder) Sum(_ *ctx, s churnSum) {
	r.tallies = append(r.tallies, s.fact())
	r.progress.Rounds++
}

func (r *churnRecorder) Polled(_ *ctx, keys []int) {
	r.tallies = append(r.tallies, newChurnFact(churnPolls, 0, keys...))
}

func churnAdvance(c *ctx, by churnProgress) {
	chare.Send(c, churnWorldOf(c).Recorder, (*churnRecorder).Advance, by)
}

// churnRoundTrip makes a call that is answered at once.
func churnRoundTrip(c *ctx) chare.Future[none] {
	return chare.Call(c, churnWorldOf(c).Recorder, (*churnRecorder).Await, churnProgress{})
}
