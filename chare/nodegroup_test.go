package chare_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
)

// A desk is a node group's member. Its fields have no lock, so the race detector sees entries that overlap.
type desk struct {
	open   bool
	count  int
	seen   []int
	pes    map[int]bool // on which it has run
	region chare.Region[int]
}

type desks = chare.Group[desk]

// A hog keeps its PE until the process's desk has ended its round.
type hog struct{}

type hogging struct {
	Round int64
	Hogs  chare.Group[hog]
	Begun chare.Callback[none]
}

var lastRound, endedRound atomic.Int64

// A patron uses the desks from one PE.
type patron struct{ seen []int }

func init() {
	chare.Entry((*hog).Init)
	chare.Entry((*hog).Stay)
	chare.Entry((*desk).EndRoundIfOpen).When(func(d *desk, _ int64) bool { return d.open })
	chare.Entry((*desk).WaitBehindHog).Threaded()
	chare.Entry((*desk).Init)
	chare.Entry((*desk).Add)
	chare.Entry((*desk).Note)
	chare.Entry((*desk).NoteIfOpen).When(func(d *desk, _ int) bool { return d.open })
	chare.Entry((*desk).Open)
	chare.Entry((*desk).Answer)
	chare.Entry((*desk).AnswerIfOpen).When(func(d *desk, _ chare.Callback[int]) bool { return d.open })
	chare.Entry((*desk).Sum)
	chare.Entry((*desk).SumIfOpen).When(func(d *desk, _ chare.Callback[int]) bool { return d.open })
	chare.Entry((*desk).EndRound)
	chare.Entry((*desk).OpenBehindHog)
	chare.Entry((*desk).Write)
	chare.Entry((*desk).Announce)
	chare.Entry((*desk).Spin)
	chare.Entry((*desk).Swallow)
	chare.Entry((*desk).Hoard).When(func(d *desk, _ []byte) bool { return d.open })
	chare.Entry((*desk).OpenLater).Threaded()
	chare.Entry((*desk).AddSlowly).Threaded()
	chare.Entry((*desk).Allreduce).Threaded()
	chare.Entry((*desk).Linger).Threaded()
	chare.Entry((*desk).SumByTags).Threaded()
	chare.Entry((*desk).Read).Threaded()
	chare.Callable((*desk).Copy)
	chare.Callable((*desk).Expose)
	chare.Callable((*desk).Withdraw).Threaded()
	chare.Entry((*patron).Init)
	chare.Entry((*patron).Note)
	chare.Entry((*patron).Flood)
	chare.Callable((*patron).Seen)
	chare.Entry((*patron).TryAll).Threaded()

	programs["busy PEs"] = func() { chare.Main(succeeding(useDesksBesideHogs)) }
	scenarios["a node group's entries do not overlap"] = floodDesks
	scenarios["a node group's member broadcasts in order"] = announceFromDesk
	scenarios["a node group ends when its last method has"] = destroyBusyDesks
	scenarios["a node group uses a tag for each step"] = func(c *ctx) {
		all := chare.NewNodeGroup(c, (*desk).Init, none{})
		expect(c, "the last sum", askDesk(c, func(to chare.Callback[int]) { chare.Broadcast(c, all, (*desk).SumByTags, to) }), c.NumNodes())
	}
	scenarios["a node group's member keeps its region"] = exposeAtDesk
	scenarios["a stream of messages does not starve a node group's waiting method"] = func(c *ctx) {
		all := chare.NewNodeGroup(c, (*desk).Init, none{})
		chare.Send(c, all.At(0), (*desk).OpenLater, none{})
		for range 4 {
			chare.Send(c, all.At(0), (*desk).Spin, none{})
		}
	}
}

func (*hog) Init(*ctx, none) {}

func (*hog) Stay(c *ctx, h hogging) {
	h.Begun.Send(c, none{})
	for start := time.Now(); endedRound.Load() != h.Round; time.Sleep(100 * time.Microsecond) {
		if time.Since(start) > time.Minute {
			c.Abort(errors.New("the node group waits for this PE"))
		}
	}
}

