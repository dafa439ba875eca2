package sched

import (
	"fmt"
	"runtime"
	"sync/atomic"

	"github.com/charmgo-hpc/charmgo/internal/base/raw"
)

// A PE may walk this many stacks at its start, and this many more each time that the
// watcher looks.
const (
	firstAudits    = 32
	auditsPerWatch = 2
)

// lending finds a program that uses a PE from a goroutine of its own. That works while the
// method waits and the goroutines take turns, so it gets a warning. The job ends only when two
// are seen at once, by a send or by the race detector.
//
// Go has no cheap name for a goroutine. So only a send that needs a new batch is looked at,
// except in a race build, and only if its stack is at an address not seen before.
type lending struct {
	lanes  []auditor
	first  atomic.Pointer[loan]
	shared atomic.Bool // two goroutines were seen at once
}

// loan is the first use of a PE from another goroutine.
type loan struct {
	pe    int
	place string
	races int // that the race detector had found by then
}

// auditor is one PE's part.
type auditor struct {
	known     [64]uintptr // stack addresses from which the PE's own goroutines have called
	audits    atomic.Int32
	borrowers atomic.Int32 // other goroutines that are in auditSend
	_         padding
}

// allow lets each PE walk n stacks.
func (l *lending) allow(n int32) {
	for i := range l.lanes {
		if audits := &l.lanes[i].audits; audits.Load() < n {
			audits.Store(n)
		}
	}
}

// slot returns the caller's stack address, and its place among those that are known.
func (a *auditor) slot() (known *uintptr, address uintptr) {
	var local byte
	address = uintptr(raw.PointerTo(&local).At)
	return &a.known[(address>>3^address>>9)%uintptr(len(a.known))], address
}

// checkSender comes before a send that needs a new batch.
//
//go:norace
func (p *PE) checkSender() {
	if known, address := p.node.lending.lanes[p.lane].slot(); *known != address {
		p.auditSend(known, address)
	}
}

//go:norace
func (p *PE) auditSend(known *uintptr, address uintptr) {
	l := &p.node.lending
	a := &l.lanes[p.lane]
	if l.shared.Load() && !guarded() {
		runtime.Goexit() // before it does more harm
	}
	if a.audits.Load() <= 0 {
		return
	}
	a.audits.Add(-1)
	if guarded() {
		*known = address
		return
	}
	// If the goroutines take turns, nothing happens on the PE while this one dawdles.
	sent, activity := p.sent, p.activity.load()
	borrowers := a.borrowers.Add(1)
	p.noteLoan()
	runtime.Gosched()
	a.borrowers.Add(-1)
	if borrowers > 1 || p.sent != sent || p.activity.load() != activity {
		p.node.failShared(p.id, UserCaller())
		runtime.Goexit()
	}
}

// Touch is called in a [Race] build for each use of the PE by the program.
//
//go:norace
func (p *PE) Touch() {
	n := p.node
	known, address := n.lending.lanes[p.lane].slot()
	switch {
	case *known == address:
	case guarded():
		*known = address
	default:
		p.noteLoan()
		n.checkRaces()
		if n.lending.shared.Load() {
			runtime.Goexit()
		}
	}
}

// noteLoan warns, once, that the caller is not a goroutine of the PE.
func (p *PE) noteLoan() {
	l, cfg := &p.node.lending, &p.node.cfg
	if l.first.Load() != nil {
		return
	}
	first := &loan{p.id, UserCaller(), raceErrors()}
	isFirst := l.first.CompareAndSwap(nil, first)
	if isFirst {
		cfg.Log.Warn().Int("pe", p.id).Msgf("%s was used on another goroutine, near %s; two that use it at once lose messages or crash", cfg.Words.Handle, first.place)
	}
}

// raced returns the first loan, if the race detector has found anything since.
func (l *lending) raced() *loan {
	if first := l.first.Load(); first != nil && raceErrors() > first.races {
		return first
	}
	return nil
}

func (n *Node) checkRaces() {
	if first := n.lending.raced(); first != nil {
		n.failShared(first.pe, first.place)
	}
}

func (n *Node) failShared(pe int, place string) {
	n.lending.shared.Store(true)
	n.Fail(n.errShared(pe, place))
}

func (n *Node) errShared(pe int, place string) error {
	return fmt.Errorf("PE %d: %s was used by two goroutines at once, near %s; have the other goroutines return their results, and send those from the one that was given it",
		pe, n.cfg.Words.Handle, place)
}

// blameLoan returns how the job ended, in the light of any loan.
func (n *Node) blameLoan(r Result) Result {
	first := n.lending.first.Load()
	switch {
	case first == nil || n.lending.shared.Load():
	case r.Err != nil:
		r.Err = fmt.Errorf("%w\nthe cause may be that %s of PE %d was used on another goroutine, near %s", r.Err, n.cfg.Words.Handle, first.pe, first.place)
	case n.lending.raced() != nil:
		r = Result{Code: 1, Err: n.errShared(first.pe, first.place)}
	}
	return r
}
