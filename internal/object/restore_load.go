package object

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/data/checkpoint"
	"github.com/charmgo-hpc/charmgo/internal/data/codec"
	"github.com/charmgo-hpc/charmgo/internal/data/reducer"
	"github.com/charmgo-hpc/charmgo/internal/data/registry"
	"github.com/charmgo-hpc/charmgo/internal/protocol/reduce"
)

// A loader reads one PE's share of a checkpoint. After its first error it reads zero values.
type loader struct {
	pe       *PE
	dir      string
	manifest *checkpoint.Manifest

	wanted      []int // parts
	chares      []*Chare
	regroupings map[ID]*regrouping
	rootChecked bool
	early       []message
	types       map[string]*Type

	next func(checkpoint.Value) error // of the record being read
	err  error
}

var errRecord = errors.New("a record is malformed")

func (l *loader) check(err error) bool {
	if l.err == nil {
		l.err = err
	}
	return l.err == nil
}

func (l *loader) require(ok bool) bool {
	if !ok {
		l.check(errRecord)
	}
	return l.err == nil
}

func (l *loader) step(request *stepRequest, run func(*loader) error) {
	l.dir, l.manifest = request.Dir, &request.Manifest
	if err := run(l); err != nil {
		l.pe.s.Abort(refusal(l.dir, err))
	}
	l.pe.answerStep(stepReply{})
}

// scan calls the function that reader returns for each record of a part, if any, to read it.
func (l *loader) scan(n int, reader func(checkpoint.Key) func()) error {
	part, err := l.manifest.Open(l.dir, n)
	if err != nil {
		return err
	}
	defer part.Close()
	for rec := range part.Records() {
		if read := reader(rec.Key); read != nil || l.err != nil {
			err = part.Read(rec, func(next func(checkpoint.Value) error) error {
				if l.next = next; l.err == nil {
					read()
				}
				return l.err
			})
		} else if rec.Kind == recordRoot && l.pe.id == 0 && !l.rootChecked {
			err = part.Check(rec) // Restored reads it later
		}
		if err != nil || l.pe.s.Node().Ended() {
			return err
		}
	}
	return nil
}

func (l *loader) value(v checkpoint.Value) bool { return l.err == nil && l.check(l.next(v)) }

func readHead[T any](l *loader) (head T) {
	l.value(checkpoint.ValueOf(&head))
	return head
}

// wire reads a value that is kept in wire form.
func (l *loader) wire(plan *codec.Plan) []byte {
	at := reflect.New(plan.Type).UnsafePointer()
	if !l.value(checkpoint.Value{Plan: plan, At: at}) {
		return nil
	}
	wire, err := codec.AppendState(plan, make([]byte, 0, wordBytes), at)
	l.check(err)
	return wire
}

func (l *loader) typ(name string) *Type {
	if l.types == nil {
		for _, t := range slices.Backward(l.pe.program.types) {
			put(&l.types, t.Plan.Name(), t)
		}
	}
	t := l.types[name]
	if t == nil {
		l.check(fmt.Errorf("it has chares of type %s, which has no entries in this program", name))
	}
	return t
}

func (l *loader) entry(stable string) *Entry {
	e := l.pe.program.byHash[registry.Hash(stable)&^modeMask]
	if e == nil {
		l.check(fmt.Errorf("it has a message for %s, which is not an entry of this program", stable))
	}
	return e
}

// userEntry returns an entry that has an argument, or nil after an error.
func (l *loader) userEntry(stable string) *Entry {
	if e := l.entry(stable); l.require(e != nil && e.Arg != nil) {
		return e
	}
	return nil
}

