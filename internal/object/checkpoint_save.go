package object

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"runtime"
	"slices"
	"strings"

	"github.com/charmgo-hpc/charmgo/internal/data/checkpoint"
	"github.com/charmgo-hpc/charmgo/internal/data/codec"
	"github.com/charmgo-hpc/charmgo/internal/data/reducer"
	"github.com/charmgo-hpc/charmgo/internal/protocol/reduce"
)

// A saver writes one PE's part. It runs beside the PE, so it only reads the PE's data. After its
// first error it writes nothing.
type saver struct {
	pe     *PE
	file   *checkpoint.Writer
	values []checkpoint.Value // announced by the record being built
	reply  stepReply
	err    error
}

func (s *saver) check(err error) {
	if s.err == nil {
		s.err = err
	}
}

func (s *saver) write(request *stepRequest) (err error) {
	pe := s.pe
	if s.file, err = checkpoint.Create(request.Dir, request.Manifest.ID, pe.id); err != nil {
		return err
	}
	defer s.file.Close()
	if pe.id == 0 {
		s.shared(request)
	}
	for _, c := range sorted(pe.collections) {
		s.collection(c)
	}
	for number, section := range sorted(pe.sections.byNumber) {
		if o := &section.circle; o.ledger != nil {
			key := checkpoint.Key{Kind: recordSection, Collection: uint64(section.Array), Index: number}
			s.count("section", o.coll.typ.Plan, s.record(key, checkpoint.ValueOf(s.ledger(o, nil, section.all))))
		}
	}
	for _, slot := range pe.singles.slots.all {
		if slot.chare != nil {
			s.chare(slot.chare)
		}
	}
	for _, r := range slices.SortedFunc(maps.Keys(pe.singles.foreign), Ref.compare) {
		s.chare(pe.singles.foreign[r])
	}
	if s.err != nil {
		return s.err
	}
	part, err := s.file.Finish()
	put(&s.reply.Parts, pe.id, part)
	return err
}

func (r Ref) compare(other Ref) int {
	return cmp.Or(cmp.Compare(r.ID, other.ID), cmp.Compare(r.Key, other.Key))
}

func keyOf(kind uint32, r Ref) checkpoint.Key {
	return checkpoint.Key{Kind: kind, Collection: uint64(r.ID), Index: r.Key}
}

// record writes head and the values that it announced, and returns their size.
func (s *saver) record(key checkpoint.Key, head ...checkpoint.Value) (bytes int64) {
	if s.values = slices.Insert(s.values, 0, head...); s.err == nil {
		bytes, s.err = s.file.Write(key, s.values...)
	}
	clear(s.values)
	s.values = s.values[:0]
	return bytes
}

func (s *saver) count(kind string, of *codec.Plan, bytes int64) {
	s.reply.list(checkpoint.Item{Kind: kind, Type: of.Type.String(), Count: 1, Bytes: bytes})
}

// announce adds a value that is kept in wire form to the record being built.
func (s *saver) announce(plan *codec.Plan, wire []byte) {
	at := reflect.New(plan.Type).UnsafePointer()
	s.check(codec.DecodeState(plan, wire, at))
	s.values = append(s.values, checkpoint.Value{Plan: plan, At: at})
}

// shared writes what every PE has.
func (s *saver) shared(request *stepRequest) {
	pe := s.pe
	s.record(checkpoint.Key{Kind: recordRun}, checkpoint.ValueOf(&request.Run))
	s.count("root", pe.saving.root.Plan, s.record(checkpoint.Key{Kind: recordRoot}, pe.saving.root))
	seen := map[string]int{}
	for i, plan := range pe.program.readonlies {
		head := savedReadonly{plan.Name(), seen[plan.Name()], i}
		seen[head.Type]++
		setting := pe.process.readonlies[i].value.Load()
		if setting == nil {
			continue
		}
		if setting.Decoded != nil {
			s.values = append(s.values, checkpoint.Value{Plan: plan, At: reflect.ValueOf(setting.Decoded).UnsafePointer()})
		} else {
			s.announce(plan, setting.Wire)
		}
		s.count("readonly", plan, s.record(checkpoint.Key{Kind: recordReadonly}, checkpoint.ValueOf(&head)))
	}
	for _, first := range sorted(pe.collections) {
		if first.family.members[0] == first {
			for _, c := range first.family.members {
				s.describe(c, request.Cursors)
			}
		}
	}
}

func placementName(f PlacementFunc) string {
	return runtime.FuncForPC(reflect.ValueOf(f).Pointer()).Name()
}

