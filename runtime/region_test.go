package runtime_test

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/charmgo-hpc/charmgo/runtime"
)

func putAndGet(pe *runtime.PE) {
	withRegions(pe, 70020, func(mine []byte, all []runtime.Region[byte]) {
		for i, n := range sizes {
			at := 1 + i%9
			clear(mine)
			pe.Barrier()
			ok(all[next(pe)].Put(pe, at, pattern(pe.ID(), n+1)[1:]).Wait())
			pe.Barrier()
			want := make([]byte, len(mine))
			copy(want[at:], pattern(previous(pe), n+1)[1:])
			expect(bytes.Equal(mine, want), "a put of %d bytes at %d left other memory", n, at)

			back := make([]byte, n+2)
			op := all[next(pe)].Get(pe, at, back[1:n+1])
			for !op.Done() { // it yields
			}
			ok(op.Wait())
			expect(bytes.Equal(back[1:n+1], pattern(pe.ID(), n+1)[1:]) && back[0]|back[n+1] == 0, "a get of %d bytes", n)
			pe.Barrier()
		}
	})
}

// localCompletion reuses one source for many puts that are under way at once.
func localCompletion(pe *runtime.PE) {
	type cell struct {
		Round int32
		Value [3]float32
	}
	const rounds, width = 30, 2000
	withRegions(pe, rounds*width, func(mine []cell, all []runtime.Region[cell]) {
		var puts runtime.Group
		src := make([]cell, width)
		for round := range rounds {
			for i := range src {
				src[i] = cell{int32(round), [3]float32{2: float32(i)}}
			}
			op := all[next(pe)].Put(pe, round*width, src)
			op.WaitLocal()
			puts.Add(op)
		}
		ok(puts.Wait())
		landed := false
		h := runtime.NewHandler(pe, func(runtime.Message[int]) { landed = true })
		h.Send(runtime.ToPE(next(pe)), 0, nil)
		pe.Until(func() bool { return landed })
		for i, c := range mine {
			if c != (cell{int32(i / width), [3]float32{2: float32(i % width)}}) {
				panic(fmt.Sprint("cell ", i, " is ", c))
			}
		}
	})
}

func large(pe *runtime.PE) {
	const n = 3<<20 + 5
	withRegions(pe, n, func(mine []byte, all []runtime.Region[byte]) {
		all[next(pe)].Put(pe, 0, pattern(pe.ID(), n), runtime.RemoteID(runtime.ID{}))
		pe.Until(func() bool { _, ok := pe.Probe(); return ok })
		expect(bytes.Equal(mine, pattern(previous(pe), n)), "the id came before its data")
		pe.Barrier()
		back := make([]byte, n)
		ok(all[next(pe)].Get(pe, 0, back).Wait())
		expect(bytes.Equal(back, pattern(pe.ID(), n)), "wrong data")
	})
}

// watch passes a token round by spinning on memory.
func watch(pe *runtime.PE) {
	withRegions(pe, 1, func(mine []uint64, all []runtime.Region[uint64]) {
		for lap := uint64(1); lap <= 10; lap++ {
			if pe.ID() == 0 {
				runtime.Swap(pe, all[next(pe)], 0, lap)
			}
			expect(runtime.Watch(pe, &mine[0], lap-1) == lap, "lap %d was skipped", lap)
			if pe.ID() != 0 {
				runtime.Swap(pe, all[next(pe)], 0, lap)
			}
		}
	})
}

