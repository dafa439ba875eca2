package sched

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/base/deque"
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

	reportLines = 20       // from each PE
	reportBytes = 16 << 10 // from all
)

// ErrDeadlock is the cause of a job that ended because nothing could run again.
var ErrDeadlock = errors.New("deadlock")

// The label of a probe says what text to gather.
const (
	gatherFaults uint16 = iota
	gatherWaiting
)

// tally is a subtree's answer to a probe.
type tally struct {
	sent, received uint64
	timer          time.Duration // until the first one is due
	text           string
}

const tallyBytes = 3 * wordBytes

func (t *tally) add(u tally) {
	t.sent += u.sent
	t.received += u.received
	t.timer = min(t.timer, u.timer)
	if len(t.text) < reportBytes {
		t.text += u.text
	}
}

type detector struct {
	pe       *PE
	parent   int
	children []int
	probed   bool
	gather   uint16
	missing  int
	sum      tally
	waiters  [2]deque.Deque[Task] // by label: ordinary, then sole

	// On PE 0:
	last   tally
	stable bool // last had equal counts
	pause  time.Duration
	next   *Timer
	wants  [2]deque.Deque[int] // a PE for each waiter
}

func (d *detector) start(p *PE) {
	d.pe = p
	d.parent, d.children = p.node.Parent(p.id, 0), p.node.AppendChildren(nil, p.id, 0)
	p.Handle(kindProbe, func(gather uint16, _ []byte) { p.Background(false); d.probe(gather) })
	p.Handle(kindAnswer, d.onAnswer)
	p.Handle(kindWant, d.onWant)
	p.Handle(kindQuiet, d.onQuiet)
	if p.id == 0 {
		d.pause = lazyPause
		d.schedule(d.pause)
	}
}

// OnQuiescence runs task on this PE when the job is next quiescent.
func (p *PE) OnQuiescence(task Task) { p.quiet.want(0, task) }

// OnStandstill runs task when the job is quiescent and no other such task
// waits, so that nothing else is set going with it.
func (p *PE) OnStandstill(task Task) { p.quiet.want(1, task) }

func (d *detector) want(class uint16, task Task) {
	d.waiters[class].PushBack(task)
	d.pe.SendWords(0, Head(kindWant, class), uint64(d.pe.id))
}

func (d *detector) onWant(class uint16, b []byte) {
	d.wants[class].PushBack(int(Word(b, 0)))
	if d.pause = eagerPause; d.next != nil && d.next.place >= 0 {
		d.pe.Stop(d.next)
		d.probe(gatherFaults)
	}
}

// onQuiet runs the oldest waiter. At quiescence every wish had arrived, so the
// waiters that are due are older than any that came since.
func (d *detector) onQuiet(class uint16, _ []byte) { d.waiters[class].PopFront().Run() }

func (d *detector) schedule(pause time.Duration) {
	d.next = d.pe.InBackground(pause, Func(func() { d.probe(gatherFaults) }))
}

func (d *detector) probe(gather uint16) {
	d.probed, d.gather, d.missing, d.sum = true, gather, len(d.children), tally{timer: never}
	d.pe.settled = false
	for _, child := range d.children {
		d.pe.Send(child, Head(kindProbe, gather), nil)
		d.pe.Background(true)
	}
}

func (d *detector) onAnswer(_ uint16, b []byte) {
	d.pe.Background(false)
	d.missing--
	d.sum.add(tally{Word(b, 0), Word(b, 1), time.Duration(Word(b, 2)), string(b[tallyBytes:])})
}

// idle answers the probe, if the children have.
func (d *detector) idle() {
	for p := d.pe; d.probed && d.missing == 0 && !p.pending(); {
		d.probed = false
		t := tally{p.sent, p.received, p.untilTimer(), ""}
		if d.gather == gatherWaiting {
			t.text = p.Report()
		} else if p.Hooks.Fault != nil {
			if fault := p.Hooks.Fault(); fault != "" {
				t.text = fmt.Sprintf("PE %d: %s\n", p.id, fault)
			}
		}
		if t.add(d.sum); d.parent < 0 {
			d.judge(t)
			continue
		}
		b := p.Reserve(d.parent, Head(kindAnswer, 0), tallyBytes+len(t.text))
		PutWord(b, 0, t.sent)
		PutWord(b, 1, t.received)
		PutWord(b, 2, uint64(t.timer))
		copy(b[tallyBytes:], t.text)
		p.Commit()
		p.Background(true)
	}
}

// judge decides what follows a finished wave.
func (d *detector) judge(t tally) {
	balanced := t.sent == t.received
	quiescent := balanced && d.stable && t.sent == d.last.sent
	confirming := d.stable
	d.last, d.stable = t, balanced && !confirming
	wanted := d.wants[0].Len()+d.wants[1].Len() > 0
	text := strings.TrimSuffix(t.text, "\n")
	switch {
	case d.gather == gatherWaiting:
		d.pe.node.Fail(fmt.Errorf("%w: no message is in transit and no method can run\n%s", ErrDeadlock, text))
	case d.stable:
		d.probe(gatherFaults)
	case !quiescent && wanted:
		d.pause = min(2*d.pause, eagerLongest)
		d.schedule(d.pause)
	case !quiescent:
		d.pause = min(max(2*d.pause, lazyPause), lazyLongest)
		d.schedule(d.pause)
	case text != "":
		d.pe.node.Fail(errors.New(strings.SplitN(text, "\n", 2)[0]))
	case wanted:
		d.announce()
	case t.timer == never:
		d.probe(gatherWaiting)
	default:
		d.schedule(max(t.timer, lazyPause)) // nothing can happen before then
	}
}

func (d *detector) announce() {
	if d.wants[0].Len() == 0 {
		d.pe.Send(d.wants[1].PopFront(), Head(kindQuiet, 1), nil)
	}
	for d.wants[0].Len() > 0 {
		d.pe.Send(d.wants[0].PopFront(), Head(kindQuiet, 0), nil)
	}
	if d.pause = lazyPause; d.wants[1].Len() > 0 {
		d.pause = eagerPause
	}
	d.schedule(d.pause)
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
