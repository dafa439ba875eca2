package chare_test

import (
	"slices"

	"github.com/charmgo-hpc/charmgo/chare"
)

// churnCell is the element that follows the script. It moves, dies and has children.
type churnCell struct {
	churnReceiver
	next  int  // the step that it expects
	acted bool // it stands after a step whose broadcast it has yet to get
	// A destroyed cell lives on while its methods wait. It then ignores its array's
	// broadcasts, so that the model need not know how long that is.
	dying bool

	paused       bool // it is in AtSync
	stallsBefore int  // stalls that began before this step are over

	// Only for a permanent cell:
	received  int // values from its channel
	receiving bool
	turn      int // the WhenTag message that it wants
	ballots   int
	rank      int // of the last held message that had one
	transfers *churnTransfers
	values    churnValues
}

type churnBirth struct {
	Next       int
	Contribute bool // to the reductions of the step before Next
	Act        bool // on step Next, at once
	Acted      bool // its parent did that
}

// churnShadow is bound to the cell of its key, or is a twin: one of a second array
// of the same type, whose messages differ from the shadows' only in their target.
type churnShadow struct {
	churnReceiver
	steps  int
	paused bool
}

func init() {
	chare.Entry((*churnCell).InitFirst)
	chare.Entry((*churnCell).Init)
	chare.Entry((*churnCell).InitAndWait).Threaded()
	chare.Entry((*churnCell).Step)
	chare.Entry((*churnCell).RunThreaded).Threaded()
	chare.Entry((*churnCell).Token).When(func(cell *churnCell, t churnTask) bool { return cell.next >= t.NotBefore })
	chare.Entry((*churnCell).Receive).Threaded().When(func(cell *churnCell, _ none) bool { return !cell.receiving })
	chare.Entry((*churnCell).Stall).When(func(cell *churnCell, n int) bool { return cell.key != 0 || n < cell.stallsBefore })
	chare.Entry((*churnCell).EndStall)
	chare.Entry((*churnCell).Close)
	chare.Entry((*churnCell).End)
	chare.Entry((*churnShadow).Init)
	chare.Entry((*churnShadow).InitTwin)
	chare.Entry((*churnShadow).Close)
	chare.Entry((*churnShadow).End)
}

func churnCellAt(c *ctx, key int) chare.Proxy[churnCell] { return churnWorldOf(c).Cells.At(key) }

func (cell *churnCell) self(c *ctx) chare.Proxy[churnCell] { return chare.Self[churnCell](c) }
func (cell *churnCell) permanent(c *ctx) bool              { return cell.key < churnScriptOf(c).Permanent }

func insertChurnCell(c *ctx, in churnInsert, b churnBirth) {
	init := (*churnCell).Init
	if in.Threaded {
		init = (*churnCell).InitAndWait
	}
	chare.Insert(c, churnCellAt(c, in.Key), init, b, churnOptions(c, in.PE, in.Priority)...)
}

// InitFirst is for the cells that the script starts with.
func (cell *churnCell) InitFirst(c *ctx, _ none) {
	cell.key = c.Index()[0]
	c.MigrateTo(cell.key * 3 % c.NumPEs()) // while the shadows are being made
}

func (cell *churnCell) Init(c *ctx, b churnBirth) {
	cell.key = c.Index()[0]
	cell.next = b.Next
	if b.Contribute {
		cell.contribute(c, b.Next-1)
	}
	if b.Act {
		cell.Step(c, b.Next)
	}
	cell.acted = b.Act || b.Acted
}

func (cell *churnCell) InitAndWait(c *ctx, b churnBirth) {
	key := c.Index()[0]
	answer := chare.Call(c, churnCellAt(c, 0), (*churnCell).Answer, churnTask{ID: key}).Get(c)
	cell.note(c, churnThreadedInits, key, answer.Value)
	cell.Init(c, b)
}

func (cell *churnCell) Step(c *ctx, n int) {
	if cell.dying {
		return
	}
	if cell.acted {
		expect(c, "the step that it had acted on", n, cell.next-1)
		cell.acted = false
		return
	}
	expect(c, "the step", n, cell.next)
	cell.next++
	step := &churnScriptOf(c).Steps[n]
	a := &step.Acts[cell.key]
	if a.ChildFirst {
		cell.insertChild(c, step, n)
	}
	if !a.DieFirst {
		cell.contribute(c, n)
	}
	if !a.ChildFirst && a.Child.Key != nobody {
		cell.insertChild(c, step, n)
	}
	if a.Token.ID != 0 {
		chare.Send(c, churnCellAt(c, a.Token.To), (*churnCell).Token, a.Token, churnPriority(a.Token.Priority)...)
	}
	if a.Task.ID != 0 {
		cell.startTask(c, a.Task)
	}
	if cell.permanent(c) {
		cell.stepPermanent(c, n, a.Receive)
	}
	if a.Load != 0 {
		c.SetLoad(float64(a.Load) / 1e6)
	}
	if a.Move != nobody {
		c.MigrateTo(a.Move % c.NumPEs())
	}
	if a.Die {
		cell.dying = true
		cell.close(c)
		c.Destroy()
	} else if n%4 == 0 {
		cell.flush(c) // a full notebook would make moves slow
	}
}

