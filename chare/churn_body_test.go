package chare_test

import (
	"slices"

	"github.com/charmgo-hpc/charmgo/chare"
)

// churnWorld has the handles of all that a script makes at its start.
type churnWorld struct {
	Recorder           chare.Proxy[churnRecorder]
	Cells              chare.Array[churnCell]
	AllKeys, Permanent chare.Section[churnCell]
	Shadows, Twins     chare.Array[churnShadow]
	Visitors           chare.Array[churnVisitor]
	Group              chare.Group[churnMember]
	NodeGroup          chare.Group[churnNodeMember]
}

var (
	churnSharedScript = chare.NewReadonly[*churnScript]()
	churnSharedWorld  = chare.NewReadonly[*churnWorld]()
)

func churnScriptOf(c *ctx) *churnScript { return churnSharedScript.Get(c) }
func churnWorldOf(c *ctx) *churnWorld   { return churnSharedWorld.Get(c) }

// churnOptions leaves out what is not asked for, since a call with no options
// takes another way through the runtime.
func churnOptions(c *ctx, pe, priority int) []chare.Option {
	if pe == nobody {
		return churnPriority(priority)
	}
	return append(churnPriority(priority), chare.OnPE(pe%c.NumPEs()))
}

func churnPriority(priority int) []chare.Option {
	if priority == 0 {
		return nil
	}
	return []chare.Option{chare.Priority(int64(priority))}
}

// churnBody is the body's state.
type churnBody struct {
	churnWorld
	script churnScript
}

// churn runs a script up to its next checkpoint, which it saves in dir, or to its
// end, where it checks the results. A restarted job goes on from the checkpoint.
func churn(c *ctx, script churnScript, dir string) error {
	if script.Uses[churnInsideFinish] {
		return churnInFinish(c, script, dir)
	}
	_, err := churnSteps(c, script, dir)
	return err
}

func churnSteps(c *ctx, script churnScript, dir string) (saved bool, err error) {
	b := churnBody{script: script}
	first := 0
	restarted := chare.Restored(c, &first)
	if restarted {
		b.churnWorld = *churnWorldOf(c)
		chare.Send(c, b.Cells.At(0), (*churnCell).EndStall, first)
	} else {
		b.start(c)
	}
	for n := first; n < len(script.Steps); n++ {
		step := &script.Steps[n]
		switch {
		case step.Checkpoint && n > first:
			b.await(c, churnProgress{Timers: step.Due.Timers}) // a timer cannot be saved
			chare.WaitQuiescence(c)
			b.insertGuests(c, n)
			return true, chare.Checkpoint(c, dir, n)
		case step.Admit:
			// Guests join the oldest unfinished reduction, so the model needs there to be none.
			b.await(c, step.Due)
			if !step.Checkpoint {
				b.insertGuests(c, n)
			}
			b.Cells.DoneInserting(c)
		}
		if step.Rally.Left > 0 {
			b.rally(c, step)
		}
		b.broadcast(c, n)
	}
	return false, b.finish(c)
}

func (b *churnBody) await(c *ctx, due churnProgress) {
	chare.Call(c, b.Recorder, (*churnRecorder).Await, due).Get(c)
}

func churnBalancedIf(balanced bool, opts ...chare.Option) []chare.Option {
	if balanced {
		return append(opts, chare.Balanced())
	}
	return opts
}

// churnDownFrom returns the keys below n, in the order of the sections.
func churnDownFrom(n int) []int {
	keys := upTo(n)
	slices.Reverse(keys)
	return keys
}

func (b *churnBody) section(c *ctx, keys int) chare.Section[churnCell] {
	var members []chare.Index
	for _, key := range churnDownFrom(keys) {
		members = append(members, chare.Index{key})
	}
	return b.Cells.Section(c, members)
}

