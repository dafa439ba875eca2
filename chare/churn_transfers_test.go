package chare_test

import (
	"bytes"
	"errors"
	"slices"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
)

// This file has the one-sided transfers. Any cell begins them, and permanent cells
// are at their other end.

var (
	churnAccesses   = newChurnKind("Put and Get")
	churnFetchAdds  = newChurnKind("FetchAdd")
	churnLoans      = newChurnKind("loan")
	churnDirectPuts = newChurnKind("direct put")
	churnRegions    = newChurnKind("final contents of a region")
)

func (s *churnScript) usesRegions() bool { return s.Uses[churnAccesses] || s.Uses[churnFetchAdds] }

func (s *churnScript) usesTransfers() bool {
	return s.usesRegions() || s.Uses[churnLoans] || s.Uses[churnDirectPuts]
}

func init() {
	addChurnTaskTypes(
		churnTaskType{kind: churnAccesses, draw: drawChurnAccess, run: (*churnCell).putAndGet, threaded: true},
		churnTaskType{kind: churnFetchAdds, draw: drawChurnFetchAdd, run: (*churnCell).fetchAdd, threaded: true},
		churnTaskType{kind: churnLoans, draw: drawChurnLoan, run: (*churnCell).lend, threaded: true},
		churnTaskType{kind: churnDirectPuts, draw: drawChurnDirectPut, run: (*churnCell).queueDirectPut},
	)
	chare.Entry((*churnCell).StartTransfers)
	chare.Callable((*churnCell).Region)
	chare.Entry((*churnCell).TakeLoan).Threaded()
	chare.Callable((*churnCell).Channel)
	chare.Entry((*churnCell).Connect)
	chare.Entry((*churnCell).PutDone)
	chare.Entry((*churnCell).Landed).When(func(cell *churnCell, _ none) bool { return cell.next >= cell.transfers.landedStep })
	chare.Entry((*churnCell).ReadInbox)
}

// churnTransfers is a permanent cell's one-sided state.
type churnTransfers struct {
	memory []int64 // word 0 is for FetchAdd
	region chare.Region[int64]

	// The direct channel from the cell before it in the ring:
	inbox      []byte
	in         chare.Direct[byte]
	read       int
	landedStep int // the next landed callback is held until then

	// And that to the next:
	outbox       []byte
	out          chare.Source
	queued, sent int
	connected    bool // as far as it knows
	busy         bool // a put or a request for the channel is under way
}

func (cell *churnCell) StartTransfers(c *ctx, exposed chare.Callback[none]) {
	chare.Arrive(c, exposed)
	if !cell.permanent(c) {
		return
	}
	script, x := churnScriptOf(c), new(churnTransfers)
	cell.transfers = x
	if script.usesRegions() && script.Allocate {
		x.region, x.memory = chare.Allocate[int64](c, script.RegionWords[cell.key])
	} else if script.usesRegions() {
		x.memory = make([]int64, script.RegionWords[cell.key])
		x.region = chare.Expose(c, x.memory)
	}
	if script.Uses[churnDirectPuts] {
		x.inbox = make([]byte, script.DirectBytes)
		x.outbox = make([]byte, script.DirectBytes)
		x.landedStep = script.LandedSteps[cell.key][0]
		cell.openChannel(c)
	}
}

// Arrived opens again what a move or a restart has closed.
func (cell *churnCell) Arrived(c *ctx) {
	x := cell.transfers
	if x == nil {
		return
	}
	if x.memory != nil {
		x.region = chare.Expose(c, x.memory)
	}
	if x.inbox != nil {
		cell.openChannel(c)
	}
}

// Each Put has words of its own in the region, so their order does not matter.

func (cell *churnCell) Region(*ctx, none) chare.Region[int64] { return cell.transfers.region }

// accessRegion repeats an access until it reaches the region before its owner moves.
func (t churnTask) accessRegion(c *ctx, access func(chare.Region[int64]) error) {
	for {
		err := access(chare.Call(c, churnCellAt(c, t.To), (*churnCell).Region, none{}).Get(c))
		if !errors.Is(err, chare.ErrStale) {
			expect(c, "the outcome of an access", err, nil)
			return
		}
	}
}

