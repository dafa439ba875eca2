package sched

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/base/deque"
	"github.com/charmgo-hpc/charmgo/internal/protocol/wave"
)

// Quiescence is found by waves. PE 0 sends a probe down the tree. A PE answers
// once its children have and it has no work, with its subtree's counts of
// messages sent and received. Two waves in a row that find the same equal
// counts prove that nothing was in transit or running in between.
//
// Waves run even when nobody asked, slowly, to find deadlocks.
const (
	eagerPause   = 20 * time.Microsecond // between waves while a callback waits
	eagerLongest = time.Millisecond
	lazyPause    = 20 * time.Millisecond
	lazyLongest  = 500 * time.Millisecond
	idleLongest  = 8 * time.Second // while an idle job expects work from outside

	reportLines = 20       // from each PE
	reportBytes = 16 << 10 // from all
)

// ErrDeadlock is the cause of a job that ended because nothing could run again.
var ErrDeadlock = errors.New("deadlock")

// The label of a probe says what text to gather.
const (
	gatherFaults uint16 = iota
	gatherWaiting
	gatherReasons // not of a wave but of an inquiry, and also the label of its answers
)

// The label of a kindWant or a kindQuiet is the class of the task that waits.
const (
	atQuiescence uint16 = iota
	atStandstill
	atDeadlock
	numClasses

	lookAgain = numClasses // a kindWant for which no task waits
)

// tally is an answer to a probe.
type tally struct {
	sent, received uint64
	timer          time.Duration // until the first one is due
	text           string
	caveat         string // the first that a PE has
	withheld       bool   // some PE keeps work back
	expects        bool   // some PE may yet be given work from outside the job
	own            bool   // it is this PE's, not a child's
}

const tallyBytes = 5 * wordBytes

// The bits of a tally's last word.
const (
	bitWithheld = 1 << iota
	bitExpects
)

func mergeTallies(sum *tally, part tally) {
	if part.own { // it comes last, but its text goes first
		*sum, part = part, *sum
	}
	sum.sent += part.sent
	sum.received += part.received
	sum.withheld = sum.withheld || part.withheld
	sum.expects = sum.expects || part.expects
	sum.timer = min(sum.timer, part.timer)
	sum.caveat = cmp.Or(sum.caveat, part.caveat)
	if len(sum.text) < reportBytes {
		sum.text += part.text
	}
}

// detector is one PE's part in finding quiescence.
type detector struct {
	pe       *PE
	children []int
	answers  wave.Count[tally]
	probed   bool   // the PE owes its own answer
	gather   uint16 // the label of that probe
	waiters  [numClasses]deque.Deque[Task]
	witness  witness
	caveat   func() string // see WarnAtQuiescence
	withheld bool          // see Withhold
	expects  func() bool   // see Expect

	// On PE 0:
	lastSent   uint64 // in the last wave
	expected   bool   // in the last wave
	confirming bool   // that had equal counts, so the running wave may prove quiescence
	pause      time.Duration
	nextWave   *Timer
	wants      [numClasses]deque.Deque[int] // a PE for each waiter
	vigil      vigil
	inquiry    inquiry
	warned     bool // of a caveat
	inquests   int  // that have been held since the job last went on
}

// inquestRounds is how often an inquest is held before a report. The first may bring to light what the second asks about.
const inquestRounds = 2

func (d *detector) init(p *PE) {
	d.pe = p
	d.witness.pe = p
	d.vigil.pe = p
	d.inquiry.pe = p
	d.children = p.node.AppendChildren(nil, p.id, 0)
	d.answers = wave.Count[tally]{
		Parent: p.node.Parent(p.id, 0), Children: len(d.children),
		Merge: mergeTallies, Up: d.sendAnswer, Done: d.judge,
	}
	p.Handle(kindProbe, d.onProbe)
	p.Handle(kindAnswer, d.onAnswer)
	p.Handle(kindWant, d.onWant)
	p.Handle(kindQuiet, d.onQuiet)
	if p.id == 0 {
		d.pauseFor(lazyPause)
	}
}

// OnQuiescence runs task on this PE when the job is next quiescent.
func (p *PE) OnQuiescence(task Task) { p.quiescence.want(atQuiescence, task) }

// OnStandstill runs task when the job is quiescent and no other such task
// waits, so that nothing else is set going with it.
func (p *PE) OnStandstill(task Task) { p.quiescence.want(atStandstill, task) }

