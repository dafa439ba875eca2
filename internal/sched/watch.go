package sched

import (
	"sync/atomic"
	"time"
)

const watchInterval = 2 * time.Millisecond

// watcher stands in for PEs that are in long methods: it sends their batches,
// advances transfers and broadcasts, and warns of a method that does not end.
// It sleeps while they all do.
type watcher struct {
	porter
	awake  atomic.Int32
	wake   chan struct{}
	seen   []sighting
	warned map[Header]bool
}

type sighting struct {
	activity uint64
	since    time.Duration
}

func (w *watcher) start(n *Node) {
	w.open(n, nil)
	w.awake.Store(int32(n.ppn))
	w.wake, w.seen, w.warned = make(chan struct{}, 1), make([]sighting, n.ppn), map[Header]bool{}
}

func (w *watcher) rest() { w.awake.Add(-1) }

func (w *watcher) rouse() {
	if w.awake.Add(1) == 1 {
		select {
		case w.wake <- struct{}{}:
		default:
		}
	}
}

func (w *watcher) run() {
	tick := time.NewTimer(watchInterval)
	defer tick.Stop()
	for {
		select {
		case <-w.node.done:
			return
		case <-tick.C:
		}
		if w.look(); w.awake.Load() == 0 {
			select {
			case <-w.node.done:
			case <-w.wake:
			}
		}
		tick.Reset(watchInterval)
	}
}

func (w *watcher) look() {
	n, stuck := w.node, false
	now := n.cfg.Clock()
	for i, p := range n.lanes {
		activity := atomic.LoadUint64(&p.activity)
		if activity != 0 {
			w.flushFor(p)
			p.Attend()
		}
		if seen := &w.seen[i]; activity != seen.activity || activity == 0 {
			*seen = sighting{activity, now}
		} else if stuck = true; n.cfg.WarnAfter > 0 && now-seen.since > n.cfg.WarnAfter {
			w.warn(p, Header(activity<<labelShift))
		}
	}
	if w.port != nil && stuck {
		w.port.Advance()
		w.forward()
	}
}

func (w *watcher) warn(p *PE, h Header) {
	if !w.warned[h] {
		w.warned[h] = true
		cfg := &w.node.cfg
		cfg.Log.Warn().Int("pe", p.id).Msgf("%s has kept its PE for over %v; chare.Go runs blocking work off the PE, and +warn-after sets this limit",
			w.node.name(h), cfg.WarnAfter)
	}
}

// Activity names what the PE is running, or returns "" if it is idle. Any
// goroutine may call it.
func (p *PE) Activity() string {
	if activity := atomic.LoadUint64(&p.activity); activity != 0 {
		return p.node.name(Header(activity << labelShift))
	}
	return ""
}

// Busy reports whether the PE has work. Any goroutine may call it.
func (p *PE) Busy() bool { return atomic.LoadUint64(&p.activity) != 0 }