// churnAwaitTransfer begins a transfer, and waits for its outcome.
func churnAwaitTransfer[V any](c *ctx, begin func(done chare.Callback[V])) V {
	done := chare.NewFuture[V](c)
	begin(done.Callback())
	return done.Get(c)
}

func drawChurnAccess(g *churnGenerator, _ int, t *churnTask) bool {
	t.To = g.permanentKey()
	t.At = 1 + len(g.regions[t.To])
	t.Size = g.IntN(20)
	for i := range t.Size {
		g.regions[t.To] = append(g.regions[t.To], churnHash(t.ID, i))
	}
	g.expect(t.Kind, t.ID)
	return true
}

func (cell *churnCell) putAndGet(c *ctx, t churnTask) {
	put, got := make([]int64, t.Size), make([]int64, t.Size)
	for i := range put {
		put[i] = int64(churnHash(t.ID, i))
	}
	t.accessRegion(c, func(r chare.Region[int64]) error {
		return churnAwaitTransfer(c, func(done chare.Callback[error]) { r.Put(c, t.At, put, done) })
	})
	t.accessRegion(c, func(r chare.Region[int64]) error {
		return churnAwaitTransfer(c, func(done chare.Callback[error]) { r.Get(c, t.At, got, done) })
	})
	expect(c, "what was put", got, put)
	cell.note(c, t.Kind, t.ID)
}

func drawChurnFetchAdd(g *churnGenerator, _ int, t *churnTask) bool {
	t.To = g.permanentKey()
	g.expect(t.Kind, t.To, g.adds[t.To]) // some task finds each count, though maybe not this one
	g.adds[t.To]++
	return true
}

func (cell *churnCell) fetchAdd(c *ctx, t churnTask) {
	var fetched chare.Fetched[int64]
	t.accessRegion(c, func(r chare.Region[int64]) error {
		fetched = churnAwaitTransfer(c, func(done chare.Callback[chare.Fetched[int64]]) { chare.FetchAdd(c, r, 0, 1, done) })
		return fetched.Err
	})
	cell.note(c, t.Kind, t.To, int(fetched.Old))
}

func (g *churnGenerator) expectRegions() {
	if !g.script.usesRegions() {
		return
	}
	for key, put := range g.regions {
		words := slices.Concat([]int{g.adds[key]}, put)
		g.script.RegionWords = append(g.script.RegionWords, len(words))
		for i, word := range words {
			g.expect(churnRegions, key, i, word)
		}
	}
}

func (cell *churnCell) noteRegion(c *ctx) {
	if cell.transfers == nil {
		return
	}
	for i, word := range cell.transfers.memory {
		cell.note(c, churnRegions, cell.key, i, int(word))
	}
}

// A loan goes to one permanent cell or, if To is nobody, to all of them.

type churnLoan struct {
	ID   int
	Data chare.Loan[byte]
}

func drawChurnLoan(g *churnGenerator, _ int, t *churnTask) bool {
	t.To = g.IntN(g.script.Permanent+1) - 1
	t.Size = g.payloadSize()
	for key := range g.script.Permanent {
		if t.To == key || t.To == nobody {
			g.expect(t.Kind, t.ID, key, t.Size)
		}
	}
	g.expect(t.Kind, t.ID) // the lender is told
	return true
}

func (cell *churnCell) lend(c *ctx, t churnTask) {
	data := bytes.Clone(churnPayload(uint16(t.ID), t.Size))
	free := chare.NewFuture[none](c)
	if t.To == nobody {
		loan := churnLoan{t.ID, chare.Lend(c, data, churnScriptOf(c).Permanent, free.Callback())}
		chare.Broadcast(c, churnWorldOf(c).Permanent, (*churnCell).TakeLoan, loan, churnPriority(t.Priority)...)
	} else {
		loan := churnLoan{t.ID, chare.Lend(c, data, 1, free.Callback())}
		chare.Send(c, churnCellAt(c, t.To), (*churnCell).TakeLoan, loan, churnPriority(t.Priority)...)
	}
	free.Get(c)
	clear(data) // a reader that is not done would see this
	cell.note(c, t.Kind, t.ID)
}

