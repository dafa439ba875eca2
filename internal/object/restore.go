package object

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/options"
	"github.com/charmgo-hpc/charmgo/internal/data/checkpoint"
	"github.com/charmgo-hpc/charmgo/internal/data/codec"
	"github.com/charmgo-hpc/charmgo/internal/protocol/location"
)

// A restart comes before the body, in steps:
//
//  1. Survey: every PE learns the collections from part 0. PE j mod n reads the index of part j,
//     and tells each PE that the part has something for.
//  2. Load: each PE reads its records. Any error ends the job, and no method has run yet.
//  3. Wake: Regroup and Arrived run, first on node groups, which other PEs can see.
//
// Until it is awake a PE keeps back every other message, so Arrived comes before them all.

// restored is the checkpoint that the job started from, as PE 0's process knows it.
type restored struct {
	dir      string
	manifest *checkpoint.Manifest // nil without +restart
	claimed  bool                 // the body has called Restored
}

func init() {
	stepHandlers[stepSurvey] = func(pe *PE, request *stepRequest) { pe.saving.loader.step(request, (*loader).survey) }
	stepHandlers[stepLoad] = func(pe *PE, request *stepRequest) { pe.saving.loader.step(request, (*loader).load) }
	stepHandlers[stepWakeNodeGroups] = func(pe *PE, _ *stepRequest) {
		pe.saving.loader.arrive(func(ch *Chare) bool { return ch.ID.class() == classNodeGroup })
		pe.answerStep(stepReply{})
	}
	stepHandlers[stepWake] = (*PE).wakeUp
}

func (p *Process) restore() error {
	if !options.Restart.Given(p.job.Options) {
		return nil
	}
	for _, pe := range p.pes {
		l := &loader{pe: pe}
		pe.saving.frozen, pe.saving.loader = true, l
		pe.s.Hooks.Burst = nil
		for k, h := range handlers {
			if k := kind(k); h != nil && k != kindCheckpoint {
				pe.s.Handle(k, func(label uint16, body []byte) {
					l.early = append(l.early, message{k, label, pe.s.Priority(), bytes.Clone(body)})
				})
			}
		}
	}
	return nil
}

// restoring returns body, with the restart before it if one was asked for.
func (pe *PE) restoring(body func(*Context) error) func(*Context) error {
	if pe.saving.loader == nil {
		return body
	}
	return func(c *Context) error {
		r, dir := &pe.process.restored, options.Restart.In(pe.process.job.Options)
		if err := r.open(dir, options.RenamedFrom.In(pe.process.job.Options)); err != nil {
			return refusal(dir, err)
		}
		resume := pe.pauseBalancing()
		for _, step := range []uint16{stepSurvey, stepLoad} {
			c.everywhere(step, stepRequest{Dir: r.dir, Manifest: *r.manifest})
			c.standstill()
		}
		for _, step := range []uint16{stepWakeNodeGroups, stepWake, stepThaw} {
			c.everywhere(step, stepRequest{})
		}
		resume()
		if err := body(c); err != nil {
			return err
		}
		return r.unclaimed()
	}
}

// open reads the manifest. Type names alone cannot tell programs apart, as all have a package main.
func (r *restored) open(dir, renamedFrom string) (err error) {
	if r.dir, err = filepath.Abs(dir); err != nil {
		return err
	}
	if r.manifest, err = checkpoint.ReadManifest(r.dir); err != nil {
		return err
	}
	if theirs, ours := r.manifest.Program, checkpoint.Program(); theirs != "" && ours != "" && theirs != ours && theirs != renamedFrom {
		return fmt.Errorf("%s: it is a checkpoint of the program %q, and this is %q; if they are one program whose import path has changed, add %s %[2]q",
			filepath.Join(r.dir, checkpoint.ManifestName), theirs, ours, options.RenamedFrom.Name())
	}
	return r.manifest.CheckSizes(r.dir) // the manifest's counts and sizes then bound what is allocated
}

func (r *restored) unclaimed() error {
	if r.manifest != nil && !r.claimed {
		return errors.New("the job was started with +restart, but the body has not called chare.Restored")
	}
	return nil
}

// refusal explains why a checkpoint cannot be used.
func refusal(dir string, err error) error {
	return fmt.Errorf("cannot restart from %s: %w", dir, err)
}

// Restored reports whether the job was restarted, and if so fills the zero value root.
func (c *Context) Restored(root func() checkpoint.Value) bool {
	c.mustBeBody("Restored")
	r := &c.pe.process.restored
	if r.manifest == nil {
		return false
	}
	r.claimed = true
	if err := r.readRoot(root()); err != nil {
		c.pe.s.Abort(refusal(r.dir, err))
	}
	return true
}

