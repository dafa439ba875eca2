package sched

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
)

const (
	// urgent is the priority of an inquiry's messages, which must pass any backlog.
	urgent = math.MinInt64
	// answerGrace is how late a PE's answer may be before the warning goes without it.
	answerGrace = time.Second
	// A topic is named again only for a wait that is this many times as long.
	repeatFactor = 16

	shownReasons = 8
	shownPEs     = 4
)

// question is what an inquiry is about.
type question struct {
	headline string        // with a %v for the age
	age      time.Duration // of the wait
	idle     bool          // the job is, so timers and waiting methods matter
	stands   func() bool   // the wait has not ended
}

// inquiry is how PE 0 finds what a long wait is for. It asks every PE directly, since a wave
// would be held up by the very PEs that matter. Quiescence does not count its messages.
type inquiry struct {
	pe *PE

	question
	serial   uint64
	answered []bool // by PE
	missing  int
	deadline *Timer
	findings []*finding
	byTopic  map[string]*finding
	waiting  string // lines from PE.Report

	named map[mention]time.Duration // the age of the wait at each one's last warning
}

// mention is a topic as the reason for one kind of wait.
type mention struct{ headline, topic string }

// finding is a reason, as the lowest PE that has its topic gave it.
type finding struct {
	Reason
	pe, morePEs int
}

// start holds an inquiry, unless the last one still has time for its answers.
func (q *inquiry) start(about question) {
	p := q.pe
	if q.deadline.pending() {
		return
	}
	serial := q.serial + 1
	*q = inquiry{pe: p, question: about, serial: serial, answered: make([]bool, p.node.pes), missing: p.node.pes, named: q.named}
	q.deadline = p.InBackground(p.node.samplingTime()+answerGrace, Func(func() {
		if q.serial == serial {
			q.conclude()
		}
	}))

	b := p.ReserveAll(Head(kindProbe, gatherReasons), questionBytes, urgent)
	PutWord(b, 0, serial)
	PutWord(b, 1, 0)
	if about.idle {
		PutWord(b, 1, 1)
	}
	p.Hurry(true)
	p.Commit()
	p.Hurry(false)
	for range p.node.pes {
		p.uncountSent()
	}
}

func (q *inquiry) onAnswer(b []byte) {
	if Word(b, 0) != q.serial {
		return
	}
	pe := int(Word(b, 1))
	reasons, waiting := decodeReasons(string(b[answerBytes:]))
	for _, r := range reasons {
		q.add(pe, r)
	}
	if strings.Count(q.waiting, "\n") < reportLines {
		q.waiting += waiting
	}
	q.answered[pe] = true
	q.missing--
	if q.missing == 0 { // even after the deadline, since a late answer may be the one that matters
		q.pe.Stop(q.deadline)
		q.conclude()
	}
}

func (q *inquiry) add(pe int, r Reason) {
	f := q.byTopic[r.Topic]
	if f == nil {
		f = &finding{Reason: r, pe: pe}
		mapx.Put(&q.byTopic, r.Topic, f)
		q.findings = append(q.findings, f)
		return
	}
	f.morePEs++
	f.samples += r.samples
	if pe < f.pe {
		f.pe = pe
		f.Text = r.Text
	}
}

// conclude warns, if the wait goes on and there is something new to say of it.
func (q *inquiry) conclude() {
	if !q.stands() {
		return
	}
	var text strings.Builder
	news := false
	for _, r := range q.reasons() {
		text.WriteString("  " + r.Text + "\n")
		if m := (mention{q.headline, r.Topic}); q.named[m] <= q.age/repeatFactor {
			mapx.Put(&q.named, m, q.age)
			news = true
		}
	}
	if news {
		q.pe.node.cfg.Log.Warn().Msgf("%s; that is normal if what follows is meant to take so long (+warn-after sets the limit):\n%s",
			fmt.Sprintf(q.headline, q.age), strings.TrimSuffix(text.String()+q.waiting, "\n"))
	}
}

// reasons returns the findings, with those that are certain before the busiest entries, and
// then the PEs that have not answered.
func (q *inquiry) reasons() []Reason {
	rank := func(f *finding) int { return cmp.Or(f.samples, math.MaxInt) }
	slices.SortFunc(q.findings, func(a, b *finding) int { return cmp.Or(rank(b)-rank(a), a.pe-b.pe, cmp.Compare(a.Topic, b.Topic)) })
	var all []Reason
	for _, f := range q.findings[:min(len(q.findings), shownReasons)] {
		where := fmt.Sprint("PE ", f.pe)
		if f.morePEs > 0 {
			where += fmt.Sprintf(" and %d more", f.morePEs)
		}
		all = append(all, Reason{Topic: f.Topic, Text: where + ": " + f.Text})
	}
	all = append(all, q.silent()...)
	if len(all) == 0 {
		all = append(all, Reason{Topic: "transit", Text: fmt.Sprintf("messages are in transit, or were lost because two goroutines used %s at once, which go build -race finds", q.pe.node.cfg.Words.Handle)})
	}
	return all
}

// silent describes the PEs that have not answered.
func (q *inquiry) silent() []Reason {
	var all []Reason
	for pe, answered := range q.answered {
		if answered {
			continue
		}
		if len(all) == shownPEs {
			return append(all, Reason{Topic: "silence", Text: fmt.Sprintf("and %d more PEs do not answer", q.missing-shownPEs)})
		}
		r := Reason{Topic: "silence", Text: fmt.Sprintf("PE %d does not answer: it is in a long method, or its process is stopped", pe)}
		if p := q.pe.node.lane(pe); p != nil {
			if entry := p.Activity(); entry != "" {
				r = Reason{Topic: entry, Text: fmt.Sprintf("PE %d: %s has not returned", pe, entry)}
			}
		}
		all = append(all, r)
	}
	return all
}
