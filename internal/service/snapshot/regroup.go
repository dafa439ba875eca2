package snapshot

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/data/checkpoint"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/reduction"
	"github.com/charmgo-hpc/charmgo/internal/object/saved"
)

// A group that restarts with another number of members starts its broadcasts and reductions
// afresh. New member i of n takes over the saved members j with j mod n = i.
//
// A channel's ends belong to their indices, and its peer goes on counting. So those of a member
// that vanishes are kept as remains, until a later restart brings its index back.

// A regrouping gathers the saved members that this PE's new one takes over.
type regrouping struct {
	member *object.Chare // nil on a PE that has none
	method reflect.Value // Regroup
	states reflect.Value // a []T
	logEnd uint64        // of the saved log, which is dropped
}

func (l *loader) savedSize(group *object.Collection) uint64 {
	if group.ID.Class() == ident.ClassNodeGroup {
		return uint64(l.manifest.Processes)
	}
	return uint64(l.manifest.PEs)
}

// regroup makes this PE's member of a resized group.
func (l *loader) regroup(c *object.Collection, logEnd uint64) {
	t, was, now := c.Type().Plan.Type, l.savedSize(c), c.Size()
	method, ok := regroupMethod(t)
	if !ok {
		l.r.Check(fmt.Errorf("a group of %s had %d members and would now have %d, which needs this method:\n\tfunc (g *%[1]s) Regroup(c *chare.Ctx, saved []%[1]s)",
			c.Type().Name, was, now))
		return
	}
	g := &regrouping{member: c.StartAfresh(), method: method.Func, logEnd: logEnd}
	l.regroupings[c.ID] = g
	if g.member != nil {
		n := int((was + now - 1 - g.member.Key) / now)
		g.states = reflect.MakeSlice(reflect.SliceOf(t), n, n)
		l.chares = append(l.chares, g.member)
	}
}

func (l *loader) cannotResize(c *object.Collection, what string) {
	l.r.Check(fmt.Errorf("a group of %s was saved with %s, so it can restart only with its %d members", c.Type().Name, what, l.savedSize(c)))
}

func (l *loader) checkFormerLedger(c *object.Collection, head *saved.Ledger) {
	if slices.ContainsFunc(head.Partials, func(p saved.Partial) bool { return reduction.StreamOf(p.At) != reduction.Marks }) {
		l.cannotResize(c, "an unfinished reduction")
	}
}

// formerMember hands a saved member to the one that takes it over.
func (l *loader) formerMember(g *regrouping, key uint64, head saved.Chare) {
	c := g.member.Collection()
	n := key / c.Size()
	switch {
	case !l.r.Require(n < uint64(g.states.Len())):
	case head.Cursor < g.logEnd:
		l.cannotResize(c, "a held broadcast")
	default:
		l.memberChannels(c, key, head.Channels)
		head.Channels = nil
		// Its counts in sections belong to its index. A section that loses an index cannot be used again.
		head.Counts = slices.DeleteFunc(head.Counts, func(c saved.Count) bool { return n > 0 || !reduction.StreamOf(c).InSection() })
		g.member.Absorb(head, l.r)
		l.r.Value(checkpoint.Value{Plan: c.Type().Plan, At: raw.Pointer{At: g.states.Index(int(n)).Addr().UnsafePointer()}})
	}
}

// memberChannels gives a group's index its ends of channels, whether or not it has a member now.
func (l *loader) memberChannels(c *object.Collection, key uint64, ends []saved.Channel) {
	if len(ends) == 0 {
		return
	}
	if key < c.Size() {
		if g := l.regroupings[c.ID]; l.r.Require(g != nil) {
			g.member.Absorb(saved.Chare{Channels: ends}, l.r)
		}
		return
	}
	c.LoadRemains(l.r, key, []saved.Legacy{{Array: c.ID, Channels: ends}})
	for _, end := range ends {
		if n := len(end.Buffer); n > 0 {
			mapx.Put(&l.unread, c.Type().Name, l.unread[c.Type().Name]+n)
		}
	}
}

// warnOfUnread tells of values that the program may be counting on, and that nothing can receive.
func (s *Service) warnOfUnread(unread map[string]int) {
	for typ, n := range mapx.Sorted(unread) {
		s.pe.Job().Log.Warn().Msgf("members that a group of %s no longer has left %d Channel values unread; they are kept for a restart that has those members again", typ, n)
	}
}

// run calls Regroup, as an entry that has no label of its own.
func (g *regrouping) run() {
	typ := g.member.Collection().Type()
	g.member.Invoke(&object.Entry{Type: typ, Method: "Regroup", Invoke: func(c *object.Context, call object.Call) {
		g.method.Call([]reflect.Value{reflect.NewAt(typ.Plan.Type, call.State.At), reflect.ValueOf(c).Convert(g.method.Type().In(1)), g.states})
	}}, nil)
}
