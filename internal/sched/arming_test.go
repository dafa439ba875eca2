package sched

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/charmgo-hpc/charmgo/machine"
	"github.com/charmgo-hpc/charmgo/mempool"
)

// A quietNetwork counts its armings, and wakes a sleeper only for an arrival that follows one.
type quietNetwork struct {
	Port
	arms    atomic.Int32
	armed   atomic.Bool
	arrived atomic.Bool
	wake    chan struct{}
}

func (q *quietNetwork) NewPort(*mempool.Cache, machine.Sink) Port { return q }
func (q *quietNetwork) Wake() <-chan struct{}                     { return q.wake }
func (*quietNetwork) SendCost(int) time.Duration                  { return 0 }
func (*quietNetwork) PollCost() time.Duration                     { return 0 }
func (q *quietNetwork) Poll() bool                                { return q.arrived.Swap(false) }
func (*quietNetwork) Advance() bool                               { return false }

func (q *quietNetwork) Arm() bool {
	q.arms.Add(1)
	q.armed.Store(true)
	return !q.arrived.Load()
}

func (q *quietNetwork) arrive() {
	q.arrived.Store(true)
	if q.armed.Swap(false) {
		signal(q.wake)
	}
	synctest.Wait()
}

// An armingTest has a process in a bubble, with its real watcher. The test itself is PE 0, and the others are idle.
type armingTest struct {
	*testing.T
	net  *quietNetwork
	node *Node
}

func withSleepers(t *testing.T, test func(a armingTest, first *PE)) {
	synctest.Test(t, func(t *testing.T) {
		net, start := &quietNetwork{wake: make(chan struct{}, 1)}, time.Now().Add(-time.Second)
		n := newTestNode(t, Config{PPN: 3, ArmingCosts: true, Network: net, Clock: func() time.Duration { return time.Since(start) }})
		defer n.End(Result{})
		n.watch.init(n)
		go n.watch.run()
		test(armingTest{t, net, n}, n.lanes[0])
	})
}

// idle is PE.wait without the spinning, for which time does not pass in a bubble.
func (a armingTest) idle(pes ...*PE) {
	for _, p := range pes {
		go func() {
			for !a.node.Ended() {
				p.Poll()
				p.CheckClock()
				p.sleep()
			}
		}()
		synctest.Wait()
	}
}

func (a armingTest) wantArms(want int32, when string) {
	a.Helper()
	synctest.Wait()
	if got := a.net.arms.Load(); got != want {
		a.Errorf("%s: armed %d times, want %d", when, got, want)
	}
}

func (a armingTest) wantArrivalTaken() {
	a.Helper()
	if a.net.arrive(); a.net.arrived.Load() {
		a.Error("an arrival woke nobody")
	}
}

func TestSleepersLeaveTheNetworkToAPEThatPolls(t *testing.T) {
	for name, poll := range map[string]func(*PE){
		"between methods": (*PE).service,
		"spinning":        func(p *PE) { p.CheckClock() },
		"in short spells": func(p *PE) {
			for range spellsPerClock {
				p.BeginIdle()
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			withSleepers(t, func(a armingTest, first *PE) {
				poll(first)
				a.idle(a.node.lanes[1:]...)
				for range 10 * watchInterval / (pollsOften / 2) {
					time.Sleep(pollsOften / 2)
					poll(first)
				}
				a.wantArms(0, "while a PE polls")
				a.idle(first)
				a.wantArms(1, "when the last PE sleeps")
				time.Sleep(time.Hour)
				a.wantArms(1, "in an idle process")
				a.wantArrivalTaken()
			})
		})
	}
}

func TestASleeperArmsBesideALongMethod(t *testing.T) {
	withSleepers(t, func(a armingTest, first *PE) {
		first.service()
		first.Label(testHeader)
		time.Sleep(2 * pollsOften)
		a.idle(a.node.lanes[1])
		a.wantArms(1, "at once")
		a.wantArrivalTaken()
	})
}

func TestTheWatcherHasOneSleeperArmWhenPollingStops(t *testing.T) {
	withSleepers(t, func(a armingTest, first *PE) {
		first.service()
		a.idle(a.node.lanes[1:]...)
		first.Label(testHeader)
		a.wantArms(0, "as the method begins")
		time.Sleep(watchInterval)
		a.wantArms(1, "after the watcher's next check")
		time.Sleep(100 * watchInterval)
		a.wantArms(1, "for the rest of the method")
		a.wantArrivalTaken()
		a.wantArrivalTaken()
	})
}

func TestSleepersArmANetworkThatDoesNotMind(t *testing.T) {
	withSleepers(t, func(a armingTest, first *PE) {
		a.node.cfg.ArmingCosts = false
		first.service()
		a.idle(a.node.lanes[1])
		a.wantArms(1, "beside a PE that polls")
	})
}

// A program that exchanges and then computes must not wait for the watcher in every step.
func TestSleepersDistrustAPEThatHasLeftThem(t *testing.T) {
	withSleepers(t, func(a armingTest, first *PE) {
		exchange := func() {
			first.service()
			a.wantArrivalTaken()
		}
		first.service()
		a.idle(a.node.lanes[1])
		time.Sleep(watchInterval)
		a.wantArms(1, "after the first long method")
		exchange()
		a.wantArms(2, "in the next step")
		time.Sleep(distrustTime)
		exchange()
		a.wantArms(2, "long after")
		time.Sleep(watchInterval)
		a.wantArms(3, "after another long method")
	})
}