func (r *restored) readRoot(root checkpoint.Value) error {
	part, err := r.manifest.Open(r.dir, 0)
	if err != nil {
		return err
	}
	defer part.Close()
	for rec := range part.Records() {
		if rec.Kind == recordRoot {
			return part.Read(rec, func(next func(checkpoint.Value) error) error { return next(root) })
		}
	}
	return errRecord
}

// arrive runs Regroup and Arrived on some of the restored chares.
func (l *loader) arrive(pick func(*Chare) bool) {
	pe := l.pe
	for _, id := range slices.Sorted(maps.Keys(l.regroupings)) {
		if g := l.regroupings[id]; g.member != nil && pick(g.member) {
			pe.invoke(g.member, g.entry(), nil, Ref{})
		}
	}
	for _, groups := range []bool{true, false} {
		for _, ch := range l.chares {
			if e := ch.coll.typ.arrived; e != nil && ch.InGroup() == groups && ch.flags&ghost == 0 && pick(ch) {
				pe.invoke(ch, e, nil, Ref{})
			}
		}
	}
}

func (pe *PE) wakeUp(*stepRequest) {
	l := pe.saving.loader
	pe.saving.loader = nil
	pe.listen()
	l.arrive(func(ch *Chare) bool { return ch.ID.class() != classNodeGroup })
	for _, ch := range l.chares {
		if ch.flags&(gone|ghost) == 0 {
			pe.noteArrival(ch)
		}
	}
	for _, ch := range l.chares {
		pe.settle(ch)
	}
	for _, c := range sorted(pe.collections) {
		if c.root == pe.id {
			c.reviewSync()
		}
	}
	for _, m := range l.early {
		send(pe, envelope{pe.id, m.kind, m.label, m.priority}, struct{}{}, m.body)
	}
	pe.answerStep(stepReply{})
}

// restoredLife is the life of every chare that restarts away from its home.
func (pe *PE) restoredLife() location.Version {
	return location.Version{Life: pe.origin + 1, Moves: pe.origin + 1}
}

func (pe *PE) onAway(body []byte) {
	s, _ := open[sighting](body)
	left := location.Version{Life: s.At.Life, Moves: s.At.Moves - 1}
	var rec *record
	if s.InArray() {
		rec = pe.collection(s.ID).family.record(s.Key)
		rec.Left(left)
	} else {
		pe.singleLeft(s.Ref, left)
		rec = pe.singles.away[s.Ref]
	}
	rec.Seen(s.At, int(s.PE))
}

// portableValue is the Type of a channel's value from before a restart. Only Recv knows its plan.
const portableValue = 0

func (c *Context) revive(portable []byte, plan *codec.Plan) []byte {
	wire, err := codec.FromPortable(plan, portable)
	if err != nil {
		c.pe.s.Abortf("a value that a Channel held before the restart cannot be received: %w", err)
	}
	return wire
}

// A regrouping gathers the saved members that one new member of a resized group takes over.
type regrouping struct {
	member  *Chare // nil on a PE that has none
	method  reflect.Value
	saved   reflect.Value // a []T
	castEnd uint64        // of the saved log, which is dropped
}

func newRegrouping(typ *Type, was, now uint64) (*regrouping, error) {
	t := typ.Plan.Type
	m, ok := reflect.PointerTo(t).MethodByName("Regroup")
	if f := m.Type; !ok || f.NumIn() != 3 || f.NumOut() != 0 || f.In(2) != reflect.SliceOf(t) ||
		!reflect.TypeFor[*Context]().ConvertibleTo(f.In(1)) || f.In(1).Kind() != reflect.Pointer {
		return nil, fmt.Errorf("a group of %s had %d members and would now have %d, which needs this method:\n\tfunc (g *%[1]s) Regroup(c *chare.Ctx, saved []%[1]s)",
			typ.Name, was, now)
	}
	return &regrouping{method: m.Func}, nil
}

// entry returns Regroup as an entry. It goes by the label of the body, having no number of its own.
func (g *regrouping) entry() *Entry {
	typ := g.member.coll.typ
	e := &Entry{Type: typ, Method: "Regroup", index: entryBody.index}
	e.runs(func(c *Context, _ []byte) {
		g.method.Call([]reflect.Value{
			reflect.NewAt(typ.Plan.Type, g.member.state), reflect.ValueOf(c).Convert(g.method.Type().In(1)), g.saved,
		})
	})
	return e
}