func (cell *churnCell) insertChild(c *ctx, step *churnStep, n int) {
	a := &step.Acts[cell.key]
	early := slices.ContainsFunc(step.Guests, func(g churnGuest) bool { return g.Key == cell.key && g.Early })
	insertChurnCell(c, a.Child, churnBirth{Next: n + 1, Contribute: a.ChildFirst, Acted: early})
}

func (cell *churnCell) contribute(c *ctx, n int) {
	step := &churnScriptOf(c).Steps[n]
	to := chare.To(churnWorldOf(c).Recorder, (*churnRecorder).Sum, churnPriority(step.Priority)...)
	for _, tag := range step.Tags {
		chare.Contribute(c, churnSum{}.plus(cell.key, n, tag), chare.Sum[churnSum](), to, chare.Tag(tag))
	}
}

func (cell *churnCell) startTask(c *ctx, t churnTask) {
	if typ := churnTaskTypes[t.Kind]; typ.threaded {
		chare.Send(c, cell.self(c), (*churnCell).RunThreaded, t, churnPriority(t.Priority)...)
	} else {
		typ.run(cell, c, t)
	}
}

func (cell *churnCell) RunThreaded(c *ctx, t churnTask) { churnTaskTypes[t.Kind].run(cell, c, t) }

// Token is held until its step, and so is passed on by cells that die before it.
func (cell *churnCell) Token(c *ctx, t churnTask) { cell.note(c, churnTokens, t.ID, cell.key) }

// neighbour returns a cell of the ring that the permanent cells make.
func (cell *churnCell) neighbour(c *ctx, offset int) chare.Proxy[churnCell] {
	n := churnScriptOf(c).Permanent
	return churnCellAt(c, (cell.key+n+offset)%n)
}

const churnChannelTag = 7

func (cell *churnCell) stepPermanent(c *ctx, n int, receive bool) {
	shadow := churnWorldOf(c).Shadows.At(cell.key).Local(c)
	expect(c, "the bound element is here", shadow != nil, true)
	expect(c, "the bound element's steps", shadow.steps, n)
	shadow.steps++
	cell.useValues(c, n)
	chare.NewChannel[int](c, cell.neighbour(c, 1), churnChannelTag).Send(c, churnHash(cell.key, n))
	if receive {
		chare.Send(c, cell.self(c), (*churnCell).Receive, none{})
	}
}

func (cell *churnCell) Receive(c *ctx, _ none) {
	cell.receiving = true
	value := chare.NewChannel[int](c, cell.neighbour(c, -1), churnChannelTag).Recv(c)
	cell.note(c, churnChannels, cell.key, cell.received, value)
	cell.received++
	cell.receiving = false
}

// Stall does nothing, but cell 0 holds it, and so every later broadcast.
func (cell *churnCell) Stall(*ctx, int)        {}
func (cell *churnCell) EndStall(_ *ctx, n int) { cell.stallsBefore = n }

// Close hands in the cell's last facts.
func (cell *churnCell) Close(c *ctx, _ none) {
	expect(c, "the steps that it has seen", cell.next, len(churnScriptOf(c).Steps))
	expect(c, "it is still in AtSync", cell.paused, false)
	if cell.permanent(c) {
		cell.noteRegion(c)
		cell.Rewind(c, 0)
	}
	cell.close(c)
}

func (cell *churnCell) End(c *ctx, _ none) { c.Destroy() }

func (s *churnShadow) Init(c *ctx, ready chare.Callback[none]) {
	s.array = churnInShadows
	s.key = c.Index()[0]
	chare.Arrive(c, ready)
	if s.key >= churnScriptOf(c).Shadows {
		c.Destroy()
	}
}

func (s *churnShadow) InitTwin(c *ctx, _ none) {
	s.array = churnInTwins
	s.key = c.Index()[0]
}

func (s *churnShadow) Close(c *ctx, _ none) { s.close(c) }
func (s *churnShadow) End(c *ctx, _ none)   { c.Destroy() }
