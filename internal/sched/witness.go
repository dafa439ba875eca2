package sched

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	questionBytes = 2 * wordBytes // its serial number, and 1 if the job is idle
	answerBytes   = 2 * wordBytes // that number and the PE, before the text

	busiestEntries = 3 // from each PE
)

// Reason is something on a PE that keeps the job from being quiescent, or from being deadlocked.
type Reason struct {
	Topic   string // the same for reasons that are alike, on any PE and at any time
	Text    string // one line
	samples int    // of a busy entry
}

// witness is a PE's part in an inquiry. It has the watcher sample what the PE runs for a
// moment, and then answers.
type witness struct {
	pe         *PE
	explainers []func() []Reason
	serial     uint64
	idle       bool

	sampling atomic.Bool
	mu       sync.Mutex
	samples  map[Header]int
	lastSeen activityWord
}

// ExplainHolds adds a func that says what the caller's calls of Hold are for just now.
func (p *PE) ExplainHolds(explain func() []Reason) {
	w := &p.quiescence.witness
	w.explainers = append(w.explainers, explain)
}

// Holds lists the work outside the queues that keeps the job from being quiescent, a line each.
func (p *PE) Holds() string {
	var text strings.Builder
	for _, r := range p.quiescence.witness.holds() {
		fmt.Fprintf(&text, "  PE %d: %s\n", p.id, r.Text)
	}
	return text.String()
}

func (w *witness) holds() (all []Reason) {
	for _, explain := range w.explainers {
		all = append(all, explain()...)
	}
	return all
}

func (n *Node) samplingTime() time.Duration {
	return min(max(n.cfg.WarnAfter/4, 10*watchInterval), 250*time.Millisecond)
}

func (w *witness) onQuestion(b []byte) {
	if Word(b, 0) < w.serial { // it was overtaken
		return
	}
	w.serial = Word(b, 0)
	w.idle = Word(b, 1) != 0
	if w.sampling.Load() {
		return
	}
	w.mu.Lock()
	w.samples = map[Header]int{}
	w.mu.Unlock()
	w.sampling.Store(true)
	w.pe.InBackground(w.pe.node.samplingTime(), Func(w.answer))
}

// sample is for the watcher. It counts the last work of a PE that has just gone idle too, or
// it would miss chares that send short messages to and fro.
func (w *witness) sample() {
	if !w.sampling.Load() {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	word := w.pe.activity.latest()
	if h := word.header(); h.kind() >= FirstObjectKind && (word != w.lastSeen || w.pe.Busy()) {
		w.samples[h]++
	}
	w.lastSeen = word
}

// busiest ends the sampling, and returns the entries that it saw most.
func (w *witness) busiest() (all []Reason) {
	w.sampling.Store(false)
	byName := map[string]int{}
	w.mu.Lock()
	for h, n := range w.samples {
		byName[w.pe.node.name(h)] += n
	}
	w.mu.Unlock()
	names := slices.SortedFunc(maps.Keys(byName), func(a, b string) int { return cmp.Or(byName[b]-byName[a], cmp.Compare(a, b)) })
	for _, name := range names[:min(len(names), busiestEntries)] {
		all = append(all, Reason{Topic: name, Text: name + " keeps running", samples: byName[name]})
	}
	return all
}

func (w *witness) answer() {
	p := w.pe
	reasons, waiting := append(w.holds(), w.busiest()...), ""
	if w.idle {
		waiting = p.Report()
		if due := p.timers.untilForeground(); due != never {
			reasons = append(reasons, Reason{Topic: "timers", Text: fmt.Sprintf("a timer is due within %v", due.Truncate(time.Millisecond)+time.Millisecond)})
		}
	}
	text := encodeReasons(reasons, waiting)
	b := p.ReserveAt(0, Head(kindAnswer, gatherReasons), answerBytes+len(text), urgent)
	PutWord(b, 0, w.serial)
	PutWord(b, 1, uint64(p.id))
	copy(b[answerBytes:], text)
	p.Commit()
	p.uncountSent()
}

// encodeReasons returns three fields for each reason, and then rest, with a NUL after each field.
func encodeReasons(reasons []Reason, rest string) string {
	var text strings.Builder
	for _, r := range reasons {
		fmt.Fprintf(&text, "%s\x00%s\x00%d\x00", r.Topic, r.Text, r.samples)
	}
	return text.String() + rest
}

func decodeReasons(text string) (reasons []Reason, rest string) {
	fields := strings.Split(text, "\x00")
	for ; len(fields) > 3; fields = fields[3:] {
		samples, _ := strconv.Atoi(fields[2])
		reasons = append(reasons, Reason{fields[0], fields[1], samples})
	}
	return reasons, fields[0]
}