func refusals(pe *runtime.PE) {
	guarded := make([]int64, 12)
	own, err := runtime.Expose(pe, guarded[4:8])
	ok(err)
	unused, _, err := runtime.Allocate[int64](pe, 4)
	ok(err)
	r, neverReached := runtime.Allgather(pe, own)[next(pe)], runtime.Allgather(pe, unused)[next(pe)]
	data := []int64{7, 7}
	refused := func(r runtime.Region[int64], at int, want error) {
		is(r.Put(pe, at, data, runtime.RemoteID(runtime.ID{})).Wait(), want)
		is(r.Get(pe, at, data).Wait(), want)
		is(runtime.FetchAdd(pe, r, at+1, 1).Wait(), want)
		is(runtime.Swap(pe, r, at+1, 1).Wait(), want)
		_, err := runtime.CompareSwap(pe, r, at+1, 0, 1).Old()
		is(err, want)

		var g runtime.Group
		g.Add(r.Put(pe, at, data))
		g.Add(r.Put(pe, at, data))
		is(g.Wait(), want)
		ok(g.Wait())

		r.Put(pe, at, data, runtime.LocalID(runtime.ID{Number: 9}))
		var c runtime.Completion
		pe.Until(func() (ok bool) { c, ok = pe.Probe(); return ok })
		expect(c.ID.Number == 9 && !c.Remote && errors.Is(c.Err, want), "completion %+v", c)
	}
	for _, at := range []int{3, 4, -2, 1 << 61, math.MaxInt - 1, math.MinInt} {
		refused(r, at, runtime.ErrBounds)
	}
	ok(r.Put(pe, 4, nil).Wait())
	is(r.Put(pe, 5, nil).Wait(), runtime.ErrBounds)
	if pe.NumPEs() > 1 {
		err := r.Withdraw(pe).Wait()
		expect(err != nil && strings.Contains(err.Error(), "only its owner"), "withdrawing another's region: %v", err)
	}
	pe.Barrier()
	ok(own.Withdraw(pe).Wait())
	ok(unused.Withdraw(pe).Wait())
	is(own.Withdraw(pe).Wait(), runtime.ErrStale)
	again, err := runtime.Expose(pe, guarded[4:8]) // the old handle must not reach it
	ok(err)
	pe.Barrier()
	for _, r := range []runtime.Region[int64]{r, neverReached, {}} {
		refused(r, 0, runtime.ErrStale)
	}
	pe.WaitQuiescence()
	_, stray := pe.Probe()
	expect(!stray && slices.Max(guarded) == 0 && slices.Min(data) == 7, "memory was touched: %v %v, completion %v", guarded, data, stray)
	ok(again.Withdraw(pe).Wait())
}

// withdrawRace checks that the accesses which succeed are exactly those that the
// owner sees when its withdrawal completes.
func withdrawRace(pe *runtime.PE) {
	word := make([]int64, 1)
	own, err := runtime.Expose(pe, word)
	ok(err)
	r, count := runtime.Allgather(pe, own)[0], int64(0)
	if pe.ID() == 0 {
		for pe.NumPEs() > 1 && atomic.LoadInt64(&word[0]) < 100 {
			pe.Yield()
		}
		ok(own.Withdraw(pe).Wait())
		count = -word[0]
	}
	for stale := pe.ID() == 0; !stale; pe.Yield() {
		var window [8]runtime.Fetch[int64]
		for i := range window {
			window[i] = runtime.FetchAdd(pe, r, 0, 1)
		}
		for _, f := range window {
			if err := f.Wait(); err == nil {
				count++
			} else {
				is(err, runtime.ErrStale)
				stale = true
			}
		}
	}
	var sum int64
	for _, n := range runtime.Allgather(pe, count) {
		sum += n
	}
	expect(sum == 0, "%d more accesses succeeded than the owner saw", sum)
}

func quiescence(pe *runtime.PE) {
	const n = 1 << 20
	withRegions(pe, n, func(mine []byte, all []runtime.Region[byte]) {
		all[next(pe)].Put(pe, 0, pattern(pe.ID(), n))
		pe.WaitQuiescence()
		expect(bytes.Equal(mine, pattern(previous(pe), n)), "quiescent before the put landed")
	})
}