// Withhold says whether the PE keeps back work that could run. While one does, the job can come to a
// standstill without being quiescent, so tasks that wait for quiescence go on waiting.
func (p *PE) Withhold(work bool) { p.quiescence.withheld = work }

// AwaitsQuiescence reports whether a task of [PE.OnQuiescence] waits on this PE.
func (p *PE) AwaitsQuiescence() bool { return p.quiescence.waiters[atQuiescence].Len() > 0 }

// BeforeDeadlock runs task when the job would otherwise end as a deadlock. It still does
// afterwards, unless the task sets something going.
func (p *PE) BeforeDeadlock(task Task) { p.quiescence.want(atDeadlock, task) }

// WarnAtQuiescence has caveat asked in every wave, so it must be quick. If it returns a text while the
// job is quiescent but not deadlocked, that is logged before any waiter runs, once in a job.
func (p *PE) WarnAtQuiescence(caveat func() string) { p.quiescence.caveat = caveat }

func (d *detector) want(class uint16, task Task) {
	d.waiters[class].PushBack(task)
	d.pe.SendWords(0, Head(kindWant, class), uint64(d.pe.id))
}

func (d *detector) onWant(class uint16, b []byte) {
	if class != lookAgain {
		d.wants[class].PushBack(int(Word(b, 0)))
		d.vigil.awaited(class)
	}
	d.pause = eagerPause
	if d.nextWave.pending() {
		d.pe.Stop(d.nextWave)
		d.probe(gatherFaults)
	}
}

// onQuiet runs the oldest waiter. At quiescence every kindWant had arrived, so the
// waiters that are due are older than any that came since.
func (d *detector) onQuiet(class uint16, _ []byte) { d.waiters[class].PopFront().Run() }

// pauseFor sets the pause between waves, and starts the next after it.
func (d *detector) pauseFor(pause time.Duration) {
	d.pause = pause
	d.startWaveAfter(pause)
}

func (d *detector) startWaveAfter(delay time.Duration) {
	d.nextWave = d.pe.InBackground(delay, Func(func() { d.probe(gatherFaults) }))
}

func (d *detector) onProbe(gather uint16, b []byte) {
	d.pe.uncountReceived()
	if gather == gatherReasons {
		d.witness.onQuestion(b)
	} else {
		d.probe(gather)
	}
}

func (d *detector) probe(gather uint16) {
	d.probed = true
	d.gather = gather
	d.pe.step.settled = false // the answer is given in Settle
	for _, child := range d.children {
		d.pe.Send(child, Head(kindProbe, gather), nil)
		d.pe.uncountSent()
	}
}

func (d *detector) onAnswer(gather uint16, b []byte) {
	d.pe.uncountReceived()
	if gather == gatherReasons {
		d.inquiry.onAnswer(b)
		return
	}
	texts, split := string(b[tallyBytes:]), Word(b, 3)
	d.answers.Add(tally{
		sent: Word(b, 0), received: Word(b, 1), timer: time.Duration(Word(b, 2)), text: texts[:split], caveat: texts[split:],
		withheld: Word(b, 4)&bitWithheld != 0, expects: Word(b, 4)&bitExpects != 0,
	})
}

// answerIfIdle adds the PE's own answer, once its children have answered and it has no
// work. It loops because on a lone PE one wave's end may start the next.
func (d *detector) answerIfIdle() {
	p := d.pe
	for d.probed && d.answers.Missing() == 1 && !p.queue.pending() && !p.inbox.knocked() {
		d.probed = false
		own := tally{timer: p.timers.untilForeground(), text: d.ownText(), withheld: d.withheld, own: true}
		own.sent, own.received = p.totals()
		own.expects = d.expects != nil && d.expects()
		if d.caveat != nil {
			own.caveat = d.caveat()
		}
		d.answers.Add(own)
	}
}

func (d *detector) ownText() string {
	p := d.pe
	if d.gather == gatherWaiting {
		return p.Report()
	}
	if p.Hooks.Fault != nil {
		if fault := p.Hooks.Fault(); fault != "" {
			return fmt.Sprintf("PE %d: %s\n", p.id, fault)
		}
	}
	return ""
}

