package transfer_test

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
)

const large = 20000

type fetched = chare.Fetched[int64]

func accesses(c *chare.Ctx, allocate bool) {
	o, r := newOwner(c, large+2, allocate)
	expect(r.Len() == large+2, "length %d", r.Len())
	for _, n := range []int{0, 1, 100, large} {
		is(put(c, r, 1, ramp(int64(n), n)...), nil)
		mem, back := look(c, o).words, make([]int64, n)
		is(get(c, r, 1, back), nil)
		expect(slices.Equal(mem[1:n+1], back) && slices.Equal(back, ramp(int64(n), n)) && mem[0]|mem[n+1] == 0, "%d words", n)
	}
	for i, step := range []struct {
		do  func(chare.Callback[fetched])
		old int64
	}{
		{func(cb chare.Callback[fetched]) { chare.FetchAdd(c, r, 0, -5, cb) }, 0},
		{func(cb chare.Callback[fetched]) { chare.CompareSwap(c, r, 0, 4, 9, cb) }, -5},
		{func(cb chare.Callback[fetched]) { chare.CompareSwap(c, r, 0, -5, 8, cb) }, -5},
		{func(cb chare.Callback[fetched]) { chare.Swap(c, r, 0, 3, cb) }, 8},
		{func(cb chare.Callback[fetched]) { chare.FetchAdd(c, r, 0, 0, cb) }, 3},
	} {
		got := await(c, step.do)
		expect(got == fetched{Old: step.old}, "step %d gave %v", i, got)
	}
}

func refused(c *chare.Ctx, r region, at int, want error) {
	back := []int64{7, 7}
	is(put(c, r, at, 1, 1), want)
	is(get(c, r, at, back), want)
	is(add(c, r, at+1, 1).Err, want)
	expect(back[0] == 7 && back[1] == 7, "a get that failed gave %v", back)
}

func refusals(c *chare.Ctx, allocate bool) {
	o, r := newOwner(c, 4, allocate)
	for _, at := range []int{3, -2, 1 << 61, math.MinInt} {
		refused(c, r, at, chare.ErrBounds)
	}
	refused(c, region{}, 0, chare.ErrStale)
	is(await(c, func(cb done) { r.Withdraw(c, cb) }), chare.ErrStale) // it is not the body's
	is(put(c, r, 0, 0), nil)
	expect(slices.Max(look(c, o).words) == 0, "memory was touched")
	for _, want := range []error{nil, chare.ErrStale} {
		is(await(c, func(cb done) { chare.Send(c, o, (*owner).withdraw, cb) }), want)
	}
	refused(c, r, 0, chare.ErrStale)
	expect(allocate || slices.Max(look(c, o).words) == 0, "withdrawn memory was touched")
}

func quiescence(c *chare.Ctx, allocate bool) {
	_, r := newOwner(c, large, allocate)
	back := make([]int64, large)
	r.Put(c, 0, ramp(1, large), done{})
	chare.WaitQuiescence(c)
	r.Get(c, 0, back, done{})
	chare.WaitQuiescence(c)
	expect(slices.Equal(back, ramp(1, large)), "quiescent before a transfer had completed")
}

// ownerMoves races accesses with moves. Each either moves with the chare or fails.
func ownerMoves(c *chare.Ctx, allocate bool) {
	const width, puts = 500, 8
	o, r := newOwner(c, 1+puts*width, allocate)
	want := make([]int64, r.Len())
	for round := range 6 {
		to := round % c.NumPEs()
		is(put(c, r, 0), nil)
		var outcomes []chare.Future[error]
		var sums []chare.Future[fetched]
		for i := range puts {
			if i == round {
				chare.Call(c, o, (*owner).move, to).Get(c)
			}
			outcomes, sums = append(outcomes, chare.NewFuture[error](c)), append(sums, chare.NewFuture[fetched](c))
			r.Put(c, 1+i*width, ramp(int64(round), width), outcomes[i].Callback())
			chare.FetchAdd(c, r, 0, 1, sums[i].Callback())
		}
		succeeded := func(err error) bool {
			expect(err == nil || errors.Is(err, chare.ErrStale), "got %v", err)
			return err == nil
		}
		for i := range puts {
			if succeeded(outcomes[i].Get(c)) {
				copy(want[1+i*width:], ramp(int64(round), width))
			}
			if succeeded(sums[i].Get(c).Err) {
				want[0]++
			}
		}
		v := lookAt(c, o, to)
		expect(slices.Equal(v.words, want), "move %d lost an access, or kept one that failed", round)
		refused(c, r, 0, chare.ErrStale)
		r = v.region
	}
}