func (b *churnBody) start(c *ctx) {
	s := &b.script
	churnSharedScript.Set(c, s)
	b.Recorder = chare.New(c, (*churnRecorder).Init, none{})
	shape := chare.Shape{s.Keys}
	if s.Sparse {
		b.Cells = chare.NewSparseArray[churnCell](c, shape, churnBalancedIf(s.BalancedCells)...)
		for key := range s.Keys {
			chare.Insert(c, b.Cells.At(key), (*churnCell).InitFirst, none{})
		}
		b.Cells.DoneInserting(c)
	} else {
		b.Cells = chare.NewArray(c, shape, (*churnCell).InitFirst, none{}, churnBalancedIf(s.BalancedCells)...)
	}
	ready := chare.NewFuture[none](c)
	bound := chare.BoundTo(b.Cells)
	b.Shadows = chare.NewArray(c, shape, (*churnShadow).Init, ready.Callback(), churnBalancedIf(s.BalancedShadows, bound)...)
	if s.Twins > 0 {
		b.Twins = chare.NewArray(c, chare.Shape{s.Twins}, (*churnShadow).InitTwin, none{})
	}
	if s.Uses[churnVisits] {
		b.Visitors = chare.NewSparseArray[churnVisitor](c, shape, bound)
	}
	if s.usesGroups() {
		b.Group = chare.NewGroup(c, (*churnMember).Init, none{})
		b.NodeGroup = chare.NewNodeGroup(c, (*churnNodeMember).Init, none{})
	}
	b.AllKeys = b.section(c, s.Keys)
	b.Permanent = b.section(c, s.Permanent)
	ready.Get(c)
	churnSharedWorld.Set(c, &b.churnWorld)
	if s.usesTransfers() {
		exposed := chare.NewFuture[none](c)
		chare.Broadcast(c, b.Cells, (*churnCell).StartTransfers, exposed.Callback())
		exposed.Get(c)
	}
}

func (b *churnBody) insertGuests(c *ctx, n int) {
	for _, g := range b.script.Steps[n].Guests {
		insertChurnCell(c, g.churnInsert, churnBirth{Next: n, Act: g.Early})
	}
}

func (b *churnBody) broadcast(c *ctx, n int) {
	step := &b.script.Steps[n]
	opts := churnPriority(step.Priority)
	if step.Stall {
		chare.Broadcast(c, b.Cells, (*churnCell).Stall, n)
	}
	chare.Broadcast(c, b.Cells, (*churnCell).Step, n, opts...)
	for i := range step.Fillers {
		b.fill(c, n, i, opts)
	}
	for _, op := range step.Words {
		chare.Broadcast(c, b.Cells, (*churnCell).ContributeWord, churnWordOrder{n, op}, opts...)
	}
	if step.Allreduce {
		chare.Broadcast(c, b.Cells, (*churnCell).Allreduce, n, opts...)
	}
	if step.AtSync && b.script.BalancedCells {
		chare.Broadcast(c, b.Cells, (*churnCell).Pause, none{}, opts...)
	}
	if step.AtSync && b.script.BalancedShadows {
		chare.Broadcast(c, b.Shadows, (*churnShadow).Pause, none{}, opts...)
	}
	if step.Poll {
		chare.Broadcast(c, b.AllKeys, (*churnCell).Poll, none{}, opts...)
	}
	if step.Ballot != nobody {
		chare.Broadcast(c, b.Permanent, (*churnCell).Ballot, step.Ballot, opts...)
	}
	if step.GroupValue != nobody {
		chare.Send(c, b.Group.At(b.script.GroupWriter), (*churnMember).Write, step.GroupValue)
		chare.WaitQuiescence(c) // so that the next value cannot overtake it
	}
}

func (b *churnBody) finish(c *ctx) error {
	s := &b.script
	if s.Uses[churnStops] {
		chare.NewNodeGroup(c, (*churnStopper).Stop, none{})
	}
	chare.WaitQuiescence(c)
	chare.Broadcast(c, b.Cells, (*churnCell).Close, none{})
	chare.Broadcast(c, b.Shadows, (*churnShadow).Close, none{})
	if s.Twins > 0 {
		chare.Broadcast(c, b.Twins, (*churnShadow).Close, none{})
	}
	if s.Uses[churnVisits] {
		b.Visitors.DoneInserting(c)
	}
	if s.usesGroups() {
		chare.Broadcast(c, b.Group, (*churnMember).Close, none{})
		chare.Broadcast(c, b.NodeGroup, (*churnNodeMember).Close, none{})
		chare.Send(c, b.Group.At(0), (*churnMember).Read, s.GroupValues)
	}
	chare.WaitQuiescence(c)
	b.AllKeys.Free(c)
	b.Permanent.Free(c)
	got := chare.Call(c, b.Recorder, (*churnRecorder).Tallies, none{}).Get(c)
	if s.Uses[churnBalancing] {
		// Or a later script in this job would wait for them to call AtSync.
		chare.Broadcast(c, b.Cells, (*churnCell).End, none{})
		chare.Broadcast(c, b.Shadows, (*churnShadow).End, none{})
	}
	chare.WaitQuiescence(c)
	return s.Want.check(got)
}