func (d *detector) sendAnswer(parent int, t tally) {
	b := d.pe.Reserve(parent, Head(kindAnswer, 0), tallyBytes+len(t.text)+len(t.caveat))
	PutWord(b, 0, t.sent)
	PutWord(b, 1, t.received)
	PutWord(b, 2, uint64(t.timer))
	PutWord(b, 3, uint64(len(t.text)))
	var bits uint64
	if t.withheld {
		bits |= bitWithheld
	}
	if t.expects {
		bits |= bitExpects
	}
	PutWord(b, 4, bits)
	copy(b[tallyBytes:], t.text)
	copy(b[tallyBytes+len(t.text):], t.caveat)
	d.pe.Commit()
	d.pe.uncountSent()
}

// judge decides what follows a finished wave.
func (d *detector) judge(t tally) {
	balanced := t.sent == t.received
	quiescent := balanced && d.confirming && t.sent == d.lastSent
	d.lastSent = t.sent
	d.confirming = balanced && !d.confirming
	expects := t.expects || d.expected // what came between the two waves may have passed both by
	d.expected = t.expects
	wanted := d.wants[atQuiescence].Len()+d.wants[atStandstill].Len() > 0
	text := strings.TrimSuffix(t.text, "\n")
	d.vigil.observe(t, quiescent, wanted)
	switch {
	case d.gather == gatherWaiting:
		d.pe.node.Fail(fmt.Errorf("%w: no message is in transit and no method can run\n%s", ErrDeadlock, text))
	case d.confirming:
		d.probe(gatherFaults)
	case !quiescent && wanted:
		d.pauseFor(d.pe.node.slower(d.pause, eagerLongest))
	case !quiescent:
		d.pauseFor(max(d.pe.node.slower(d.pause, lazyLongest), lazyPause))
	case text != "":
		d.pe.node.Fail(errors.New(strings.SplitN(text, "\n", 2)[0]))
	case wanted:
		d.inquests = 0
		d.warn(t.caveat)
		d.announce(t.withheld)
	case expects:
		d.inquests = 0
		d.warn(t.caveat)
		d.pauseFor(max(d.pe.node.slower(d.pause, idleLongest), lazyPause))
	case t.timer == never && d.wants[atDeadlock].Len() > 0:
		d.inquests = 0
		for wants := &d.wants[atDeadlock]; wants.Len() > 0; {
			d.pe.Send(wants.PopFront(), Head(kindQuiet, atDeadlock), nil)
		}
		d.pauseFor(eagerPause)
	case t.timer == never && d.inquests < inquestRounds && d.pe.Hooks.Inquest != nil:
		d.inquests++
		d.pe.Hooks.Inquest()
		d.pauseFor(eagerPause)
	case t.timer == never:
		d.probe(gatherWaiting)
	default:
		d.inquests = 0
		d.warn(t.caveat)
		d.startWaveAfter(max(min(t.timer, d.vigil.patience()), lazyPause)) // nothing can happen before then
	}
}

func (d *detector) warn(caveat string) {
	if caveat != "" && !d.warned {
		d.warned = true
		d.pe.node.cfg.Log.Warn().Msg(caveat)
	}
}

// announce runs every task that waits for quiescence or, if there is none, one that
// waits for a standstill. That comes first if work is withheld.
func (d *detector) announce(withheld bool) {
	quiescence, standstill := &d.wants[atQuiescence], &d.wants[atStandstill]
	if quiescence.Len() == 0 || withheld && standstill.Len() > 0 {
		d.pe.Send(standstill.PopFront(), Head(kindQuiet, atStandstill), nil)
		d.vigil.served(atStandstill)
	} else {
		d.vigil.served(atQuiescence)
		for quiescence.Len() > 0 {
			d.pe.Send(quiescence.PopFront(), Head(kindQuiet, atQuiescence), nil)
		}
	}
	if standstill.Len() > 0 {
		d.vigil.awaited(atStandstill)
		d.pauseFor(eagerPause)
	} else {
		d.pauseFor(lazyPause)
	}
}

// Report lists what waits on this PE, a line each.
func (p *PE) Report() string {
	if p.Hooks.Waiting == nil {
		return ""
	}
	lines := p.Hooks.Waiting()
	if more := len(lines) - reportLines; more > 0 {
		lines = append(lines[:reportLines], fmt.Sprintf("and %d more", more))
	}
	var text strings.Builder
	for _, line := range lines {
		fmt.Fprintf(&text, "  PE %d: %s\n", p.id, line)
	}
	return text.String()
}