func ownDesk(c *ctx) chare.Proxy[desk] { return chare.Self[desk](c) }

func (d *desk) Init(*ctx, none)                             { d.pes = map[int]bool{} }
func (d *desk) Note(_ *ctx, n int)                          { d.seen = append(d.seen, n) }
func (d *desk) NoteIfOpen(c *ctx, n int)                    { d.Note(c, n) }
func (d *desk) Open(*ctx, none)                             { d.open = true }
func (d *desk) Answer(c *ctx, to chare.Callback[int])       { to.Send(c, c.Node()) }
func (d *desk) AnswerIfOpen(c *ctx, to chare.Callback[int]) { d.Answer(c, to) }
func (d *desk) Sum(c *ctx, to chare.Callback[int])          { chare.Contribute(c, 1, chare.Sum[int](), to) }
func (d *desk) SumIfOpen(c *ctx, to chare.Callback[int])    { d.Sum(c, to) }
func (d *desk) EndRound(_ *ctx, round int64)                { endedRound.Store(round) }
func (d *desk) Write(c *ctx, n int)                         { chare.NewChannel[int](c, ownDesk(c), 0).Send(c, n) }
func (d *desk) Swallow(_ *ctx, data []byte)                 { d.count += len(data) }
func (d *desk) Hoard(*ctx, []byte)                          {}
func (d *desk) Copy(*ctx, none) desk                        { return *d }

func (d *desk) Add(c *ctx, n int) {
	d.count += n
	d.pes[c.PE()] = true
}

func (d *desk) AddSlowly(c *ctx, n int) {
	d.Add(c, n)
	answer := chare.NewFuture[int](c)
	chare.Send(c, ownDesk(c), (*desk).Answer, answer.Callback())
	answer.Get(c)
	d.Add(c, n)
}

func (d *desk) Allreduce(c *ctx, to chare.Callback[int]) {
	chare.Contribute(c, chare.Allreduce(c, 1, chare.Sum[int]()), chare.Max[int](), to)
}

// SumByTags uses enough tags for some to be retired, and then uses them again.
func (d *desk) SumByTags(c *ctx, to chare.Callback[int]) {
	for step := range 100 {
		expect(c, "a sum", chare.Allreduce(c, step, chare.Sum[int](), chare.Tag(1+step%40)), step*c.NumNodes())
	}
	d.Sum(c, to)
}

func (d *desk) Read(c *ctx, to chare.Callback[int]) {
	to.Send(c, chare.NewChannel[int](c, ownDesk(c), 0).Recv(c))
}

func (p *patron) Init(*ctx, none)       {}
func (p *patron) Note(_ *ctx, n int)    { p.seen = append(p.seen, n) }
func (p *patron) Seen(*ctx, none) []int { return p.seen }

func askDesk(c *ctx, send func(chare.Callback[int])) int {
	answer := chare.NewFuture[int](c)
	send(answer.Callback())
	return answer.Get(c)
}

func pesPerNode(c *ctx) int { return c.NumPEs() / c.NumNodes() }

// useDesksBesideHogs leaves one PE of each process free, and each of them in turn.
func useDesksBesideHogs(c *ctx) {
	old := chare.NewNodeGroup(c, (*desk).Init, none{})
	for lane := range pesPerNode(c) {
		chare.WaitQuiescence(c)
		chare.New(c, (*patron).TryAll, old, chare.OnPE(lane))
	}
}

func (p *patron) TryAll(c *ctx, old desks) {
	round := lastRound.Add(1)
	for pe := range c.NumPEs() {
		if pe%pesPerNode(c) != c.PE() {
			begun := chare.NewFuture[none](c)
			chare.New(c, (*hog).Stay, hogging{Round: round, Begun: begun.Callback()}, chare.OnPE(pe))
			begun.Get(c)
		}
	}
	for _, all := range []desks{old, chare.NewNodeGroup(c, (*desk).Init, none{})} {
		for node := range c.NumNodes() {
			tryDesk(c, all.At(node), node)
		}
		for _, priority := range []int64{0, -1, 1} {
			sum := askDesk(c, func(to chare.Callback[int]) { chare.Broadcast(c, all, (*desk).Sum, to, chare.Priority(priority)) })
			expect(c, "the sum", sum, c.NumNodes())
		}
		sum := askDesk(c, func(to chare.Callback[int]) { chare.ToAll(all, (*desk).Allreduce).Send(c, to) })
		expect(c, "the result of Allreduce", sum, c.NumNodes())
	}
	chare.Broadcast(c, old, (*desk).EndRound, round)
}