func (l *loader) survey() error {
	pe := l.pe
	err := l.scan(0, func(key checkpoint.Key) func() {
		switch {
		case key.Kind == recordRun:
			return l.run
		case key.Kind == recordReadonly && pe == pe.process.pes[0]:
			return l.readonly
		case key.Kind == recordCollection:
			return func() { l.collection(ID(key.Collection)) }
		}
		return nil
	})
	l.rootChecked = true
	for n := pe.id; n < len(l.manifest.Parts) && err == nil; n += pe.pes {
		told := map[int]bool{}
		err = l.scan(n, func(key checkpoint.Key) func() {
			if owner := l.owner(n, key); owner >= 0 && !told[owner] {
				told[owner] = true
				send(pe, envelope{to: owner, kind: kindCheckpoint, label: stepWanted}, int64(n))
			}
			return nil
		})
	}
	return err
}

func (l *loader) run() {
	pe, run := l.pe, readHead[savedRun](l)
	if pe == pe.process.pes[0] {
		pe.process.epoch = run.Epoch + 1
	}
	pe.origin, pe.serial, pe.sections.serial = run.Origin, run.LastCollection, run.LastSection
	pe.lives = pe.restoredLife().Life
	if l.require(run.Epoch < maxSerial) {
		pe.begin(run.Epoch + 1)
	}
}

func (l *loader) readonly() {
	head, plans := readHead[savedReadonly](l), l.pe.program.readonlies
	var alike []int
	for i, plan := range plans {
		if plan.Name() == head.Type {
			alike = append(alike, i)
		}
	}
	number := head.Number // the name of an unnamed struct changes with its fields
	if head.Nth >= 0 && head.Nth < len(alike) {
		number = alike[head.Nth]
	} else if number < 0 || number >= len(plans) || plans[number].Type.Name() != "" || len(alike) > 0 {
		l.check(fmt.Errorf("it has a Readonly[%s] that this program does not declare", head.Type))
		return
	}
	l.pe.process.readonlies[number].value.Store(&ReadonlyValue{Wire: l.wire(plans[number])})
}

// placement prefers the function of the saved name, since numbers follow the order of registration.
func (l *loader) placement(head *savedCollection) Placement {
	funcs, n := l.pe.program.placements, int(head.Placement-firstCustom)
	if l.require(head.Placement >= 0); n < 0 || n < len(funcs) && placementName(funcs[n]) == head.PlacementFunc {
		return head.Placement
	}
	if i := slices.IndexFunc(funcs, func(f PlacementFunc) bool { return placementName(f) == head.PlacementFunc }); i >= 0 {
		return firstCustom + Placement(i)
	}
	if n >= len(funcs) {
		l.check(fmt.Errorf("an array of %s is placed by %s, which this program does not give to NewPlacement", head.Type, head.PlacementFunc))
	}
	return head.Placement
}

func (l *loader) wellFormed(id ID, head *savedCollection) bool {
	leader := l.pe.collection(head.BoundTo)
	switch {
	case id.class() < classArray, l.pe.collection(id) != nil, head.BoundTo != 0 && leader == nil,
		(head.Placement == perNode) != (id.class() == classNodeGroup):
		return false
	case id.class() != classArray:
		return head.Shape == Shape{} && leader == nil
	}
	shape, err := PackShape(head.Shape.Extents())
	return err == nil && shape == head.Shape
}

func (l *loader) collection(id ID) {
	pe, head := l.pe, readHead[savedCollection](l)
	typ, placement := l.typ(head.Type), l.placement(&head)
	if !l.require(l.wellFormed(id, &head)) {
		return
	}
	// A dense array takes memory for every index. With more indices than the checkpoint has bytes,
	// nearly all its elements were destroyed, or its shape is false.
	sparse := head.Sparse || head.Shape.size() > uint64(l.manifest.Bytes())
	c := pe.install(Spec{
		ID: id, Shape: head.Shape, BoundTo: head.BoundTo, Placement: placement, Type: typ.index, Sparse: sparse, Balanced: head.Balanced,
	}, nil, nil)
	c.inserts.epoch = head.InsertEpoch
	c.circle.churn()
	var log []cast
	for _, saved := range head.Casts {
		log = append(log, l.cast(saved))
	}
	if was := l.savedSize(id); id.class() != classArray && was != c.size {
		l.regroup(c, was, head.FirstCast+uint64(len(log)))
		return
	}
	c.casts.log.StartAt(head.FirstCast)
	for i, entry := range log {
		c.casts.log.Add(head.FirstCast+uint64(i), entry)
	}
	c.casts.next = c.casts.log.End()
}

