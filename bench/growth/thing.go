package main

import (
	"math/rand/v2"

	"github.com/charmgo-hpc/charmgo/chare"
)

type (
	done     = chare.Callback[chare.None]
	sections = []chare.Section[Thing]
)

var none chare.None

// Thing is the one type of chare in the jobs.
type Thing struct {
	open    bool
	next    int // the tag that it wants, or the steps that it has left
	words   []int
	directs []chare.Direct[int] // one into each word
}

func init() {
	chare.Entry((*Thing).Init)
	chare.Entry((*Thing).Brief)
	chare.Entry((*Thing).End)
	chare.Entry((*Thing).Weigh)
	chare.Entry((*Thing).Sync)
	chare.Entry((*Thing).Steps)
	chare.Entry((*Thing).Step)
	chare.Entry((*Thing).Hop)
	chare.Entry((*Thing).Meet)
	chare.Entry((*Thing).Tags)
	chare.Entry((*Thing).RunAhead)
	chare.Entry((*Thing).Open)
	chare.Entry((*Thing).Gated).When(func(t *Thing, _ int) bool { return t.open })
	chare.Entry((*Thing).InTurn).WhenTag(func(t *Thing) int { return t.next }, func(tag int) int { return tag })
	chare.Entry((*Thing).Allreduce).Threaded()
	chare.Entry((*Thing).Channels).Threaded()
	chare.Entry((*Thing).Receive).Threaded()
	chare.Entry((*Thing).Feed)
	chare.Entry((*Thing).Regions)
	chare.Entry((*Thing).Allocations)
	chare.Entry((*Thing).Expose)
	chare.Entry((*Thing).PutInto)
	chare.Entry((*Thing).Directs)
	chare.Entry((*Thing).Sources)
	chare.Entry((*Thing).Ready)
	chare.Entry((*Thing).Remake)
	chare.Entry((*Thing).RemakeReady)
	chare.Entry((*Thing).Lend)
	chare.Entry((*Thing).Take)
}

// shuffled returns the numbers below n, in an order that favours no list.
func shuffled(n int) []int { return rand.New(rand.NewPCG(1, 2)).Perm(n) }

// peer returns the other element of a pair.
func peer(c *chare.Ctx) chare.Proxy[Thing] { return chare.ArrayOf[Thing](c).At(1 - c.Index()[0]) }

// ignored returns a callback that does nothing.
func ignored(c *chare.Ctx) done { return chare.To(chare.ArrayOf[Thing](c).At(0), (*Thing).Init) }

func (t *Thing) Init(*chare.Ctx, chare.None)    {}
func (t *Thing) End(c *chare.Ctx, _ chare.None) { c.Destroy() }

func (t *Thing) Brief(c *chare.Ctx, to done) {
	chare.Arrive(c, to)
	c.Destroy()
}

// Weigh makes the first half of an array heavier than the second, and no two elements alike.
func (t *Thing) Weigh(c *chare.Ctx, n int) {
	i := c.Index()[0]
	c.SetLoad(float64(1+2*(n-i)/n) + float64(i*7919%n)/float64(n))
	chare.Send(c, chare.ArrayOf[Thing](c).At((i+1)%n), (*Thing).Init, none)
	t.Sync(c, none)
}

func (t *Thing) Sync(c *chare.Ctx, _ chare.None) { chare.AtSync(c, (*Thing).Init) }

func (t *Thing) Steps(c *chare.Ctx, n int) {
	t.next = n
	t.Step(c, none)
}

func (t *Thing) Step(c *chare.Ctx, _ chare.None) {
	if t.next > 0 {
		t.next--
		chare.AtSync(c, (*Thing).Step)
	}
}

func (t *Thing) Hop(c *chare.Ctx, n int) {
	if n > 0 {
		c.MigrateTo((c.PE() + 1) % c.NumPEs())
		chare.Send(c, chare.Self[Thing](c), (*Thing).Hop, n-1)
	}
}

func (t *Thing) Meet(c *chare.Ctx, s chare.Section[Thing]) {
	chare.Arrive(c, ignored(c), chare.Over(s))
}