func tryDesk(c *ctx, d chare.Proxy[desk], node int) {
	for _, send := range []func(chare.Callback[int]){
		func(to chare.Callback[int]) { chare.Send(c, d, (*desk).Answer, to) },
		func(to chare.Callback[int]) { chare.Send(c, d, (*desk).Answer, to, chare.Priority(3)) },
		func(to chare.Callback[int]) { chare.To(d, (*desk).Answer).Send(c, to) },
		func(to chare.Callback[int]) {
			chare.Send(c, d, (*desk).AnswerIfOpen, to)
			chare.Send(c, d, (*desk).Open, none{})
		},
		func(to chare.Callback[int]) {
			chare.Send(c, d, (*desk).Read, to)
			chare.Send(c, d, (*desk).Write, node)
		},
	} {
		expect(c, "the process that answered", askDesk(c, send), node)
	}
	const large = 1 << 20
	before := chare.Call(c, d, (*desk).Copy, none{}).Get(c).count
	chare.Finish(c, func() {
		chare.Send(c, d, (*desk).Swallow, make([]byte, large))
		chare.Send(c, d, (*desk).AddSlowly, 1)
	})
	expect(c, "the count after Finish", chare.Call(c, d, (*desk).Copy, none{}).Get(c).count, before+large+2)
}

func TestANodeGroupWaitsForNoBusyPE(t *testing.T) {
	run(t, 3, useDesksBesideHogs)
	run(t, 2, useDesksBesideHogs, "+trace", t.TempDir()+"/trace")
	for _, transport := range jobtest.Transports() {
		jobtest.Run(t, jobtest.Job{Program: "busy PEs", Args: []string{"+p4", "++ppn", "2", "+transport", transport}}).OK(t)
	}
}

func (d *desk) EndRoundIfOpen(c *ctx, round int64) { d.EndRound(c, round) }

// OpenBehindHog makes the desk ready for what it holds, but gives its PE more urgent work.
func (d *desk) OpenBehindHog(c *ctx, h hogging) {
	d.open = true
	chare.Send(c, h.Hogs.At(c.PE()), (*hog).Stay, h, chare.Priority(-1))
}

func (d *desk) WaitBehindHog(c *ctx, h hogging) {
	d.OpenBehindHog(c, h)
	chare.NewChannel[int](c, ownDesk(c), 0).Recv(c)
}

func TestANodeGroupsWorkLeavesAPEThatStartsALongMethod(t *testing.T) {
	for name, start := range map[string]func(*ctx, desks, hogging){
		"a message behind it": func(c *ctx, all desks, h hogging) {
			chare.Send(c, all.At(0), (*desk).OpenBehindHog, h, chare.Priority(-2))
			chare.Send(c, all.At(0), (*desk).EndRound, h.Round)
		},
		"a held message": func(c *ctx, all desks, h hogging) {
			chare.Send(c, all.At(0), (*desk).EndRoundIfOpen, h.Round)
			chare.WaitQuiescence(c)
			chare.Send(c, all.At(0), (*desk).OpenBehindHog, h)
		},
		"a held broadcast": func(c *ctx, all desks, h hogging) {
			chare.Broadcast(c, all, (*desk).EndRoundIfOpen, h.Round)
			chare.WaitQuiescence(c)
			chare.Send(c, all.At(0), (*desk).OpenBehindHog, h)
		},
		"a method waits there": func(c *ctx, all desks, h hogging) {
			chare.Send(c, all.At(0), (*desk).WaitBehindHog, h)
			chare.Send(c, all.At(0), (*desk).EndRoundIfOpen, h.Round)
			chare.Send(c, all.At(0), (*desk).Write, 1)
		},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, 2, func(c *ctx) {
				all, hogs := chare.NewNodeGroup(c, (*desk).Init, none{}), chare.NewGroup(c, (*hog).Init, none{})
				chare.WaitQuiescence(c)
				begun := chare.NewFuture[none](c)
				start(c, all, hogging{lastRound.Add(1), hogs, begun.Callback()})
				begun.Get(c)
			})
		})
	}
}

