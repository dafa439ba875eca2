package main

import (
	"fmt"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
)

// A waiting method or a Go function has a stack, and an allocated region has pages of its own.
const mostStacks, mostAllocations = 1 << 16, 1 << 14

var kinds = []kind{
	{name: "arrays", body: func(c *chare.Ctx, n int) { phases(c, n, func() { pair(c) }) }},
	{name: "dead-arrays", body: func(c *chare.Ctx, n int) { brief(c, n) }},
	{name: "bound-arrays", body: boundChain},
	{name: "dead-bound-arrays", body: deadBound},
	{name: "moves-beside-arrays", body: func(c *chare.Ctx, n int) {
		repeat(n, func() { pair(c) })
		chare.Send(c, pair(c).At(0), (*Thing).Hop, n)
	}},
	{name: "groups", body: func(c *chare.Ctx, n int) { repeat(n, func() { chare.NewGroup(c, (*Thing).Init, none) }) }},
	{name: "node-groups", body: func(c *chare.Ctx, n int) { repeat(n, func() { chare.NewNodeGroup(c, (*Thing).Init, none) }) }},
	{name: "single-chares", body: func(c *chare.Ctx, n int) { phases(c, n, func() { chare.New(c, (*Thing).Init, none) }) }},
	{name: "guests", body: func(c *chare.Ctx, n int) { insert(c, sparse(c), n).DoneInserting(c) }},
	{name: "done-inserting", body: oneByOne},

	{name: "dead-balanced-arrays", body: func(c *chare.Ctx, n int) { brief(c, n, chare.Balanced()) }},
	{name: "balanced-arrays", body: func(c *chare.Ctx, n int) {
		repeat(n, func() { chare.NewArray(c, chare.Shape{2}, (*Thing).Steps, 3, chare.Balanced()) })
	}},
	{name: "steps-beside-arrays", body: func(c *chare.Ctx, n int) {
		brief(c, n, chare.Balanced())
		repeat(n, func() { pair(c) })
		chare.NewArray(c, chare.Shape{2}, (*Thing).Steps, n, chare.Balanced())
	}},
	{name: "elements-refine", body: oneStep, options: "+balancer refine"},
	{name: "elements-greedy", body: oneStep, options: "+balancer greedy"},
	{name: "elements-comm", body: oneStep, options: "+balancer comm"},
	{name: "elements-distributed", body: oneStep, options: "+balancer distributed"},

	{name: "sections", body: func(c *chare.Ctx, n int) { free(c, meetings(c, pair(c), n)) }},
	{name: "sections-of-the-dead", body: func(c *chare.Ctx, n int) {
		a := pair(c)
		all := meetings(c, a, n)
		chare.Broadcast(c, a, (*Thing).End, none)
		free(c, all)
	}},
	{name: "phases-beside-sections", body: func(c *chare.Ctx, n int) {
		a := pair(c)
		phases(c, n, func() { meetings(c, a, 1) })
	}},
	{name: "reduction-tags", body: func(c *chare.Ctx, n int) { chare.Broadcast(c, pair(c), (*Thing).Tags, n) }},
	{name: "reductions-under-way", body: func(c *chare.Ctx, n int) {
		a := pair(c)
		chare.Send(c, a.At(0), (*Thing).RunAhead, n)
		phases(c, n, func() { chare.Send(c, a.At(1), (*Thing).RunAhead, 1) })
	}},

	{name: "held-messages", body: func(c *chare.Ctx, n int) {
		to := pair(c).At(1)
		repeat(n, func() { chare.Send(c, to, (*Thing).Gated, 0) })
		chare.WaitQuiescence(c)
		chare.Send(c, to, (*Thing).Open, none)
	}},
	{name: "held-tags", body: func(c *chare.Ctx, n int) {
		to := pair(c).At(1)
		for _, tag := range shuffled(n) {
			chare.Send(c, to, (*Thing).InTurn, tag)
		}
	}},
	{name: "held-broadcasts", body: func(c *chare.Ctx, n int) {
		a := pair(c)
		repeat(n, func() { chare.Broadcast(c, a, (*Thing).Gated, 0) })
		for i := range 2 {
			chare.WaitQuiescence(c)
			chare.Send(c, a.At(i), (*Thing).Open, none)
		}
	}},
	{name: "parked-messages", body: parked},
	{name: "channels", body: func(c *chare.Ctx, n int) { chare.Broadcast(c, pair(c), (*Thing).Channels, n) }},
	{name: "channel-receivers", most: mostStacks, body: func(c *chare.Ctx, n int) {
		a := pair(c)
		repeat(n, func() { chare.Send(c, a.At(0), (*Thing).Receive, none) })
		chare.WaitQuiescence(c)
		chare.Send(c, a.At(1), (*Thing).Feed, n)
	}},

	{name: "regions", body: func(c *chare.Ctx, n int) { chare.New(c, (*Thing).Regions, n) }},
	{name: "allocated-regions", most: mostAllocations, body: func(c *chare.Ctx, n int) { chare.New(c, (*Thing).Allocations, n) }},
	{name: "chares-with-regions", body: func(c *chare.Ctx, n int) { end(c, chare.NewArray(c, chare.Shape{n + 1}, (*Thing).Expose, n+1)) }},
	{name: "direct-channels", body: func(c *chare.Ctx, n int) { end(c, chare.NewArray(c, chare.Shape{2}, (*Thing).Directs, n)) }},
	{name: "moved-direct-channels", body: func(c *chare.Ctx, n int) {
		chare.Send(c, moved(c, n), (*Thing).Ready, none)
	}},
	{name: "remade-direct-channels", body: func(c *chare.Ctx, n int) {
		to := moved(c, n)
		for _, i := range shuffled(n) {
			chare.Send(c, to, (*Thing).Remake, i)
		}
	}},
	{name: "readied-direct-channels", body: func(c *chare.Ctx, n int) { chare.Send(c, moved(c, n), (*Thing).RemakeReady, none) }},
	{name: "loans", body: func(c *chare.Ctx, n int) { end(c, chare.NewArray(c, chare.Shape{2}, (*Thing).Lend, n)) }},

	{name: "futures", body: func(c *chare.Ctx, n int) {
		await(c, n, func(f chare.Future[chare.None]) { f.Callback().Send(c, none) })
	}},
	{name: "timers", options: "+LBPeriod 1h", body: timers},
	{name: "waiting-methods", most: mostStacks, body: func(c *chare.Ctx, n int) {
		chare.NewArray(c, chare.Shape{n + 1}, (*Thing).Allreduce, none)
	}},
	{name: "quiescence-waiters", body: func(c *chare.Ctx, n int) {
		await(c, n, func(f chare.Future[chare.None]) { chare.OnQuiescence(c, f.Callback()) })
	}},
	{name: "go-functions", most: mostStacks, body: func(c *chare.Ctx, n int) {
		gate := make(chan struct{})
		defer close(gate)
		repeat(n, func() { chare.Go(c, func() chare.None { return <-gate }) })
	}},

	{name: "saved-arrays", restarts: true, body: func(c *chare.Ctx, n int) { repeat(n, func() { pair(c, chare.Balanced()) }) }},
	{name: "saved-bound-arrays", restarts: true, body: boundChain},
	{name: "saved-groups", restarts: true, body: func(c *chare.Ctx, n int) { repeat(n, func() { chare.NewGroup(c, (*Thing).Init, none) }) }},
	{name: "saved-chares", restarts: true, body: func(c *chare.Ctx, n int) {
		repeat(n, func() { chare.New(c, (*Thing).Init, none) })
		insert(c, sparse(c), n)
	}},
	{name: "saved-streams", restarts: true, body: func(c *chare.Ctx, n int) {
		a := pair(c)
		meetings(c, a, n)
		chare.Broadcast(c, a, (*Thing).Channels, n)
		chare.Send(c, a.At(0), (*Thing).Tags, n)
	}},
	{name: "saved-messages", restarts: true, body: func(c *chare.Ctx, n int) {
		a, absent := pair(c), sparse(c)
		for i := range n {
			chare.Send(c, a.At(0), (*Thing).InTurn, n-i)
			chare.Send(c, absent.At(i), (*Thing).Init, none)
		}
	}},
	{name: "saved-readonlies", restarts: true, register: newReadonly, body: func(c *chare.Ctx, n int) {
		for i, r := range readonlies[:n] {
			r.Set(c, i)
		}
	}},

	{name: "reducers", register: func(int) { chare.NewReducer(func(a, b int) int { return a + b }) }},
	{name: "placements", register: func(int) { chare.NewPlacement(func(chare.Index, chare.Shape, int) int { return 0 }) }},
	{name: "registered-errors", register: func(i int) { chare.RegisterError(fmt.Errorf("error %d", i)) }},
	{name: "balancers", register: func(i int) {
		chare.RegisterBalancer(fmt.Sprint("balancer", i), func([]chare.Load, []float64) []int { return nil })
	}},
}

