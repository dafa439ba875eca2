package object

import (
	"fmt"
	"maps"
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/reduction"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// Name names one of c's chares, as in Cell[3,4].
func (c *Collection) Name(r ident.Ref) string {
	if c.typ == nil {
		return c.called
	}
	return string(r.AppendIndex([]byte(c.typ.Name), c.Shape))
}

// MethodName names a method of one of c's chares, as in Cell[3,4].Step.
func (c *Collection) MethodName(r ident.Ref, e *Entry) string {
	if c.typ == nil {
		return c.Name(r)
	}
	return c.Name(r) + "." + e.Method
}

func (pe *PE) running() string {
	if pe.current == nil {
		return ""
	}
	return pe.current.String()
}

// Report gathers what waits on a PE, for the report of a deadlock. Of each topic it keeps a few
// lines and counts the rest, so that a million held messages do not hide one unfinished reduction.
type Report struct {
	lines  []string
	topics []string
	count  map[string]int
}

const linesPerTopic = 3

// Add counts one more of a topic, such as "held messages". It calls line only if that is shown.
func (r *Report) Add(topic string, line func() string) {
	if r.count[topic] == 0 {
		r.topics = append(r.topics, topic)
	}
	mapx.Put(&r.count, topic, r.count[topic]+1)
	if r.count[topic] <= linesPerTopic {
		r.lines = append(r.lines, line())
	}
}

// AddCovered is Add for work that may have a token. That of a Finish is a topic of its own, so
// that the report always shows what each waits for.
func (r *Report) AddCovered(t sched.Token, topic string, line func() string) {
	if !t.Covered() {
		r.Add(topic, line)
		return
	}
	r.Add(topic+" in a Finish", func() string { return fmt.Sprintf("%s, which holds up %v", line(), t) })
}

// AddReductions adds the unfinished reductions of a node, given the name of each culprit's key.
func (r *Report) AddReductions(n *reduction.Node, name func(key uint64) string) {
	for p := range n.Unfinished {
		r.Add("unfinished reductions", func() string {
			line := fmt.Sprintf("%s is unfinished, with %d contributions", p.Name, p.Members)
			if p.Culprits != nil {
				line += "; it waits for " + p.Culprits.Describe(name)
			}
			return line
		})
	}
}

// waiting lists what waits on the PE, a line each.
func (pe *PE) waiting() []string {
	defer pe.SeatMembers()()
	var r Report
	for _, c := range pe.threads.started {
		r.AddCovered(c.thread.token, "waiting methods", c.describeWait)
	}
	for c := range pe.Collections {
		c.report(&r)
	}
	for ch := range pe.singles.all {
		ch.reportHeld(&r)
	}
	pe.futures.reportThens(&r)
	for _, report := range pe.hooks.report {
		report(&r)
	}
	for _, topic := range r.topics {
		if more := r.count[topic] - linesPerTopic; more > 0 {
			r.lines = append(r.lines, fmt.Sprintf("and %d more %s", more, topic))
		}
	}
	return r.lines
}

func (c *Context) describeWait() string {
	what := c.thread.waitsFor
	if c.thread.finish != nil {
		what = c.thread.finish.String()
	}
	return fmt.Sprintf("%v waits for %s", c, what)
}

func (c *Collection) report(r *Report) {
	name := func(key uint64) string { return c.Name(ident.Ref{ID: c.ID, Key: key}) }
	c.withRoot(func(root *Collection) { r.AddReductions(&root.reductions, name) })
	c.reportEnding(r)
	for _, ch := range c.live {
		ch.reportHeld(r)
		switch log := &c.broadcasts.log; {
		case ch.Gone():
		case ch.IsGuest():
			r.Add("elements that are not members yet", func() string { return fmt.Sprintf("%v is not a member until DoneInserting", ch) })
		default:
			if next := c.broadcasts.pastAdmissions(ch.Cursor); next < log.End() && log.At(next).kind != logEnd {
				r.AddCovered(c.broadcasts.firstToken(next), "held broadcasts", func() string { return fmt.Sprintf("%v holds a broadcast of %s", ch, log.At(next).name()) })
			}
		}
	}
	if c != c.sites.arrays[0] {
		return
	}
	for m := range c.sites.allParked {
		r.AddCovered(m.Token, "parked messages", func() string {
			to := addressOf(m).ref()
			return fmt.Sprintf("a message for %s is parked until %s is inserted", c.pe.program.entries[m.Label].Name(), c.pe.Collection(to.ID).Name(to))
		})
	}
}

func (e *logEntry) name() string {
	if e.entry == nil {
		return "the runtime"
	}
	return e.entry.Name()
}

func (ch *Chare) reportHeld(r *Report) {
	pe := ch.coll.pe
	if ch.extra != nil && ch.extra.ending.Covered() {
		r.AddCovered(ch.extra.ending, "calls of Destroy", func() string { return fmt.Sprintf("%v cannot end until its methods have returned", ch) })
	}
	for _, m := range ch.held.all() {
		r.AddCovered(m.token, "held messages", func() string {
			e := pe.program.entries[m.Label]
			if e.Want != nil && ch.flags&unborn == 0 {
				return fmt.Sprintf("%v holds a message for %s with tag %d, and wants tag %d", ch, e.Name(), e.Tag(&pe.plain, m.Arg), e.Want(ch.state))
			}
			return fmt.Sprintf("%v holds a message for %s", ch, e.Name())
		})
	}
}

// duplicate describes an insert that waits for its index to be free, if any does.
func (pe *PE) duplicate() string {
	all := pe.collections.parkedInserts
	if len(all) == 0 {
		return ""
	}
	to := slices.MinFunc(slices.Collect(maps.Keys(all)), ident.Ref.Compare)
	return fmt.Sprintf("duplicate insert: %s was inserted from PE %d with %s, but it exists already",
		pe.Collection(to.ID).Name(to), addressOf(all[to]).sender(), pe.program.entries[all[to].Label].Name())
}

// warnOfDuplicates is for a job that ended before quiescence could tell a duplicate from an
// insert that has overtaken a Destroy.
func (p *Process) warnOfDuplicates(stopped bool) {
	if !stopped || p.job.Node.Result().Err != nil || p.job.Simulated {
		return
	}
	for _, pe := range p.pes {
		if text := pe.duplicate(); text != "" {
			p.job.Log.Warn().Int("pe", pe.id).Msg(text)
		}
	}
}

// fault describes a state that only a mistake can leave in a quiescent job.
func (pe *PE) fault() string {
	if text := pe.duplicate(); text != "" {
		return text
	}
	for _, fault := range pe.hooks.fault {
		if text := fault(); text != "" {
			return text
		}
	}
	return pe.stuckEnd()
}
