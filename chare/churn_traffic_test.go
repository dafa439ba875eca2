package chare_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strconv"

	"github.com/charmgo-hpc/charmgo/chare"
)

// This file has the traffic that the runtime has special steps for.

var (
	churnFlatRuns = newChurnKind("run of flat messages")
	churnBorrowed = newChurnKind("Borrowed argument")
	churnNested   = newChurnKind("nested argument")
)

func init() {
	addChurnTaskTypes(
		churnTaskType{kind: churnFlatRuns, draw: drawChurnFlatRun, run: (*churnCell).sendFlatRun},
		churnTaskType{kind: churnBorrowed, draw: drawChurnParcel, run: (*churnCell).sendParcel},
		churnTaskType{kind: churnNested, draw: drawChurnNested, run: (*churnCell).sendNested},
	)
	chare.Entry((*churnCell).Empty)
	chare.Entry((*churnCell).Odd)
	chare.Entry((*churnCell).Even)
	chare.Entry((*churnCell).Large)
	chare.Entry((*churnShadow).Empty)
	chare.Entry((*churnShadow).Odd)
	chare.Entry((*churnShadow).Even)
	chare.Entry((*churnShadow).Large)
	chare.Entry((*churnCell).Parcel).Borrowed()
	chare.Entry((*churnCell).HeldParcel).Borrowed().When(func(cell *churnCell, p churnParcel) bool {
		return cell.next >= int(p.NotBefore)
	})
	chare.Entry((*churnCell).Nested)
	chare.Entry((*churnCell).Stroke)
}