const deskFlood = 50

func (p *patron) Flood(c *ctx, all desks) {
	for i := range deskFlood {
		for node := range c.NumNodes() {
			chare.Send(c, all.At(node), (*desk).Add, 1, chare.Priority(int64(i%3-1)))
		}
		chare.Send(c, all.At(c.Node()), (*desk).AddSlowly, 1)
	}
	chare.Broadcast(c, all, (*desk).Add, 1)
}

func floodDesks(c *ctx) {
	all := chare.NewNodeGroup(c, (*desk).Init, none{})
	chare.Finish(c, func() { chare.NewGroup(c, (*patron).Flood, all) })
	for node := range c.NumNodes() {
		d := chare.Call(c, all.At(node), (*desk).Copy, none{}).Get(c)
		expect(c, "the count", d.count, (deskFlood+1)*c.NumPEs()+2*deskFlood*pesPerNode(c))
		for pe := range d.pes {
			expect(c, "the process of a PE that ran an entry", pe/pesPerNode(c), node)
		}
	}
}

type announcement struct {
	To   chare.Array[patron]
	Left int
}

// Announce broadcasts once in each of its turns, which may be on different PEs.
func (d *desk) Announce(c *ctx, a announcement) {
	chare.Broadcast(c, a.To, (*patron).Note, d.count)
	chare.Broadcast(c, chare.GroupOf[desk](c), (*desk).Note, d.count)
	d.Add(c, 1)
	if a.Left--; a.Left > 0 {
		chare.Send(c, ownDesk(c), (*desk).Announce, a)
	}
}

func announceFromDesk(c *ctx) {
	const n = 300 // enough for a mark in the logs
	all, listeners := chare.NewNodeGroup(c, (*desk).Init, none{}), chare.NewArray(c, chare.Shape{2}, (*patron).Init, none{})
	chare.Send(c, all.At(0), (*desk).Announce, announcement{listeners, n})
	chare.WaitQuiescence(c)
	expect(c, "the array's order is right", slices.Equal(chare.Call(c, listeners.At(1), (*patron).Seen, none{}).Get(c), upTo(n)), true)
	last := chare.Call(c, all.At(c.NumNodes()-1), (*desk).Copy, none{}).Get(c)
	expect(c, "the node group's order is right", slices.Equal(last.seen, upTo(n)), true)
}

// Linger waits while the end of its group comes.
func (d *desk) Linger(c *ctx, done chare.Callback[int]) {
	slept := chare.NewFuture[none](c)
	c.After(time.Millisecond, slept.Callback())
	slept.Get(c)
	chare.Go(c, func() none { return none{} })
	d.Sum(c, done)
}

func destroyBusyDesks(c *ctx) {
	all, sums := chare.NewNodeGroup(c, (*desk).Init, none{}), make([]chare.Future[int], 4)
	chare.Finish(c, func() {
		for i := range sums {
			sums[i] = chare.NewFuture[int](c)
			chare.Broadcast(c, all, (*desk).SumIfOpen, sums[i].Callback())
		}
		lingered := chare.NewFuture[int](c)
		chare.Broadcast(c, all, (*desk).Linger, lingered.Callback())
		sums = append(sums, lingered)
		all.Destroy(c)
		for node := range c.NumNodes() {
			chare.Send(c, all.At(node), (*desk).Open, none{})
		}
	})
	for _, sum := range sums {
		expect(c, "the sum", sum.Get(c), c.NumNodes())
	}
}

func (d *desk) Expose(c *ctx, _ none) int {
	d.region = chare.Expose(c, make([]int, 1))
	clear(d.pes)
	return c.PE()
}