var readonlies []*chare.Readonly[int]

func newReadonly(int) { readonlies = append(readonlies, chare.NewReadonly[int]()) }

func repeat(n int, f func()) {
	for range n {
		f()
	}
}

// phases waits for quiescence after each call.
func phases(c *chare.Ctx, n int, f func()) {
	for range n {
		f()
		chare.WaitQuiescence(c)
	}
}

func pair(c *chare.Ctx, opts ...chare.Option) chare.Array[Thing] {
	return chare.NewArray(c, chare.Shape{2}, (*Thing).Init, none, opts...)
}

func sparse(c *chare.Ctx) chare.Array[Thing] {
	return chare.NewSparseArray[Thing](c, chare.Shape{1 << 40})
}

func insert(c *chare.Ctx, a chare.Array[Thing], n int) chare.Array[Thing] {
	for i := range n {
		chare.Insert(c, a.At(i), (*Thing).Init, none)
	}
	return a
}

func end(c *chare.Ctx, a chare.Array[Thing]) {
	chare.WaitQuiescence(c)
	chare.Broadcast(c, a, (*Thing).End, none)
}

// brief makes n arrays, one after the other, whose elements destroy themselves.
func brief(c *chare.Ctx, n int, opts ...chare.Option) {
	for range n {
		ended := chare.NewFuture[chare.None](c)
		chare.NewArray(c, chare.Shape{2}, (*Thing).Brief, ended.Callback(), opts...)
		ended.Get(c)
	}
}