func (s *saver) describe(c *collection, cursors map[ID]uint64) {
	log := &c.casts.log
	needed, ok := cursors[c.ID]
	if !ok {
		needed = log.End()
	}
	head := savedCollection{
		Type: c.typ.Plan.Name(), Shape: c.Shape, BoundTo: c.BoundTo, Placement: c.Placement, Sparse: c.Sparse,
		Balanced: c.Balanced, InsertEpoch: c.inserts.epoch, FirstCast: log.First(),
	}
	if c.Placement >= firstCustom {
		head.PlacementFunc = placementName(s.pe.program.placements[c.Placement-firstCustom])
	}
	for n := log.First(); n < log.End(); n++ {
		var saved savedCast
		switch entry := log.At(n); {
		case entry.admission != nil:
			saved = savedCast{Admission: true, Epoch: entry.admission.Epoch, Joins: saveCounts(entry.admission.Joins)}
		case entry.what == castMark:
			saved.Mark, _ = open[uint64](entry.arg)
		case n < needed || entry.what == castAdmission:
			saved.Spent = true
		default:
			saved.Entry = entry.entry.stable
			s.announce(entry.entry.Arg, entry.arg)
		}
		head.Casts = append(head.Casts, saved)
	}
	kind := map[class]string{classArray: "array", classGroup: "group", classNodeGroup: "node group"}[c.ID.class()]
	s.count(kind, c.typ.Plan, s.record(keyOf(recordCollection, Ref{ID: c.ID}), checkpoint.ValueOf(&head)))
}

// collection writes this PE's share of c.
func (s *saver) collection(c *collection) {
	if c.circle.ledger != nil {
		var marked []uint64
		for i := range c.casts.marks.Len() {
			marked = append(marked, c.casts.marks.At(i))
		}
		s.record(keyOf(recordLedger, Ref{ID: c.ID}), checkpoint.ValueOf(s.ledger(&c.circle, marked, nil)))
	}
	if n := c.inserts.guests; n > 0 {
		s.record(keyOf(recordGuests, Ref{c.ID, n}))
	}
	for _, ch := range c.live {
		s.chare(ch)
	}
	if c.family.members[0] != c {
		return
	}
	for _, rec := range sorted(c.family.records) {
		s.parked(rec.Parked)
	}
	for key, site := range sorted(c.family.sites) {
		if s.parked(site.lodged); len(site.legacy) == 0 {
			continue
		}
		var head []savedLegacy
		for _, l := range site.legacy {
			head = append(head, savedLegacy{l.Array, saveCounts(l.Counts), s.channels(l.Channels, c.typ.Plan)})
		}
		kind := recordLegacy
		if c.family.host(key) == nil {
			kind = recordVacancy
		}
		s.record(keyOf(kind, Ref{c.ID, key}), checkpoint.ValueOf(&head))
	}
}

func saveWeight(w reduce.Weight) savedWeight { return savedWeight{w.Lo, w.Hi} }

func saveCounts(counts []count) (saved []savedCount) {
	for _, n := range counts {
		saved = append(saved, savedCount{n.Stream.Section, n.Stream.Tag, n.Next})
	}
	return saved
}

func (s *saver) ledger(o *circle, marked, members []uint64) *savedLedger {
	head := &savedLedger{Total: saveWeight(o.ledger.Total), Marks: marked, Members: members}
	for _, key := range slices.SortedFunc(maps.Keys(o.ledger.Streams), stream.compare) {
		account := o.ledger.Streams[key]
		saved := savedStream{At: savedCount{key.Section, key.Tag, account.Next}, Owed: saveWeight(account.Owed)}
		for n, w := range account.Changes {
			put(&saved.Changes, n, saveWeight(w))
		}
		head.Streams = append(head.Streams, saved)
	}
	for _, p := range o.open.sorted() {
		wires, words, err := p.op.Split(p.acc)
		s.check(err)
		saved := s.partial(p.op, p.to, wires)
		saved.At = savedCount{p.round.Stream.Section, p.round.Stream.Tag, p.round.N}
		saved.Weight, saved.Members, saved.Words = saveWeight(p.weight), p.members, words
		if head.Partials = append(head.Partials, saved); p.round.Stream != marks {
			s.count("unfinished reduction", o.coll.typ.Plan, 0)
		}
	}
	return head
}

const forLostFuture = " for a Future from before the restart (futures are not saved)"