func (d *desk) Withdraw(c *ctx, _ none) error {
	done := chare.NewFuture[error](c)
	d.region.Withdraw(c, done.Callback())
	return done.Get(c)
}

func exposeAtDesk(c *ctx) {
	all := chare.NewNodeGroup(c, (*desk).Init, none{})
	owner := chare.Call(c, all.At(0), (*desk).Expose, none{}).Get(c)
	chare.NewGroup(c, (*patron).Flood, all)
	chare.WaitQuiescence(c)
	pes := chare.Call(c, all.At(0), (*desk).Copy, none{}).Get(c).pes
	expect(c, "it ran only where its region is", len(pes) == 1 && pes[owner], true)
	expect(c, "the outcome of Withdraw", chare.Call(c, all.At(0), (*desk).Withdraw, none{}).Get(c), nil)
}

func (d *desk) Spin(c *ctx, _ none) {
	if !d.open {
		chare.Send(c, ownDesk(c), (*desk).Spin, none{})
	}
}

func (d *desk) OpenLater(c *ctx, _ none) {
	for range 10 {
		d.AddSlowly(c, 0)
	}
	d.open = true
}

var sharedNodes = charetest.Config{PEs: 6, PEsPerNode: 3, Seeds: 5}

func TestANodeGroupsEntriesRunOnSeveralPEsInTheSimulator(t *testing.T) {
	several := false
	charetest.Run(t, sharedNodes, succeeding(func(c *ctx) {
		all := chare.NewNodeGroup(c, (*desk).Init, none{})
		chare.NewGroup(c, (*patron).Flood, all)
		chare.WaitQuiescence(c)
		several = several || len(all.Local(c).pes) > 1
	}))
	if !several {
		t.Error("one PE ran them all, with every seed")
	}
}

func TestANodeGroupRunsTheMostUrgentFirst(t *testing.T) {
	run(t, 2, func(c *ctx) {
		all := chare.NewNodeGroup(c, (*desk).Init, none{})
		for _, p := range []int{2, -2} {
			chare.Send(c, all.At(0), (*desk).NoteIfOpen, p, chare.Priority(int64(p)))
		}
		chare.WaitQuiescence(c)
		round, begun := lastRound.Add(1), chare.NewFuture[none](c)
		chare.New(c, (*hog).Stay, hogging{Round: round, Begun: begun.Callback()}, chare.OnPE(1))
		begun.Get(c) // so that only this PE takes messages in, and it finds them all at once
		for _, p := range []int{3, 0, -1, 1, -3} {
			chare.Send(c, all.At(0), (*desk).Note, p, chare.Priority(int64(p)))
		}
		chare.Send(c, all.At(0), (*desk).Open, none{}, chare.Priority(-4))
		chare.Send(c, all.At(0), (*desk).EndRound, round, chare.Priority(4))
		chare.WaitQuiescence(c)
		expect(c, "the order", fmt.Sprint(all.Local(c).seen), "[-3 -2 -1 0 1 2 3]")
	})
}

// leaveDesksWaiting leaves a held message, a held broadcast, an unfinished reduction and a channel's value.
func leaveDesksWaiting(c *ctx) desks {
	all := chare.NewNodeGroup(c, (*desk).Init, none{})
	chare.Send(c, all.At(0), (*desk).Open, none{})
	chare.Send(c, all.At(1), (*desk).NoteIfOpen, 7)
	chare.Send(c, all.At(1), (*desk).Write, 8)
	chare.Broadcast(c, all, (*desk).SumIfOpen, chare.To(all.At(0), (*desk).Note))
	chare.Broadcast(c, all, (*desk).Add, 1)
	return all
}