// boundChain binds each of n arrays to the one before, and broadcasts to it.
func boundChain(c *chare.Ctx, n int) {
	a := pair(c, chare.Balanced())
	for range n {
		a = pair(c, chare.BoundTo(a))
		chare.Broadcast(c, a, (*Thing).Init, none)
	}
}

func deadBound(c *chare.Ctx, n int) {
	a := pair(c)
	brief(c, n, chare.BoundTo(a))
	chare.Send(c, a.At(0), (*Thing).Hop, n)
}

// oneByOne admits each element by itself, and then has them all catch up.
func oneByOne(c *chare.Ctx, n int) {
	a := sparse(c)
	for i := range n {
		chare.Insert(c, a.At(i), (*Thing).Init, none)
		a.DoneInserting(c)
	}
	end(c, a)
}

func oneStep(c *chare.Ctx, n int) {
	chare.NewArray(c, chare.Shape{n + 1}, (*Thing).Weigh, n+1, chare.Balanced())
}

// meetings makes n sections of a pair, with a reduction over each.
func meetings(c *chare.Ctx, a chare.Array[Thing], n int) sections {
	all := make(sections, n)
	for i := range all {
		all[i] = a.Section(c, []chare.Index{{0}, {1}})
		chare.Broadcast(c, all[i], (*Thing).Meet, all[i])
	}
	chare.WaitQuiescence(c)
	return all
}

func free(c *chare.Ctx, all sections) {
	chare.WaitQuiescence(c)
	for _, i := range shuffled(len(all)) {
		all[i].Free(c)
	}
}

// moved returns a chare that has moved with n puts unread.
func moved(c *chare.Ctx, n int) chare.Proxy[Thing] {
	to := chare.NewArray(c, chare.Shape{2}, (*Thing).Directs, n).At(0)
	chare.WaitQuiescence(c)
	chare.Send(c, to, (*Thing).Hop, 1)
	chare.WaitQuiescence(c)
	return to
}

// parked has messages wait for absent elements, both of an array by itself and at sites that exist.
func parked(c *chare.Ctx, n int) {
	shape := chare.Shape{n + 1}
	alone := sparse(c)
	bound := chare.NewSparseArray[Thing](c, shape, chare.BoundTo(chare.NewArray(c, shape, (*Thing).Init, none)))
	for i := range n {
		chare.Send(c, alone.At(0), (*Thing).Init, none)
		chare.Send(c, alone.At(i), (*Thing).Init, none)
		chare.Send(c, bound.At(i), (*Thing).Init, none)
		chare.WaitQuiescence(c)
	}
	insert(c, alone, n)
	insert(c, bound, n)
}

// await makes n futures, has each filled, and then reads them.
func await(c *chare.Ctx, n int, fill func(chare.Future[chare.None])) {
	futures := make([]chare.Future[chare.None], n)
	for i := range futures {
		futures[i] = chare.NewFuture[chare.None](c)
		fill(futures[i])
	}
	for _, i := range shuffled(n) {
		futures[i].Get(c)
	}
}

// timers are all due after one of the runtime's own, which is that of the balancing period.
func timers(c *chare.Ctx, n int) {
	never := chare.To(pair(c, chare.Balanced()).At(0), (*Thing).Init)
	phases(c, n, func() { c.After(2*time.Hour, never) })
}