func (l *loader) cast(saved savedCast) cast {
	switch {
	case saved.Admission:
		return cast{what: castAdmission, entry: entryBody, admission: &admission{saved.Epoch, loadCounts(saved.Joins)}}
	case saved.Spent:
		return cast{what: castAdmission, entry: entryBody} // it admits nobody
	case saved.Entry == "":
		return cast{what: castMark, entry: entryBody, arg: slices.Clone(bytesOf(&saved.Mark))}
	}
	if e := l.userEntry(saved.Entry); e != nil {
		return cast{what: castMethod, entry: e, arg: l.wire(e.Arg)}
	}
	return cast{}
}

func (l *loader) savedSize(group ID) uint64 {
	if group.class() == classNodeGroup {
		return uint64(l.manifest.Processes)
	}
	return uint64(l.manifest.PEs)
}

// regroup makes this PE's member of a resized group, whose broadcasts and reductions start afresh.
func (l *loader) regroup(c *collection, was, castEnd uint64) {
	g, err := newRegrouping(c.typ, was, c.size)
	if !l.check(err) {
		return
	}
	g.castEnd = castEnd
	put(&l.regroupings, c.ID, g)
	for key := range c.homeKeys() {
		origin, n := l.pe.origin, int((was+c.size-1-key)/c.size)
		g.saved = reflect.MakeSlice(reflect.SliceOf(c.typ.Plan.Type), n, n)
		g.member = &Chare{state: c.typ.New(), Ref: Ref{c.ID, key}, standing: standing{origin, origin, reduce.Units(1)}}
		l.place(c, g.member)
	}
}

// owner returns the PE that loads a record of part n, or -1 if the survey deals with it. On as many
// PEs as before every chare stays where it was, so that a balanced load stays balanced.
func (l *loader) owner(n int, key checkpoint.Key) int {
	pe, c := l.pe, l.pe.collection(ID(key.Collection))
	switch {
	case key.Kind >= recordRun && key.Kind <= recordCollection:
		return -1
	case key.Kind == recordSingle:
		return n % pe.pes
	case !l.require(c != nil && key.Kind > recordCollection && key.Kind <= recordMessage):
		return -1
	case key.Kind == recordLedger || key.Kind == recordGuests:
		return c.root
	case key.Kind == recordSection:
		return pe.sectionRoot(key.Index)
	case c.ID.class() != classArray:
		return c.home(key.Index % c.size)
	case !l.require(key.Index < c.size):
		return -1
	case l.manifest.PEs == pe.pes && (key.Kind == recordElement || key.Kind == recordLegacy):
		return n
	}
	return c.home(key.Index)
}