type fetchRequest struct {
	from region
	done done
}

func init() { chare.Entry((*owner).fetchAndLeave) }

func (o *owner) fetchAndLeave(c *chare.Ctx, r fetchRequest) {
	r.from.Get(c, 0, o.words, r.done)
	c.MigrateTo(0)
}

func originMoves(c *chare.Ctx, allocate bool) {
	r, mem := words(c, large, allocate)
	copy(mem, ramp(3, large))
	o, _ := newOwner(c, large, allocate)
	is(await(c, func(cb done) { chare.Send(c, o, (*owner).fetchAndLeave, fetchRequest{r, cb}) }), nil)
	expect(slices.Equal(lookAt(c, o, 0).words, mem), "the chare left before its get had completed")
}

func init() {
	chare.Entry((*owner).leaveAndUse)
	chare.Entry((*owner).use)
}

func (o *owner) leaveAndUse(c *chare.Ctx, cb done) {
	c.MigrateTo(0)
	chare.Send(c, chare.Self[owner](c), (*owner).use, cb)
}

func (o *owner) use(c *chare.Ctx, cb done) { o.region.Put(c, 1, []int64{int64(c.PE())}, cb) }

// Withdrawing a region that another process has used takes a round trip, and the
// owner must run nothing meanwhile.
func ownerIsBusy(c *chare.Ctx, allocate bool) {
	o, r := newOwner(c, 2, allocate)
	is(put(c, r, 0, 1), nil)
	is(await(c, func(cb done) { chare.Send(c, o, (*owner).leaveAndUse, cb) }), nil)
	expect(slices.Equal(look(c, o).words, []int64{1, 0}), "the owner ran a method before it had moved")
}

func ownerDies(c *chare.Ctx, allocate bool) {
	o, r := newOwner(c, 2, allocate)
	is(put(c, r, 0, 1), nil)
	chare.Send(c, o, (*owner).die, none{})
	chare.WaitQuiescence(c)
	refused(c, r, 0, chare.ErrStale)
}

func TestCheckpoint(t *testing.T) {
	type root struct {
		owner  chare.Proxy[owner]
		region region
		direct chare.Direct[int64]
		source chare.Source
		loan   chare.Loan[int64]
	}
	dir := t.TempDir()
	if err := chare.Run(chare.Config{PEs: 3}, func(c *chare.Ctx) error {
		var s root
		s.owner, s.region = newOwner(c, large, true)
		s.direct = listen(c, s.owner, chare.NewFuture[none](c).Callback())
		s.source = s.direct.From(c, []int64{1})
		s.loan = chare.Lend(c, []int64{1}, 1, chare.NewFuture[none](c).Callback())
		err := chare.Checkpoint(c, dir, s)
		expect(err != nil && strings.Contains(err.Error(), "has lent 8 bytes"), "saving an open loan gave %v", err)
		s.loan.Take(c, nil, done{})

		s.region.Put(c, 0, ramp(1, large), done{}) // the checkpoint waits for it
		is(chare.Checkpoint(c, dir, s), nil)
		return put(c, s.region, 0, -1)
	}); err != nil {
		t.Fatal(err)
	}
	for _, pes := range []int{2, 3} {
		if err := chare.Run(chare.Config{PEs: pes, Args: []string{"+restart", dir}}, func(c *chare.Ctx) error {
			var s root
			expect(chare.Restored(c, &s), "not restored")
			refused(c, s.region, 0, chare.ErrStale)
			is(await(c, func(cb done) { s.source.Put(c, cb) }), chare.ErrStale)
			is(await(c, func(cb done) { s.direct.From(c, nil).Put(c, cb) }), chare.ErrStale)
			is(await(c, func(cb done) { s.loan.Take(c, nil, cb) }), chare.ErrStale)
			chare.WaitQuiescence(c)
			back := make([]int64, large)
			is(get(c, look(c, s.owner).region, 0, back), nil)
			expect(slices.Equal(back, ramp(1, large)), "the region's memory was not restored")
			return nil
		}); err != nil {
			t.Fatal(err)
		}
	}
}

