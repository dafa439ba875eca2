package object

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/data/reducer"
)

// stream names a sequence of reductions. The zero stream is the untagged one.
type stream struct {
	Section uint64 // 0 for the whole array
	Tag     int64
}

// marks is the stream in which elements report passing the log's marks.
var marks = stream{Section: 1<<64 - 1}

func (s stream) compare(t stream) int {
	return cmp.Or(cmp.Compare(s.Section, t.Section), cmp.Compare(s.Tag, t.Tag))
}

// count is an element's next reduction in a stream.
type count struct {
	Stream stream
	Next   uint64
}

func (n count) inSection() bool { return n.Stream.Section != 0 }

// round names one reduction.
type round struct {
	ID     ID
	Stream stream
	N      uint64
	Member uint64 // only where one member of a section waits for the result
}

// Contribution says which reduction a value is for.
type Contribution struct {
	Op      *reducer.Op
	To      Callback
	Tag     int64
	Section Section // zero for the whole array
}

var entryAllreduced = builtin("the result of Allreduce")

func init() {
	entryAllreduced.runs(func(c *Context, arg []byte) {
		r, value := open[round](arg)
		r.Member = c.chare.Key
		pe, kept := c.pe, bytes.Clone(value)
		pe.s.Defer(task(func() { pe.wakeAll(r, kept) }))
	})
	handlers[kindAllreduced] = func(pe *PE, _ uint16, body []byte) { pe.wakeAll(open[round](body)) }
	handlers[kindLeave] = (*PE).onLeave
}

// count returns the address of ch's count in s, valid until its next call.
func (ch *Chare) count(s stream) *uint64 {
	if s == (stream{}) {
		return &ch.Count
	}
	x := ch.more()
	i, ok := slices.BinarySearchFunc(x.Counts, s, func(n count, s stream) int { return n.Stream.compare(s) })
	if !ok {
		x.Counts = slices.Insert(x.Counts, i, count{s, ch.coll.pe.origin})
	}
	return &x.Counts[i].Next
}

func (ch *Chare) nextRound(s stream) round {
	n := ch.count(s)
	*n++
	return round{ID: ch.ID, Stream: s, N: *n - 1}
}

func (ch *Chare) takeSectionCounts() []count {
	all := ch.extra.Counts
	first := slices.IndexFunc(all, count.inSection)
	if first < 0 {
		return nil
	}
	ch.extra.Counts = all[:first:first]
	return all[first:]
}

// Contribute adds the running element's part to its next reduction.
func (c *Context) Contribute(part *Contribution, value []byte) {
	c.Check().checkCallback(part.To)
	c.contribute(part, value, nil)
}

// Allreduce contributes, and waits for the result.
func (c *Context) Allreduce(part *Contribution, value []byte) []byte {
	c.mayWait("Allreduce")
	part.To = Callback{Entry: modeWaiters}
	c.contribute(part, value, c)
	return c.wait("Allreduce")
}

func (c *Context) contribute(part *Contribution, value []byte, waiter *Context) {
	pe, ch := c.pe, c.chare
	switch {
	case ch.ID.class() < classArray:
		pe.s.Abortf("only an element of an array or a member of a group can contribute to a reduction")
	case part.Op == nil:
		pe.s.Abort(errZero("Reducer"))
	case part.Section.Number != 0:
		pe.contributeToSection(ch, part, value, waiter)
	case ch.guest() != nil:
		g := ch.guest()
		g.Deferred = append(g.Deferred, deferred{part.Tag, ch.Weight, part.Op.Spec(), part.To, bytes.Clone(value), waiter})
	default:
		r := ch.nextRound(stream{Tag: part.Tag})
		pe.expectResult(r, waiter)
		ch.coll.circle.add(r, part.Op, part.To, ch.Key, ch.Weight, value)
	}
}

func (pe *PE) expectResult(r round, waiter *Context) {
	if waiter != nil {
		put(&pe.allreduces, r, append(pe.allreduces[r], waiter))
	}
}

func (pe *PE) wakeAll(r round, value []byte) {
	waiters := pe.allreduces[r]
	delete(pe.allreduces, r)
	for _, c := range waiters {
		c.wake(value)
	}
}

// leaving tells the root of a member's death. Its counts follow.
type leaving struct {
	ID ID
	standing
}

// retire takes a dead member out of the reductions that it had not reached.
func (c *collection) retire(ch *Chare) {
	c.drop(ch)
	var counts []byte
	if ch.extra != nil && len(ch.extra.Counts) > 0 {
		counts = pack(c.pe, &ch.extra.Counts)
	}
	send(c.pe, envelope{to: c.root, kind: kindLeave}, leaving{c.ID, ch.standing}, counts)
}

func (pe *PE) onLeave(_ uint16, body []byte) {
	l, rest := open[leaving](body)
	c := pe.known(l.ID, kindLeave, 0, body)
	if c == nil {
		return
	}
	next := map[stream]uint64{{}: l.Count, marks: c.markAfter(l.Cursor)}
	for _, n := range unpack[[]count](pe, rest) {
		next[n.Stream] = n.Next
	}
	c.circle.ledger.Leave(l.Weight, next)
	c.circle.finishAll()
}