// Every payload is a part of churnNoise, so its receiver can check each byte.
var churnNoise = func() []byte {
	noise := make([]byte, 128<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // it never fails
	return noise
}()

func churnPayload(seed uint16, n int) []byte { return churnNoise[seed:][:n] }

func checkChurnPayload(c *ctx, got []byte, seed uint16) {
	want := churnPayload(seed, len(got))
	if bytes.Equal(got, want) {
		return
	}
	at := 0
	for got[at] == want[at] {
		at++
	}
	c.Abort(fmt.Errorf("a payload of %d bytes is wrong at byte %d", len(got), at))
}

// payloadSize favours the edges: nothing, the largest batched message, and the
// largest that is copied between processes.
func (g *churnGenerator) payloadSize() int {
	switch g.IntN(6) {
	case 0:
		return 0
	case 1:
		return g.IntN(64)
	case 2:
		return g.IntN(9 << 10)
	case 3:
		return 2<<10 - 80 + g.IntN(100)
	case 4:
		return 16<<10 - 80 + g.IntN(100)
	}
	return 16<<10 + g.IntN(24<<10)
}

// The arrays that a flat message may go to.
const (
	churnInCells = iota
	churnInShadows
	churnInTwins
	churnArrays
)

// churnPlace is one number for an element of any of them.
func churnPlace(array, key int) int { return 100*array + key }

// churnReceiver is what cells, shadows and twins have in common.
type churnReceiver struct {
	churnNotebook
	array, key int
}

func (r *churnReceiver) place() int { return churnPlace(r.array, r.key) }

// The flat arguments.
const (
	churnEmptySize = iota
	churnOddSize
	churnEvenSize
	churnLargeSize
	churnSizes
)

type (
	churnOdd struct { // no multiple of 8 bytes
		Seed uint16
		Data [12]byte
	}
	churnEven struct {
		Seed uint16
		Data [22]byte
	}
	churnLarge struct { // too large for a batch
		Seed uint16
		Data [2100]byte
	}
)

func newChurnOdd(seed uint16) churnOdd     { return churnOdd{seed, [12]byte(churnNoise[seed:])} }
func newChurnEven(seed uint16) churnEven   { return churnEven{seed, [22]byte(churnNoise[seed:])} }
func newChurnLarge(seed uint16) churnLarge { return churnLarge{seed, [2100]byte(churnNoise[seed:])} }

func (r *churnReceiver) Empty(c *ctx, _ none)     { r.receiveFlat(c, churnEmptySize, 0, nil) }
func (r *churnReceiver) Odd(c *ctx, a churnOdd)   { r.receiveFlat(c, churnOddSize, a.Seed, a.Data[:]) }
func (r *churnReceiver) Even(c *ctx, a churnEven) { r.receiveFlat(c, churnEvenSize, a.Seed, a.Data[:]) }
func (r *churnReceiver) Large(c *ctx, a churnLarge) {
	r.receiveFlat(c, churnLargeSize, a.Seed, a.Data[:])
}

func (r *churnReceiver) receiveFlat(c *ctx, size int, seed uint16, data []byte) {
	expect(c, "the running element", c.Index()[0], r.key)
	checkChurnPayload(c, data, seed)
	r.note(c, churnFlatRuns, r.place(), size, int(seed))
	if seed%64 == 1 && churnScriptOf(c).Moves {
		c.MigrateTo(int(seed/64) % c.NumPEs()) // in the middle of a run
	}
}

func (g *churnGenerator) expectFlat(array, key, size int, seed uint16) {
	if size == churnEmptySize {
		seed = 0
	}
	g.expect(churnFlatRuns, churnPlace(array, key), size, int(seed))
}

// flatMessage returns the target and the payload of message i of a run. The run
// goes round the keys up to t.To, and changes arrays after every t.At messages.
func (s *churnScript) flatMessage(t *churnTask, i int) (array, key int, seed uint16) {
	array = (t.ID + i/t.At) % churnArrays
	keys := [churnArrays]int{s.Keys, s.Shadows, s.Twins}[array]
	return array, i % (t.To + 1) % keys, uint16(t.ID*1000 + i)
}

func drawChurnFlatRun(g *churnGenerator, _ int, t *churnTask) bool {
	if g.flatRuns > 2+g.steps/50 { // they are dear
		return false
	}
	g.flatRuns++
	t.Variant = g.IntN(churnSizes)
	t.At = []int{1, 3, 40, 1000}[g.IntN(4)]
	switch {
	case t.Variant == churnLargeSize:
		t.Size = 2 + g.IntN(10)
	case g.script.Migrate == 0 && g.oneIn(3):
		t.Size = 400 + g.IntN(400) // more than a batch holds
		t.To = min(t.To, 2)
	default:
		t.Size = 10 + g.IntN(60)
	}
	for i := range t.Size {
		array, key, seed := g.script.flatMessage(t, i)
		g.expectFlat(array, key, t.Variant, seed)
	}
	return true
}

// churnFlatEntries has a type's entry for each size.
type churnFlatEntries[T any] struct {
	empty func(*T, *ctx, none)
	odd   func(*T, *ctx, churnOdd)
	even  func(*T, *ctx, churnEven)
	large func(*T, *ctx, churnLarge)
}

func (e churnFlatEntries[T]) send(c *ctx, to chare.Proxy[T], size int, seed uint16, opts []chare.Option) {
	switch size {
	case churnEmptySize:
		chare.Send(c, to, e.empty, none{}, opts...)
	case churnOddSize:
		chare.Send(c, to, e.odd, newChurnOdd(seed), opts...)
	case churnEvenSize:
		chare.Send(c, to, e.even, newChurnEven(seed), opts...)
	case churnLargeSize:
		chare.Send(c, to, e.large, newChurnLarge(seed), opts...)
	}
}

func (cell *churnCell) sendFlatRun(c *ctx, t churnTask) {
	cells := churnFlatEntries[churnCell]{(*churnCell).Empty, (*churnCell).Odd, (*churnCell).Even, (*churnCell).Large}
	shadows := churnFlatEntries[churnShadow]{(*churnShadow).Empty, (*churnShadow).Odd, (*churnShadow).Even, (*churnShadow).Large}
	script, world, opts := churnScriptOf(c), churnWorldOf(c), churnPriority(t.Priority)
	for i := range t.Size {
		array, key, seed := script.flatMessage(&t, i)
		switch array {
		case churnInCells:
			cells.send(c, world.Cells.At(key), t.Variant, seed, opts)
		case churnInShadows:
			shadows.send(c, world.Shadows.At(key), t.Variant, seed, opts)
		case churnInTwins:
			shadows.send(c, world.Twins.At(key), t.Variant, seed, opts)
		}
	}
}

// churnParcel is a few flat fields and one slice, which may be sent in place.
type churnParcel struct {
	ID        int
	NotBefore int32
	Seed      uint16
	Data      []byte
}

func drawChurnParcel(g *churnGenerator, _ int, t *churnTask) bool {
	t.Size = g.payloadSize()
	if g.oneIn(4) {
		t.NotBefore = min(t.NotBefore, g.now+3) // it is dear to move while it is held
	} else {
		t.NotBefore = 0
	}
	g.expect(churnBorrowed, t.ID, t.To, t.NotBefore, t.Size)
	return true
}

func (cell *churnCell) sendParcel(c *ctx, t churnTask) {
	seed := uint16(churnHash(t.ID))
	p := churnParcel{t.ID, int32(t.NotBefore), seed, bytes.Clone(churnPayload(seed, t.Size))}
	method := (*churnCell).Parcel
	if t.NotBefore > 0 {
		method = (*churnCell).HeldParcel
	}
	chare.Send(c, churnCellAt(c, t.To), method, p, churnPriority(t.Priority)...)
	clear(p.Data) // the sender may reuse it at once
}

func (cell *churnCell) HeldParcel(c *ctx, p churnParcel) { cell.Parcel(c, p) }

func (cell *churnCell) Parcel(c *ctx, p churnParcel) {
	cell.note(c, churnBorrowed, p.ID, cell.key, int(p.NotBefore), len(p.Data))
	checkChurnPayload(c, p.Data, p.Seed) // last, since it must outlast a send
}

type churnNest struct {
	ID    int
	Names map[string][]byte
	Inner *churnNest
}

func newChurnNest(id, depth int) *churnNest {
	if depth == 0 {
		return nil
	}
	n := &churnNest{ID: id, Names: map[string][]byte{}, Inner: newChurnNest(id, depth-1)}
	for i := range churnHash(id, depth) % 4 {
		n.Names[strconv.Itoa(i)] = bytes.Clone(churnPayload(uint16(id+i), churnHash(id, i)%50))
	}
	return n
}

const churnNestDepth = 3

func drawChurnNested(g *churnGenerator, _ int, t *churnTask) bool {
	g.expect(churnNested, t.ID, t.To)
	return true
}

func (cell *churnCell) sendNested(c *ctx, t churnTask) {
	n := newChurnNest(t.ID, churnNestDepth)
	chare.Send(c, churnCellAt(c, t.To), (*churnCell).Nested, n, churnPriority(t.Priority)...)
	clear(n.Inner.Names)
}

func (cell *churnCell) Nested(c *ctx, n *churnNest) {
	expect(c, "a nested argument", n, newChurnNest(n.ID, churnNestDepth))
	cell.note(c, churnNested, n.ID, cell.key)
}

// A churnBall goes back and forth between two cells while nothing else runs.
type churnBall struct {
	To, From int16
	Left     int32
	Trail    int // a hash of the cells that it has met
}

func (b churnBall) returnedBy(key int) churnBall {
	return churnBall{To: b.From, From: b.To, Left: b.Left - 1, Trail: churnHash(b.Trail, key)}
}

func (g *churnGenerator) drawRally() churnBall {
	keys := g.livingKeys()
	serve := churnBall{To: int16(g.permanentKey()), Left: int32(4 + g.IntN(20)), Trail: g.now}
	serve.From = int16(keys[g.IntN(len(keys))])
	ball := serve
	for ball.Left > 0 {
		ball = ball.returnedBy(int(ball.To))
	}
	g.expect(churnRallies, 0, ball.Trail)
	g.due.Rounds++
	return serve
}

func (b *churnBody) rally(c *ctx, step *churnStep) {
	b.await(c, step.Due)
	chare.WaitQuiescence(c)
	chare.Send(c, b.Cells.At(int(step.Rally.To)), (*churnCell).Stroke, step.Rally)
	b.await(c, churnProgress{Rounds: step.Due.Rounds + 1})
}

func (cell *churnCell) Stroke(c *ctx, ball churnBall) {
	ball = ball.returnedBy(cell.key)
	if ball.Left > 0 {
		chare.Send(c, churnCellAt(c, int(ball.To)), (*churnCell).Stroke, ball)
		return
	}
	cell.note(c, churnRallies, 0, ball.Trail)
	churnAdvance(c, churnProgress{Rounds: 1})
}
