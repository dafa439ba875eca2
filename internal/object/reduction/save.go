package reduction

import (
	"slices"
	"strings"

	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/data/reducer"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/saved"
	"github.com/charmgo-hpc/charmgo/internal/protocol/reduce"
)

// In a quiescent job every partial result has reached the root, so only that is saved. And every
// member is in the same era, so eras are not saved: they start again.

// Save returns the root's account and its unfinished reductions, and announces their values.
func (n *Node) Save(w *saved.Writer) *saved.Ledger {
	head := &saved.Ledger{Total: SaveWeight(n.ledger.Total)}
	for _, s := range slices.DeleteFunc(n.streams(), Stream.IsReceipts) {
		account := n.ledger.Streams[s]
		stream := saved.Stream{At: Count{s, account.Next}.save(), Owed: SaveWeight(account.Owed)}
		for round, change := range account.Changes {
			mapx.Put(&stream.Changes, round, SaveWeight(change))
		}
		head.Streams = append(head.Streams, stream)
	}
	for _, p := range n.open.sorted() {
		values, words, err := p.Op.Split(p.value)
		w.Check(err)
		record := p.Save(w, values)
		record.At = Count{p.round.Stream, p.round.N}.save()
		record.Weight, record.Members, record.Words = SaveWeight(p.weight), p.members, words
		head.Partials = append(head.Partials, record)
		if p.round.Stream != Marks {
			w.List("unfinished reduction", n.cfg.State, 0)
		}
	}
	return head
}

// Load is the inverse of Save.
func (n *Node) Load(r *saved.Reader, head *saved.Ledger) {
	n.ledger = &reduce.Ledger[Stream]{First: n.cfg.First, Total: LoadWeight(head.Total)}
	for _, stream := range head.Streams {
		account := &reduce.Stream{Next: stream.At.Next, Owed: LoadWeight(stream.Owed)}
		for round, change := range stream.Changes {
			mapx.Put(&account.Changes, round, LoadWeight(change))
		}
		mapx.Put(&n.ledger.Streams, StreamOf(stream.At), account)
	}
	for _, record := range head.Partials {
		spec, values := LoadSpec(r, record)
		if r.Err() != nil {
			return
		}
		p := n.begin(Round{ID: n.cfg.ID, Stream: StreamOf(record.At), N: record.At.Next}, spec)
		value, err := spec.Op.Assemble(values, record.Words)
		r.Check(err)
		p.value = value
		p.count(LoadWeight(record.Weight), record.Members)
	}
}

const forLostFuture = " for a Future from before the restart (its checkpoint did not save futures)"

// Save returns the record of some contributions, and announces them. It takes their type from the
// callback's entry, which every process knows. Those for a future stay in wire form.
func (s Spec) Save(w *saved.Writer, values [][]byte) saved.Partial {
	record := saved.Partial{Reducer: s.Op.Name(), To: s.To}
	entry, arg := w.Entries.Called(s.To)
	if s.To.Mode() == ident.ModeFuture && !strings.HasSuffix(s.Op.String(), forLostFuture) {
		var err error
		record.Op, err = s.Op.Describe()
		w.Check(err)
		record.Wires = values
		return record
	}
	if arg == nil {
		if s.To != (ident.Callback{}) {
			record.Lost = strings.TrimSuffix(s.Op.String(), forLostFuture) + forLostFuture
		}
		return record
	}
	record.ToEntry, record.Values = entry, len(values)
	for _, value := range values {
		w.AnnounceWire(record.Reducer.Contribution(arg), value)
	}
	return record
}

// LoadSpec is the inverse of Spec.Save.
func LoadSpec(r *saved.Reader, record saved.Partial) (spec Spec, values [][]byte) {
	switch {
	case record.Lost != "":
		return Spec{reducer.Stale(record.Lost), record.To}, nil
	case record.Op != nil:
		op, err := r.DescribedReducer(&record)
		r.Check(err)
		return Spec{op, record.To}, record.Wires
	case record.ToEntry == "": // a reserved stream
		return Spec{reducer.Nothing(), record.To}, nil
	}
	arg, err := r.Entries.Argument(record.ToEntry)
	if !r.Check(err) {
		return Spec{}, nil
	}
	op, err := r.Reducer(record.Reducer, arg)
	for r.Check(err) && len(values) < record.Values {
		values = append(values, r.Wire(record.Reducer.Contribution(arg)))
	}
	return Spec{op, record.To}, values
}

// SaveWeight returns w as records have it.
func SaveWeight(w reduce.Weight) saved.Weight { return saved.Weight{w.Lo, w.Hi} }

// LoadWeight is the inverse of SaveWeight.
func LoadWeight(w saved.Weight) reduce.Weight { return reduce.Weight{Lo: w[0], Hi: w[1]} }

// StreamOf returns the stream of a saved count.
func StreamOf(n saved.Count) Stream { return Stream{n.Section, n.Tag} }

func (n Count) save() saved.Count {
	return saved.Count{Section: n.Stream.Section, Tag: n.Stream.Tag, Next: n.Next}
}

// Save appends the counts to records.
func (c Counts) Save(records []saved.Count) []saved.Count {
	for _, n := range c {
		if !n.Stream.IsReceipts() {
			records = append(records, n.save())
		}
	}
	return records
}

// LoadCounts returns the saved counts that are in sections, or those that are not.
func LoadCounts(records []saved.Count, inSections bool) (counts Counts) {
	for _, n := range records {
		if StreamOf(n).InSection() == inSections {
			counts.Next(StreamOf(n), n.Next)
		}
	}
	return counts
}