func (cell *churnCell) TakeLoan(c *ctx, loan churnLoan) {
	data := make([]byte, loan.Data.Len())
	err := churnAwaitTransfer(c, func(done chare.Callback[error]) { loan.Data.Take(c, data, done) })
	expect(c, "the outcome of Take", err, nil)
	checkChurnPayload(c, data, uint16(loan.ID))
	cell.note(c, churnLoans, loan.ID, cell.key, len(data))
}

// Each permanent cell puts a series of payloads to the next in the ring. When a put
// is stale, it asks for the channel again and repeats the put. Were Arrived to send
// the new channel instead, each periodic balancing step would cause another.

func drawChurnDirectPut(g *churnGenerator, key int, t *churnTask) bool {
	if key >= g.script.Permanent || g.now < g.noPutsBefore[key] {
		return false
	}
	t.To = (key + 1) % g.script.Permanent
	t.Size = 1 + g.IntN(4)
	for range t.Size {
		g.expect(t.Kind, t.To, g.puts[key])
		g.puts[key]++
	}
	if g.oneIn(2) {
		mapx.Put(&g.script.LandedSteps[t.To], g.puts[key]-1, g.drawLandedStep(key))
	}
	return true
}

// drawLandedStep returns the step until which the last put of a cell stays unread.
func (g *churnGenerator) drawLandedStep(key int) int {
	if g.run == len(g.checkpoints) {
		return min(g.now+g.IntN(4), g.steps)
	}
	g.noPutsBefore[key] = g.checkpoints[g.run] // one that waits cannot be saved
	return g.checkpoints[g.run] + 2
}

func churnDirectSeed(receiver, n int) uint16 { return uint16(churnHash(receiver, n)) }

func (cell *churnCell) openChannel(c *ctx) {
	x := cell.transfers
	landed := chare.To(cell.self(c), (*churnCell).Landed, churnPriority(churnScriptOf(c).LandedPriority)...)
	x.in = chare.NewDirect(c, chare.Expose(c, x.inbox), 0, len(x.inbox), landed)
}

func (cell *churnCell) Channel(*ctx, none) chare.Direct[byte] { return cell.transfers.in }

func (cell *churnCell) queueDirectPut(c *ctx, t churnTask) {
	cell.transfers.queued += t.Size
	cell.putNext(c)
}

func (cell *churnCell) putNext(c *ctx) {
	x := cell.transfers
	if x.busy || x.sent == x.queued {
		return
	}
	x.busy = true
	receiver := cell.neighbour(c, 1)
	if !x.connected {
		chare.Call(c, receiver, (*churnCell).Channel, none{}).Then(c, chare.To(cell.self(c), (*churnCell).Connect))
		return
	}
	copy(x.outbox, churnPayload(churnDirectSeed(receiver.Index()[0], x.sent), len(x.outbox)))
	x.out.Put(c, chare.To(cell.self(c), (*churnCell).PutDone))
}

func (cell *churnCell) Connect(c *ctx, channel chare.Direct[byte]) {
	x := cell.transfers
	x.out = channel.From(c, x.outbox)
	x.connected = true
	x.busy = false
	cell.putNext(c)
}

func (cell *churnCell) PutDone(c *ctx, err error) {
	x := cell.transfers
	switch {
	case err == nil:
		x.sent++
	case errors.Is(err, chare.ErrStale):
		x.connected = false
	default:
		c.Abort(err)
	}
	x.busy = false
	cell.putNext(c)
}

// Landed reads after a round trip, so that a put which does not wait for Ready has
// time to do harm.
func (cell *churnCell) Landed(c *ctx, _ none) {
	churnRoundTrip(c).Then(c, chare.To(cell.self(c), (*churnCell).ReadInbox))
}

func (cell *churnCell) ReadInbox(c *ctx, _ none) {
	x := cell.transfers
	checkChurnPayload(c, x.inbox, churnDirectSeed(cell.key, x.read))
	cell.note(c, churnDirectPuts, cell.key, x.read)
	x.read++
	x.landedStep = churnScriptOf(c).LandedSteps[cell.key][x.read]
	x.in.Ready(c)
	if x.read%2 == 1 && churnScriptOf(c).Moves {
		c.MigrateTo((c.PE() + 1) % c.NumPEs()) // as the next put sets out
	}
}
