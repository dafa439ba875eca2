package transfer_test

import "github.com/charmgo-hpc/charmgo/chare"

// A host is asked to move while another PE has reached its region, so it must wait for that to
// close. Just then something happens at its index.
type host struct{ words []int64 }

// A lodger is bound to a host, and calls it from its init.
type lodger struct{}

type farewell struct {
	lodgers chare.Array[lodger]
	dense   bool // the host makes an array of its own instead
	found   chare.Callback[hostView]
}

type hostView struct {
	pe    int
	first int64
}

type lodging struct {
	hosts chare.Array[host]
	found chare.Callback[hostView]
}

func init() {
	chare.Entry((*host).init)
	chare.Entry((*host).leave)
	chare.Callable((*host).open)
	chare.Callable((*host).view)
	chare.Entry((*host).toll)
	chare.Entry((*lodger).init).Threaded()
}

func (*host) init(*chare.Ctx, none) {}

func (h *host) open(c *chare.Ctx, allocate bool) (r region) {
	r, h.words = words(c, 1, allocate)
	return r
}

func (h *host) view(c *chare.Ctx, _ none) hostView { return hostView{c.PE(), h.words[0]} }

func (h *host) toll(c *chare.Ctx, sum chare.Callback[int]) {
	chare.Contribute(c, 1, chare.Sum[int](), sum)
}

func (h *host) leave(c *chare.Ctx, f farewell) {
	l := lodging{chare.ArrayOf[host](c), f.found}
	if f.dense {
		chare.NewArray(c, l.hosts.Shape(), (*lodger).init, l, chare.BoundTo(l.hosts))
	} else {
		chare.Insert(c, f.lodgers.AtIndex(c.Index()), (*lodger).init, l)
	}
	c.MigrateTo(0)
}

func (*lodger) init(c *chare.Ctx, l lodging) {
	if c.Index()[0] == c.NumPEs()-1 {
		mine := l.hosts.AtIndex(c.Index())
		view := chare.Call(c, mine, (*host).view, none{}).Get(c)
		expect(mine.Local(c) != nil, "the lodger is not with its host")
		l.found.Send(c, view)
	}
	c.Destroy()
}

func joiningALeavingSite(c *chare.Ctx, allocate bool) {
	for _, dense := range []bool{false, true} {
		shape := chare.Shape{c.NumPEs()}
		hosts := chare.NewArray(c, shape, (*host).init, none{})
		lodgers := chare.NewSparseArray[lodger](c, shape, chare.BoundTo(hosts))
		last := hosts.At(c.NumPEs() - 1)
		is(put(c, chare.Call(c, last, (*host).open, allocate).Get(c), 0, 42), nil)

		found, tolls := chare.NewFuture[hostView](c), chare.NewFuture[int](c)
		chare.Send(c, last, (*host).leave, farewell{lodgers, dense, found.Callback()})
		chare.Broadcast(c, hosts, (*host).toll, tolls.Callback())
		lodgers.DoneInserting(c)
		expect(found.Get(c).first == 42, "the lodger did not find the put")
		expect(tolls.Get(c) == c.NumPEs(), "a host missed the broadcast")
		chare.WaitQuiescence(c)
		view := chare.Call(c, last, (*host).view, none{}).Get(c)
		expect(view == hostView{0, 42}, "after its move the host is %+v", view)
	}
}
