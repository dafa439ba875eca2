package sched

import (
	"runtime"
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/spin"
)

// This file is for work that goroutines outside the job give to it.

// Knock is a task that any goroutine can give to a PE, with no lock and no allocation. It may be
// used again once that task has run.
type Knock struct {
	Task Task
	next *Knock
}

// KnockBytes is how much memory the PE fetches with a Knock, which should start what its task needs.
const KnockBytes = 2 * lineBytes

// Knock has the PE run k's task. Any goroutine may call it.
func (p *PE) Knock(k *Knock) {
	in := &p.inbox
	k.next = nil // a guess, since to read the list first would fetch its cache line twice
	for !in.knocks.CompareAndSwap(k.next, k) {
		k.next = in.knocks.Load()
	}
	in.wakeIfAsleep()
}

func (in *inbox) knocked() bool { return in.knocks.Load() != nil }

// drainKnocks queues their tasks, oldest first.
func (in *inbox) drainKnocks(q *runQueue) {
	spin.ClaimFirst(in.knocks.Load(), KnockBytes) // so that those cache lines come while the list's does
	first := q.tasks.Len()
	for k := in.knocks.Swap(nil); k != nil; k = k.next {
		q.tasks.PushBack(k.Task)
	}
	for last := q.tasks.Len() - 1; first < last; first, last = first+1, last-1 {
		a, b := q.tasks.Ref(first), q.tasks.Ref(last)
		*a, *b = *b, *a
	}
}

// MakeWay has the PE let other goroutines run when it next has no work, before it spins.
func (p *PE) MakeWay() { p.idle.makeWay = !p.node.pinned } // a locked thread is dear to switch

// Awake returns how many of the process's PEs work or spin.
func (n *Node) Awake() int { return int(n.watch.awake.Load()) }

// Expect has expects asked in every wave, so it must be quick. While it reports true, a quiescent
// job is not deadlocked. When it ceases to, call [PE.LookAgain].
func (p *PE) Expect(expects func() bool) { p.quiescence.expects = expects }

// LookAgain says that something outside has changed the job, which may have been idle for so long
// that waves have all but stopped.
func (p *PE) LookAgain() { p.SendWords(0, Head(kindWant, lookAgain), uint64(p.id)) }

// InMethod reports whether the caller runs on a PE, of any job.
func InMethod() bool { return onStack(guardPC) }

// InGo reports whether the caller runs under RunGo, of any job.
func InGo() bool { return onStack(goPC) }

// RunGo calls a function that the program has given to Go.
//
//go:noinline
func RunGo(f func()) { f() }

// goPC is where RunGo calls it.
var goPC = func() uintptr {
	var pc [1]uintptr
	RunGo(func() { runtime.Callers(2, pc[:]) })
	return pc[0]
}()

func onStack(pc uintptr) bool {
	var near [64]uintptr
	pcs := near[:]
	for skip := 2; ; skip += len(pcs) {
		n := runtime.Callers(skip, pcs)
		if slices.Contains(pcs[:n], pc) {
			return true
		}
		if n < len(pcs) {
			return false
		}
	}
}

// Stuck returns a func that reports whether a PE has stayed in the same piece of work since this call.
func (n *Node) Stuck() func() bool {
	var before []activityWord
	for _, p := range n.lanes {
		before = append(before, p.activity.load())
	}
	return func() bool {
		return slices.ContainsFunc(n.lanes, func(p *PE) bool { return p.Busy() && p.activity.load() == before[p.lane] })
	}
}