func TestMistakesAbort(t *testing.T) {
	nowhere := func(c *chare.Ctx) chare.Callback[none] { return chare.NewFuture[none](c).Callback() }
	channel := func(c *chare.Ctx) chare.Direct[int64] {
		o, _ := newOwner(c, 2, false)
		return listen(c, o, nowhere(c))
	}
	for want, body := range map[string]func(c *chare.Ctx){
		"Expose: string holds pointers":  func(c *chare.Ctx) { chare.Expose(c, []string{}) },
		"Allocate: *int holds pointers":  func(c *chare.Ctx) { chare.Allocate[*int](c, 1) },
		"Lend: []uint8 holds pointers":   func(c *chare.Ctx) { chare.Lend(c, [][]byte{}, 1, nowhere(c)) },
		"cannot have -1 elements":        func(c *chare.Ctx) { chare.Allocate[int](c, -1) },
		"Lend was given 0 readers":       func(c *chare.Ctx) { chare.Lend(c, []int{}, 0, nowhere(c)) },
		"no Callback to tell: put on PE": func(c *chare.Ctx) { region{}.Put(c, 0, nil, done{}) },
		"no Callback to tell: swap on":   func(c *chare.Ctx) { chare.Swap(c, region{}, 0, 0, chare.Callback[fetched]{}) },
		"zero Direct":                    func(c *chare.Ctx) { chare.Direct[int]{}.Ready(c) },
		"zero Source":                    func(c *chare.Ctx) { chare.Source{}.Put(c, done{}) },
		"only the receiver":              func(c *chare.Ctx) { channel(c).Ready(c) },
		"a source of 24 bytes":           func(c *chare.Ctx) { channel(c).From(c, ramp(0, 3)) },
		"NewDirect: the access is outside": func(c *chare.Ctx) {
			chare.NewDirect(c, chare.Expose(c, ramp(0, 2)), 1, 3, nowhere(c))
		},
		"does not own that region": func(c *chare.Ctx) {
			_, r := newOwner(c, 2, false)
			chare.NewDirect(c, r, 0, 1, nowhere(c))
		},
		"a second put": func(c *chare.Ctx) {
			s := channel(c).From(c, nil)
			s.Put(c, done{})
			s.Put(c, done{})
		},
		"has one sender": func(c *chare.Ctx) {
			d := channel(c)
			d.From(c, nil)
			other, _ := newOwner(c, 1, false)
			chare.Send(c, other, (*owner).attach, d)
		},
		"the body has a direct put that waits for Ready on PE 1": func(c *chare.Ctx) {
			for s := channel(c).From(c, nil); ; {
				is(await(c, func(cb done) { s.Put(c, cb) }), nil)
			}
		},
		"2 of the readers have not taken": func(c *chare.Ctx) { chare.Lend(c, []int{1}, 2, nowhere(c)) },
		"taken by more readers": func(c *chare.Ctx) {
			l := chare.Lend(c, []int{1}, 1, nowhere(c))
			l.Take(c, nil, done{})
			l.Take(c, nil, done{})
		},
	} {
		err := chare.Run(chare.Config{PEs: 2}, func(c *chare.Ctx) error {
			body(c)
			chare.NewFuture[none](c).Get(c)
			return nil
		})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