func (l *loader) load() error {
	slices.Sort(l.wanted)
	for _, n := range l.wanted {
		err := l.scan(n, func(key checkpoint.Key) func() {
			if l.owner(n, key) != l.pe.id {
				return nil
			}
			return func() { l.record(key.Kind, Ref{ID(key.Collection), key.Index}) }
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *loader) record(kind uint32, r Ref) {
	pe, c := l.pe, l.pe.collection(r.ID)
	switch kind {
	case recordLedger:
		l.rootOf(c, readHead[savedLedger](l))
	case recordSection:
		if head := readHead[savedLedger](l); l.require(len(head.Members) == 0 || slices.Max(head.Members) < c.size) {
			c.rootSection(Section{r.ID, r.Key}, head.Members)
			l.ledger(&pe.section(r.Key).circle, head)
		}
	case recordGuests:
		c.inserts.guests += r.Key
	case recordLegacy, recordVacancy:
		for _, saved := range readHead[[]savedLegacy](l) {
			c.family.bequeath(r.Key, []legacy{{saved.Array, loadCounts(saved.Counts), loadChannels(saved.Channels)}})
		}
	case recordMessage:
		head := readHead[savedMessage](l)
		if e, arg := l.message(head); l.err == nil {
			pe.sendWire(r, e, arg, head.Reply, head.Priority)
		}
	default:
		l.chare(kind, c, r)
	}
}

func (l *loader) rootOf(c *collection, head savedLedger) {
	if l.regroupings[c.ID] == nil {
		for _, mark := range head.Marks {
			c.casts.marks.PushBack(mark)
		}
		l.ledger(&c.circle, head)
	} else if slices.ContainsFunc(head.Partials, func(p savedPartial) bool { return p.At.stream() != marks }) {
		l.cannotResize(c, "an unfinished reduction")
	}
}

func (l *loader) cannotResize(c *collection, what string) {
	l.check(fmt.Errorf("a group of %s was saved with %s, so it can restart only with its %d members", c.typ.Name, what, l.savedSize(c.ID)))
}

func (n savedCount) stream() stream { return stream{n.Section, n.Tag} }

func loadWeight(w savedWeight) reduce.Weight { return reduce.Weight{Lo: w[0], Hi: w[1]} }

func loadCounts(saved []savedCount) (counts []count) {
	for _, n := range saved {
		counts = append(counts, count{n.stream(), n.Next})
	}
	return counts
}

func (l *loader) ledger(o *circle, head savedLedger) {
	o.ledger = &reduce.Ledger[stream]{First: l.pe.origin, Total: loadWeight(head.Total)}
	for _, saved := range head.Streams {
		account := &reduce.Stream{Next: saved.At.Next, Owed: loadWeight(saved.Owed)}
		for n, w := range saved.Changes {
			put(&account.Changes, n, loadWeight(w))
		}
		put(&o.ledger.Streams, saved.At.stream(), account)
	}
	for _, saved := range head.Partials {
		op, wires := l.partial(saved)
		if l.err != nil {
			return
		}
		p := o.begin(round{ID: o.coll.ID, Stream: saved.At.stream(), N: saved.At.Next}, op, saved.To)
		acc, err := op.Assemble(wires, saved.Words)
		l.check(err)
		p.acc, p.weight, p.members = acc, loadWeight(saved.Weight), saved.Members
	}
}

func (l *loader) partial(saved savedPartial) (op *reducer.Op, wires [][]byte) {
	switch {
	case saved.Lost != "":
		return reducer.Stale(saved.Lost), nil
	case saved.ToEntry == "":
		return reducer.Nothing(), nil // the elements that have passed a mark
	}
	e := l.userEntry(saved.ToEntry)
	if e == nil {
		return nil, nil
	}
	op, err := saved.Reducer.Resolve(e.Arg)
	for l.check(err) && len(wires) < saved.Values {
		wires = append(wires, l.wire(saved.Reducer.Contribution(e.Arg)))
	}
	return op, wires
}

func (v savedChannelValue) load() channelValue {
	if v.Portable != nil {
		return channelValue{portableValue, v.Portable}
	}
	return channelValue{v.Type, v.Wire}
}

func (l *loader) message(saved savedMessage) (e *Entry, arg []byte) {
	switch e, w := l.entry(saved.Entry), saved.Words; {
	case e != nil && e.Arg != nil:
		return e, l.wire(e.Arg)
	case e == entryChannel && len(w) == 4:
		v := saved.Value.load()
		h := channelHeader{Ref{ID(w[0]), w[1]}, int64(w[2]), w[3], v.Type}
		return e, slices.Concat(bytesOf(&h), v.Wire)
	case l.require(e == entryForget && len(w) == 1):
		return e, bytesOf(&w[0])
	}
	return nil, nil
}