func TestANodeGroupRestartsWithOtherPEsInEachProcess(t *testing.T) {
	for _, ppn := range [][2]int{{3, 2}, {2, 1}, {1, 3}} {
		for seed := range uint64(3) {
			dir := t.TempDir()
			err := charetest.Simulate(charetest.Config{PEs: 2 * ppn[0], PEsPerNode: ppn[0]}, seed+1, func(c *ctx) error {
				return chare.Checkpoint(c, dir, leaveDesksWaiting(c))
			})
			if err != nil {
				t.Fatal(err)
			}
			err = charetest.Simulate(charetest.Config{PEs: 2 * ppn[1], PEsPerNode: ppn[1], Args: []string{"+restart", dir}}, seed+1, succeeding(resumeDesks))
			if err != nil {
				t.Errorf("from %d PEs in each process to %d: %v", ppn[0], ppn[1], err)
			}
		}
	}
}

func resumeDesks(c *ctx) {
	var all desks
	chare.Restored(c, &all)
	chare.Broadcast(c, all, (*desk).Add, 10)
	chare.Send(c, all.At(1), (*desk).Open, none{})
	expect(c, "the channel's value", askDesk(c, func(to chare.Callback[int]) { chare.Send(c, all.At(1), (*desk).Read, to) }), 8)
	chare.WaitQuiescence(c)
	for node, want := range []string{"11 [2]", "11 [7]"} {
		d := chare.Call(c, all.At(node), (*desk).Copy, none{}).Get(c)
		expect(c, "what a member has had", fmt.Sprint(d.count, d.seen), want)
	}
}

func TestADeadlockReportHasANodeGroupOnce(t *testing.T) {
	err := charetest.Simulate(sharedNodes, 1, func(c *ctx) error {
		all := leaveDesksWaiting(c)
		askDesk(c, func(to chare.Callback[int]) { chare.Send(c, all.At(0), (*desk).Read, to) })
		return nil
	})
	for _, want := range []string{
		"desk[1] holds a message for desk.NoteIfOpen", "desk[1] holds a broadcast of desk.SumIfOpen",
		"desk[0].Read waits for a value from desk[0]", "reduction 1 of the desk elements is unfinished, with 1 contributions; it waits for desk[1]",
	} {
		if err == nil || strings.Count(err.Error(), want) != 1 {
			t.Errorf("got %v, want %q once", err, want)
		}
	}
}

func TestAFloodToANodeGroupEndsWhenOnlyItsSenderIsFree(t *testing.T) {
	run(t, 2, func(c *ctx) {
		all, round, begun := chare.NewNodeGroup(c, (*desk).Init, none{}), lastRound.Add(1), chare.NewFuture[none](c)
		chare.New(c, (*hog).Stay, hogging{Round: round, Begun: begun.Callback()}, chare.OnPE(1))
		begun.Get(c)
		const messages, bytes = 12, 1 << 20 // more than slows a sender
		chare.Finish(c, func() {
			for range messages {
				chare.Send(c, all.At(0), (*desk).Swallow, make([]byte, bytes))
			}
		})
		endedRound.Store(round)
		expect(c, "the bytes", all.Local(c).count, messages*bytes)
	})
}

func TestTheQueueLimitCountsANodeGroupsMessages(t *testing.T) {
	for name, entry := range map[string]func(*desk, *ctx, []byte){"desk.Hoard": (*desk).Hoard, "desk.Swallow": (*desk).Swallow} {
		err := chare.Run(chare.Config{PEs: 2, Args: []string{"+queue-limit", "1M"}}, succeeding(func(c *ctx) {
			all, round, begun := chare.NewNodeGroup(c, (*desk).Init, none{}), lastRound.Add(1), chare.NewFuture[none](c)
			chare.New(c, (*hog).Stay, hogging{Round: round, Begun: begun.Callback()}, chare.OnPE(1))
			begun.Get(c)
			defer endedRound.Store(round)
			for range 500 {
				chare.Send(c, all.At(0), entry, make([]byte, 4<<10))
				if name == "desk.Hoard" {
					chare.Call(c, all.At(0), (*desk).Copy, none{}).Get(c)
				}
			}
			chare.Call(c, all.At(0), (*desk).Copy, none{}, chare.Priority(1)).Get(c)
		}))
		if err == nil || !strings.Contains(err.Error(), "the fullest is "+name) {
			t.Errorf("got %v, want the limit passed by %s", err, name)
		}
	}
}
