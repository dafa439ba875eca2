package transfer_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
)

// A desk has some trays, each the buffer of a channel. They are alike in size and callback, so only
// their places tell them apart.
type desk struct {
	habit    habit
	allocate bool
	trays    map[int]*tray
	hidden   [trayCount][]int64 `chare:"-"`
	opened   int
	landings int
}

type tray struct {
	words       []int64
	first, last chare.Direct[int64]
}

const trayCount = 4

// habit is how a desk makes its channels again.
type habit int

const (
	inArrived     habit = iota // in another order each time
	onRequest                  // not before a sender asks
	readiesFirst               // it calls Ready on the channel that it began with
	outsideState               // its buffers are in a skipped field
	habitsToCheck              // their number
)

type deskSpec struct {
	habit    habit
	allocate bool
}

func init() {
	chare.Entry((*desk).init)
	chare.Entry((*desk).landed)
	chare.Entry((*desk).ready)
	chare.Entry((*desk).move)
	chare.Entry((*desk).die)
	chare.Callable((*desk).channel)
	chare.Callable((*desk).read)
}

func (d *desk) init(c *chare.Ctx, s deskSpec) {
	d.habit, d.allocate, d.trays = s.habit, s.allocate, map[int]*tray{}
	for i := range trayCount {
		d.trays[i] = &tray{words: make([]int64, 1)}
		d.open(c, i)
		d.trays[i].first = d.trays[i].last
	}
}

func (d *desk) open(c *chare.Ctx, i int) {
	t := d.trays[i]
	r, mem := words(c, 1, d.allocate)
	copy(mem, t.words)
	t.last = chare.NewDirect(c, r, 0, 1, chare.To(chare.Self[desk](c), (*desk).landed))
	if d.habit == outsideState {
		d.hidden[i] = mem
	} else {
		t.words = mem
	}
}

func (d *desk) Arrived(c *chare.Ctx) {
	d.opened++
	for i := range trayCount {
		switch d.habit {
		case onRequest:
			d.trays[i].last = chare.Direct[int64]{}
		case outsideState:
			d.open(c, i)
		default:
			d.open(c, (i+d.opened)%trayCount)
		}
	}
}

func (d *desk) channel(c *chare.Ctx, i int) chare.Direct[int64] {
	if d.trays[i].last == (chare.Direct[int64]{}) {
		d.open(c, i)
	}
	return d.trays[i].last
}

// landed reads no tray: it cannot tell which is full, and a put may be writing to another.
func (d *desk) landed(*chare.Ctx, none) { d.landings++ }

func (d *desk) ready(c *chare.Ctx, i int) {
	if d.habit == readiesFirst {
		d.trays[i].first.Ready(c)
	} else {
		d.trays[i].last.Ready(c)
	}
}

func (d *desk) move(c *chare.Ctx, _ none) { c.MigrateTo((c.PE() + 1) % c.NumPEs()) }
func (d *desk) die(c *chare.Ctx, _ none)  { c.Destroy() }

// read returns what is in each tray, and then the number of landings. No put may be under way.
func (d *desk) read(*chare.Ctx, none) (all []int64) {
	for i := range trayCount {
		copy(d.trays[i].words, d.hidden[i])
		all = append(all, d.trays[i].words[0])
	}
	return append(all, int64(d.landings))
}

func newDesk(c *chare.Ctx, h habit, allocate bool) chare.Proxy[desk] {
	return chare.New(c, (*desk).init, deskSpec{h, allocate}, chare.OnPE(c.NumPEs()-1))
}

// fill begins a put to each of some trays. It must not fail.
func fill(c *chare.Ctx, d chare.Proxy[desk], value int64, trays ...int) {
	for _, i := range trays {
		chare.Call(c, d, (*desk).channel, i).Get(c).From(c, []int64{value}).Put(c, done{})
	}
	chare.WaitQuiescence(c)
}

func settled(c *chare.Ctx, d chare.Proxy[desk], method func(*desk, *chare.Ctx, none)) {
	chare.Send(c, d, method, none{})
	chare.WaitQuiescence(c)
}

func deskHas(c *chare.Ctx, d chare.Proxy[desk], want ...int64) {
	chare.WaitQuiescence(c)
	got := chare.Call(c, d, (*desk).read, none{}).Get(c)
	expect(slices.Equal(got, want), "the trays and the landings are %v, want %v", got, want)
}

// leaveUnread leaves trays 0 and 2 full. Tray 3 has had the same value, and is ready.
func leaveUnread(c *chare.Ctx, d chare.Proxy[desk]) {
	fill(c, d, 7, 0, 2, 3)
	chare.Send(c, d, (*desk).ready, 3)
	deskHas(c, d, 7, 0, 7, 7, 3)
}

func expectUnread(c *chare.Ctx, d chare.Proxy[desk]) {
	fill(c, d, 8, 3, 2, 1, 0)
	deskHas(c, d, 7, 8, 7, 8, 5)
	chare.Send(c, d, (*desk).ready, 2)
	deskHas(c, d, 7, 8, 8, 8, 6)
	chare.Send(c, d, (*desk).ready, 0)
	deskHas(c, d, 8, 8, 8, 8, 7)
}

func unreadPutsMove(c *chare.Ctx, allocate bool) {
	for h := range habitsToCheck {
		d := newDesk(c, h, allocate)
		leaveUnread(c, d)
		moves := 1 + int(h)
		if h == readiesFirst {
			moves = 21 // more than the channels that are remembered
		}
		for range moves {
			settled(c, d, (*desk).move)
		}
		expectUnread(c, d)
	}
}