func completionIDs(pe *runtime.PE) {
	withRegions(pe, 70003, func(mine []byte, all []runtime.Region[byte]) {
		for i, n := range sizes {
			here := runtime.ID{Number: math.MaxUint64 - uint64(i)}
			there := runtime.ID{Number: uint64(i), Text: string(pattern(n, n%65))}
			await := func(opts ...runtime.Option) {
				want := []runtime.Completion{{ID: here, Peer: next(pe)}, {ID: there, Remote: true, Peer: previous(pe)}}
				want = want[2-len(opts):]
				for len(want) > 0 {
					if c, ok := pe.Probe(); ok {
						expect(slices.Contains(want, c), "completion %+v, want one of %+v", c, want)
						expect(!c.Remote || bytes.Equal(mine[3:][:n], pattern(n, n)), "the id came before its %d bytes", n)
						want = slices.DeleteFunc(want, func(w runtime.Completion) bool { return w == c })
					}
				}
				pe.Barrier()
			}
			opts := []runtime.Option{runtime.LocalID(here), runtime.RemoteID(there)}[i%2:]
			all[next(pe)].Put(pe, 3, pattern(n, n), opts...)
			await(opts...)
			back := make([]byte, n)
			all[next(pe)].Get(pe, 3, back, opts...)
			await(opts...)
			expect(bytes.Equal(back, pattern(n, n)), "a get of %d bytes", n)
		}
	})
}

// completionFlood begins more puts than any device has room for.
func completionFlood(pe *runtime.PE) {
	const n = 1500
	withRegions(pe, n, func(mine []uint64, all []runtime.Region[uint64]) {
		src, seen, count := make([]uint64, n), make([]bool, 2*n), 0
		pe.OnCompletion(func(c runtime.Completion) {
			i := c.ID.Number
			if c.Remote {
				expect(mine[i] == i+1, "id %d came before its data", i)
				i += n
			}
			expect(c.Err == nil && !seen[i], "completion %+v", c)
			seen[i] = true
			count++
		})
		for i := range src {
			id := runtime.ID{Number: uint64(i)}
			src[i] = uint64(i + 1)
			all[next(pe)].Put(pe, i, src[i:i+1], runtime.LocalID(id), runtime.RemoteID(id))
		}
		pe.Until(func() bool { return count == 2*n })
		pe.OnCompletion(nil)
	})
}

// atomics draws tickets from PE 0, whose own goroutine draws too, outside the runtime.
func atomics(pe *runtime.PE) {
	const draws = 300
	withRegions(pe, 2, func(mine []int64, all []runtime.Region[int64]) {
		var tickets [2 * draws]int64
		ownerDone := make(chan struct{})
		go func() {
			defer close(ownerDone)
			for i := range draws {
				if pe.ID() == 0 {
					tickets[draws+i] = atomic.AddInt64(&mine[1], -1)
				}
			}
		}()
		var fetches [draws]runtime.Fetch[int64]
		for i := range fetches {
			fetches[i] = runtime.FetchAdd(pe, all[0], 1, -1)
		}
		for i, f := range fetches {
			old, err := f.Old()
			ok(err)
			tickets[i] = old - 1
		}
		<-ownerDone
		var drawn []int64
		for _, theirs := range runtime.Allgather(pe, tickets) {
			drawn = append(drawn, slices.DeleteFunc(theirs[:], func(t int64) bool { return t == 0 })...)
		}
		slices.Sort(drawn)
		want := (pe.NumPEs() + 1) * draws
		expect(len(slices.Compact(drawn)) == want && drawn[0] == -int64(want), "tickets were lost or drawn twice")
	})
}

// lock guards a plain counter with compare-and-swap and swap.
func lock(pe *runtime.PE) {
	const turns = 10
	withRegions(pe, 2, func(mine []uint64, all []runtime.Region[uint64]) {
		r, me, counter := all[0], uint64(pe.ID()+1), make([]uint64, 1)
		for range turns {
			for held := me; held != 0; pe.Yield() {
				var err error
				held, err = runtime.CompareSwap(pe, r, 0, 0, me).Old()
				ok(err)
			}
			ok(r.Get(pe, 1, counter).Wait())
			counter[0]++
			ok(r.Put(pe, 1, counter).Wait())
			holder, err := runtime.Swap(pe, r, 0, 0).Old()
			expect(err == nil && holder == me, "PE %d had the lock: %v", holder-1, err)
		}
		pe.Barrier()
		expect(pe.ID() != 0 || int(mine[1]) == turns*pe.NumPEs(), "counter %v", mine[1:])
	})
}