// partial takes the type of the values from the callback's entry, which every process knows.
func (s *saver) partial(op *reducer.Op, to Callback, wires [][]byte) savedPartial {
	saved := savedPartial{Reducer: op.Name(), To: to}
	e := s.pe.callbackEntry(to)
	if e == nil {
		if to != (Callback{}) {
			saved.Lost = strings.TrimSuffix(op.String(), forLostFuture) + forLostFuture
		}
		return saved
	}
	saved.ToEntry, saved.Values = e.stable, len(wires)
	for _, wire := range wires {
		s.announce(saved.Reducer.Contribution(e.Arg), wire)
	}
	return saved
}

func (s *saver) chare(ch *Chare) {
	if s.err != nil {
		return
	}
	bags, _ := ch.packed()
	head := savedChare{Cursor: ch.Cursor, Count: ch.Count, Weight: saveWeight(ch.Weight), Load: ch.load, Counts: saveCounts(bags.Counts)}
	if g := bags.Guest; g != nil {
		head.Guest, head.GuestEpoch = true, g.Epoch
		for _, d := range g.Deferred {
			head.Deferred = append(head.Deferred, s.deferred(d))
		}
	}
	plan := ch.coll.typ.Plan
	if ch.flags&ghost != 0 {
		s.record(keyOf(recordGhost, ch.Ref), checkpoint.ValueOf(&head))
		return
	}
	if bags.Sync != nil {
		head.Resume = s.pe.program.byHash[bags.Sync.Resume].stable
	}
	head.Channels = s.channels(bags.Channels, plan)
	for _, m := range bags.Held {
		head.Held = append(head.Held, s.message(s.pe.program.byHash[m.Entry], m.Arg, m.Reply, 0))
		s.count("held message", plan, 0)
	}
	kind, listed := recordElement, "element"
	if ch.InGroup() {
		listed = "group member"
	} else if !ch.InArray() {
		kind, listed, head.Type = recordSingle, "single chare", plan.Name()
	}
	s.values = append(s.values, checkpoint.Value{Plan: plan, At: ch.state})
	if s.count(listed, plan, s.record(keyOf(kind, ch.Ref), checkpoint.ValueOf(&head))); s.err != nil {
		s.err = fmt.Errorf("saving %v: %w", ch, s.err)
	}
}

func (s *saver) channels(ends []*channel, of *codec.Plan) (all []savedChannel) {
	for _, end := range ends {
		saved := savedChannel{Peer: end.Peer, Tag: end.Tag, Sent: end.Sent, Received: end.Received}
		for n, v := range end.Buffer {
			put(&saved.Buffer, n, s.channelValue(v))
			s.count("channel value", of, 0)
		}
		all = append(all, saved)
	}
	return all
}

func (s *saver) deferred(d deferred) (saved savedPartial) {
	if d.Reducer != nil {
		op, err := reducer.FromSpec(d.Reducer)
		if s.check(err); err != nil {
			return saved
		}
		saved = s.partial(op, d.Callback, [][]byte{d.Value})
		saved.Members = 1
	}
	saved.At.Tag, saved.Weight = d.Tag, saveWeight(d.Weight)
	return saved
}

func (s *saver) channelValue(v channelValue) savedChannelValue {
	if v.Type == portableValue {
		return savedChannelValue{Portable: v.Wire}
	}
	plan := codec.ByHash(v.Type)
	if plan == nil {
		return savedChannelValue{Type: v.Type, Wire: v.Wire}
	}
	portable, err := codec.ToPortable(plan, v.Wire)
	s.check(err)
	return savedChannelValue{Portable: portable}
}

func (s *saver) message(e *Entry, arg []byte, reply Ref, priority int64) savedMessage {
	saved := savedMessage{Entry: e.stable, Reply: reply, Priority: priority}
	switch {
	case e.Arg != nil:
		s.announce(e.Arg, arg)
	case e == entryChannel:
		h, wire := open[channelHeader](arg)
		saved.Words = []uint64{uint64(h.From.ID), h.From.Key, uint64(h.Tag), h.N}
		saved.Value = s.channelValue(channelValue{h.Type, wire})
	case e == entryForget:
		number, _ := open[uint64](arg)
		saved.Words = []uint64{number}
	default:
		s.check(fmt.Errorf("a message for %s cannot be saved", e.Name()))
	}
	return saved
}

func (s *saver) parked(messages []message) {
	for _, m := range messages {
		arg, reply := m.body[refBytes:], Ref{}
		if m.kind == kindCall {
			reply, arg = open[Ref](arg)
		}
		head := s.message(s.pe.program.entries[m.label], arg, reply, m.priority)
		s.count("parked message", s.pe.collections[m.ref().ID].typ.Plan, s.record(keyOf(recordMessage, m.ref()), checkpoint.ValueOf(&head)))
	}
}