func TestUnreadPutsAreSaved(t *testing.T) {
	for h := range habitsToCheck {
		dir := t.TempDir()
		body := func(c *chare.Ctx) error {
			var d chare.Proxy[desk]
			if chare.Restored(c, &d) {
				expectUnread(c, d)
				return nil
			}
			d = newDesk(c, h, false)
			leaveUnread(c, d)
			if h == onRequest {
				settled(c, d, (*desk).move) // so it is saved without channels
			}
			return chare.Checkpoint(c, dir, d)
		}
		charetest.Run(t, charetest.Config{PEs: 3, Seeds: 1}, body)
		charetest.Run(t, charetest.Config{PEs: 2, Seeds: 3, Args: []string{"+restart", dir}}, body)
	}
}

func heirStartsReady(c *chare.Ctx, allocate bool) {
	spec := deskSpec{inArrived, allocate}
	d := chare.NewArray(c, chare.Shape{1}, (*desk).init, spec).At(0)
	leaveUnread(c, d)
	settled(c, d, (*desk).move)
	settled(c, d, (*desk).die)
	chare.Insert(c, d, (*desk).init, spec)
	fill(c, d, 8, 0, 1, 2, 3)
	deskHas(c, d, 8, 8, 8, 8, 4)
}

func moveWithoutReady(c *chare.Ctx) error {
	d := newDesk(c, inArrived, false)
	for value := range int64(3) {
		source := chare.Call(c, d, (*desk).channel, 0).Get(c).From(c, []int64{value})
		is(await(c, func(cb done) { source.Put(c, cb) }), nil)
		deskHas(c, d, value, 0, 0, 0, value+1)
		settled(c, d, (*desk).move)
	}
	return nil
}

func TestAMoveInPlaceOfReadyWorksWithAWarning(t *testing.T) {
	result := jobtest.Run(t, jobtest.Job{Program: "no Ready", Args: []string{"+p2"}})
	result.OK(t)
	if !strings.Contains(result.Stderr, "has not called Ready") {
		t.Errorf("there is no warning in:\n%s", result.Stderr)
	}
}

func TestADeadlockWithAnUnreadPutIsReported(t *testing.T) {
	err := charetest.Simulate(charetest.Config{}, 1, func(c *chare.Ctx) error {
		d := newDesk(c, inArrived, false)
		leaveUnread(c, d)
		settled(c, d, (*desk).move)
		fill(c, d, 8, 0)
		chare.NewFuture[none](c).Get(c)
		return nil
	})
	if err == nil || !strings.Contains(err.Error(), "deadlock") {
		t.Errorf("got %v, want a deadlock", err)
	}
}

// A runner puts its laps to its partner, and reads the partner's. Both move all the time. It holds
// each landed callback until a message that it sends itself has come.
type runner struct {
	spec          runnerSpec
	inbox, outbox []int64
	in            chare.Direct[int64]
	sent, read    int64
	rested        bool
}

type runnerSpec struct {
	allocate bool
	priority int64
	done     chare.Callback[none]
}

const laps = 12

func init() {
	chare.Entry((*runner).init)
	chare.Entry((*runner).ask)
	chare.Entry((*runner).put)
	chare.Entry((*runner).putDone)
	chare.Entry((*runner).landed).When(func(r *runner, _ none) bool { return r.rested })
	chare.Entry((*runner).rest)
}

func (r *runner) init(c *chare.Ctx, s runnerSpec) {
	r.spec, r.outbox, r.rested = s, make([]int64, 1), true
	r.Arrived(c)
	r.ask(c, none{})
}

func (r *runner) Arrived(c *chare.Ctx) {
	region, mem := words(c, 1, r.spec.allocate)
	copy(mem, r.inbox)
	r.inbox = mem
	r.in = chare.NewDirect(c, region, 0, 1, chare.To(chare.Self[runner](c), (*runner).landed, chare.Priority(r.spec.priority)))
}

func (r *runner) partner(c *chare.Ctx) chare.Proxy[runner] {
	return chare.ArrayOf[runner](c).At(1 - c.Index()[0])
}

func (r *runner) ask(c *chare.Ctx, _ none) { chare.Send(c, r.partner(c), (*runner).put, r.in) }

func (r *runner) put(c *chare.Ctx, to chare.Direct[int64]) {
	r.outbox[0] = r.sent + 1
	to.From(c, r.outbox).Put(c, chare.To(chare.Self[runner](c), (*runner).putDone))
}

func (r *runner) putDone(c *chare.Ctx, err error) {
	if !errors.Is(err, chare.ErrStale) {
		is(err, nil)
		r.sent++
	}
	if r.sent < laps {
		chare.Send(c, r.partner(c), (*runner).ask, none{})
	}
}

func (r *runner) landed(c *chare.Ctx, _ none) {
	r.read++
	expect(r.inbox[0] == r.read, "lap %d was overwritten by lap %d", r.read, r.inbox[0])
	r.in.Ready(c)
	r.rested = false
	chare.Send(c, chare.Self[runner](c), (*runner).rest, 4)
	if r.read == laps {
		chare.Arrive(c, r.spec.done)
	}
}

func (r *runner) rest(c *chare.Ctx, moves int) {
	r.rested = moves == 0
	if !r.rested {
		chare.Send(c, chare.Self[runner](c), (*runner).rest, moves-1)
		c.MigrateTo((c.PE() + 1) % c.NumPEs())
	}
}

func putsRaceWithMoves(c *chare.Ctx, allocate bool) {
	for _, priority := range []int64{-1, 0, 1} {
		await(c, func(finished chare.Callback[none]) {
			chare.NewArray(c, chare.Shape{2}, (*runner).init, runnerSpec{allocate, priority, finished})
		})
	}
	chare.WaitQuiescence(c)
}