func (t *Thing) Tags(c *chare.Ctx, n int) {
	for tag := range n {
		chare.Arrive(c, ignored(c), chare.Tag(n-tag))
	}
}

func (t *Thing) RunAhead(c *chare.Ctx, n int) {
	for range n {
		chare.Arrive(c, ignored(c))
	}
}

func (t *Thing) Open(*chare.Ctx, chare.None) { t.open = true }
func (t *Thing) Gated(*chare.Ctx, int)       {}
func (t *Thing) InTurn(*chare.Ctx, int)      { t.next++ }

func (t *Thing) Allreduce(c *chare.Ctx, _ chare.None) { chare.Allreduce(c, 1, chare.Sum[int]()) }

func (t *Thing) Channels(c *chare.Ctx, n int) {
	for tag := range n {
		chare.NewChannel[int](c, peer(c), n-tag).Send(c, tag)
	}
	for _, tag := range shuffled(n) {
		chare.NewChannel[int](c, peer(c), n-tag).Recv(c)
	}
}

func (t *Thing) Receive(c *chare.Ctx, _ chare.None) { chare.NewChannel[int](c, peer(c), 0).Recv(c) }

func (t *Thing) Feed(c *chare.Ctx, n int) {
	for i := range n {
		chare.NewChannel[int](c, peer(c), 0).Send(c, i)
	}
}

// Regions exposes words in one order, and withdraws them in another.
func (t *Thing) Regions(c *chare.Ctx, n int) {
	words, regions := make([]int, n), make([]chare.Region[int], n)
	for i := range n {
		regions[i] = chare.Expose(c, words[n-1-i:n-i])
	}
	for _, i := range shuffled(n) {
		regions[i].Withdraw(c, chare.Callback[error]{})
	}
}

func (t *Thing) Allocations(c *chare.Ctx, n int) {
	regions := make([]chare.Region[int], n)
	for i := range n {
		regions[i], _ = chare.Allocate[int](c, 1)
	}
	for _, i := range shuffled(n) {
		regions[i].Withdraw(c, chare.Callback[error]{})
	}
}

// Expose has an element that is far away put into a region of this one.
func (t *Thing) Expose(c *chare.Ctx, n int) {
	chare.Send(c, chare.ArrayOf[Thing](c).At(n-1-c.Index()[0]), (*Thing).PutInto, chare.Expose(c, make([]int, 1)))
}

func (t *Thing) PutInto(c *chare.Ctx, r chare.Region[int]) {
	r.Put(c, 0, []int{1}, chare.Callback[error]{})
}

func (t *Thing) Directs(c *chare.Ctx, n int) {
	t.words = make([]int, n)
	for i := range n {
		t.directs = append(t.directs, chare.NewDirect(c, chare.Expose(c, t.words[i:i+1]), 0, 1, ignored(c)))
	}
	chare.Send(c, peer(c), (*Thing).Sources, t.directs)
}

func (t *Thing) Ready(c *chare.Ctx, _ chare.None) {
	for _, d := range t.directs {
		d.Ready(c)
	}
}

func (t *Thing) Remake(c *chare.Ctx, i int) {
	t.directs[i] = chare.NewDirect(c, chare.Expose(c, t.words[i:i+1]), 0, 1, ignored(c))
}

func (t *Thing) RemakeReady(c *chare.Ctx, _ chare.None) {
	for i := range t.directs {
		t.Remake(c, i)
		t.directs[i].Ready(c)
	}
}

func (t *Thing) Sources(c *chare.Ctx, directs []chare.Direct[int]) {
	for _, d := range directs {
		d.From(c, []int{1}).Put(c, chare.Callback[error]{})
	}
}

// Lend has n loans out at once, and as many regions that they do not lie in.
func (t *Thing) Lend(c *chare.Ctx, n int) {
	for range n {
		chare.Expose(c, make([]int, 1))
		chare.Send(c, peer(c), (*Thing).Take, chare.Lend(c, make([]int, 1), 1, ignored(c)))
	}
}

func (t *Thing) Take(c *chare.Ctx, l chare.Loan[int]) {
	l.Take(c, make([]int, 1), chare.Callback[error]{})
}
