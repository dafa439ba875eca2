package sched

import (
	"sync/atomic"
	"time"
)

const watchInterval = 2 * time.Millisecond

// The watcher leaves the network alone for so long while a PE's inbox is full, so that methods of a
// few milliseconds still slow their senders.
const fullInboxPatience = 100 * time.Millisecond

// watcher stands in for PEs that are in long methods: it sends their batches,
// advances transfers and broadcasts, and warns of a method that does not end.
// It sleeps while they all do.
type watcher struct {
	node   *Node
	router router
	awake  atomic.Int32 // how many PEs are
	wake   chan struct{}
	seen   []lastActivity // by lane
	warned map[Header]bool
}

// lastActivity is what a PE was running at the last check, and since when.
type lastActivity struct {
	word  activityWord
	since time.Duration
}

func (w *watcher) init(n *Node) {
	w.node = n
	w.router.init(n, nil)
	w.awake.Store(int32(n.ppn))
	w.wake = make(chan struct{}, 1)
	w.seen = make([]lastActivity, n.ppn)
	w.warned = map[Header]bool{}
}

func (w *watcher) peSleeps() { w.awake.Add(-1) }

func (w *watcher) peWakes() {
	awake := w.awake.Add(1)
	if awake == 1 {
		signal(w.wake)
	}
}

func (w *watcher) run() {
	interval := watchInterval
	tick := time.NewTimer(interval)
	defer tick.Stop()
	for {
		select {
		case <-w.node.done:
			return
		case <-tick.C:
		}
		interval = w.node.slower(interval, watchInterval)
		stuck := w.check()
		if !stuck {
			interval = watchInterval
		}
		w.node.wakeToArm()
		w.node.checkRaces()
		w.node.lending.allow(auditsPerWatch)
		if w.awake.Load() == 0 {
			select {
			case <-w.node.done:
			case <-w.wake:
			}
		}
		tick.Reset(interval)
	}
}

// Watch does once what the watcher does every few milliseconds. It is for a caller that
// steps the PEs itself, instead of calling Start.
func (n *Node) Watch() {
	if n.watch.node == nil {
		n.watch.init(n)
	}
	n.watch.check()
}

// check reports whether a PE is still in the work that it was in at the last check.
func (w *watcher) check() (stuck bool) {
	cfg := &w.node.cfg
	now, advance := cfg.Clock(), false
	for lane, p := range w.node.lanes {
		p.quiescence.witness.sample()
		word, seen := p.activity.load(), &w.seen[lane]
		if word != notRunning {
			w.standIn(p)
		}
		long := word != notRunning && word == seen.word
		if long != p.inbox.neglected.Load() { // a store would take the cache line from the senders
			p.inbox.neglected.Store(long)
		}
		if !long {
			*seen = lastActivity{word, now}
			continue
		}
		stuck = true
		advance = advance || p.inbox.bytes.Load() <= cfg.Sizes.InboxBytes || now-seen.since > fullInboxPatience
		if cfg.WarnAfter > 0 && !cfg.LongWork && now-seen.since > cfg.WarnAfter {
			w.warn(p, word.header())
		}
	}
	w.node.ringIfUnanswered()
	if advance && w.router.port != nil {
		w.catchUp()
	}
	return stuck
}

// standIn sends a busy PE's batches and balances, and has it poll after its running method.
func (w *watcher) standIn(p *PE) {
	p.out.sendCommitted(&w.router)
	p.debts.reportFor(&w.router)
	p.Attend()
}

func (w *watcher) warn(p *PE, h Header) {
	if !w.warned[h] {
		w.warned[h] = true
		cfg := &w.node.cfg
		cfg.Log.Warn().Int("pe", p.id).Msgf("%s has kept its PE for over %v; chare.Go runs blocking work off the PE, and +warn-after sets this limit",
			w.node.name(h), cfg.WarnAfter)
	}
}
