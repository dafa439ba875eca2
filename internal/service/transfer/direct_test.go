package transfer_test

import (
	"slices"

	"github.com/charmgo-hpc/charmgo/chare"
)

func init() {
	chare.Callable((*owner).listen)
	chare.Entry((*owner).ready)
	chare.Entry((*owner).attach)
	chare.Entry((*owner).send)
	chare.Entry((*stream).init)
	chare.Entry((*stream).landed).Threaded()
}

func listen(c *chare.Ctx, o chare.Proxy[owner], landed chare.Callback[none]) chare.Direct[int64] {
	return chare.Call(c, o, (*owner).listen, landed).Get(c)
}

func (o *owner) listen(c *chare.Ctx, landed chare.Callback[none]) chare.Direct[int64] {
	o.direct = chare.NewDirect(c, o.region, 0, len(o.words), landed)
	return o.direct
}

func (o *owner) ready(c *chare.Ctx, _ none)                 { o.direct.Ready(c) }
func (o *owner) attach(c *chare.Ctx, d chare.Direct[int64]) { o.source = d.From(c, o.words) }
func (o *owner) send(c *chare.Ctx, cb done)                 { o.source.Put(c, cb) }

// frames are put in turn. No value marks arrival, so one may repeat or be zero.
var frames = []int64{0, 0, -1, 5, 5, 0, 1 << 62, -1 << 63, 7}

// stream checks each frame, and is slow to be ready for the next.
type stream struct {
	words  []int64
	direct chare.Direct[int64]
	got    int
	done   chare.Callback[int]
}

type streamSpec struct {
	spec
	direct chare.Callback[chare.Direct[int64]]
	done   chare.Callback[int]
}

func (s *stream) init(c *chare.Ctx, arg streamSpec) {
	var r region
	r, s.words = words(c, arg.n+2, arg.allocate)
	s.direct, s.done = chare.NewDirect(c, r, 1, arg.n+1, chare.To(chare.Self[stream](c), (*stream).landed)), arg.done
	arg.direct.Send(c, s.direct)
}

func (s *stream) landed(c *chare.Ctx, _ none) {
	want := slices.Concat([]int64{0}, slices.Repeat(frames[s.got:][:1], len(s.words)-2), []int64{0})
	expect(slices.Equal(s.words, want), "frame %d had not landed", s.got)
	if s.got%2 == 0 {
		chare.WaitQuiescence(c)
	}
	expect(slices.Equal(s.words, want), "frame %d was overwritten before Ready", s.got)
	s.direct.Ready(c)
	s.direct.Ready(c)
	if s.got++; s.got == len(frames) {
		s.done.Send(c, s.got)
	}
}

func directStream(c *chare.Ctx, allocate bool) {
	for i, n := range []int{0, 3, large} {
		got := chare.NewFuture[int](c)
		src := make([]int64, n)
		source := await(c, func(cb chare.Callback[chare.Direct[int64]]) {
			chare.New(c, (*stream).init, streamSpec{spec{n, allocate}, cb, got.Callback()}, chare.OnPE(c.NumPEs()-1-i%2))
		}).From(c, src)
		for _, v := range frames {
			copy(src, slices.Repeat([]int64{v}, n))
			is(await(c, func(cb done) { source.Put(c, cb) }), nil)
		}
		got.Get(c)
	}
}

func directEndsMove(c *chare.Ctx, allocate bool) {
	receiver, _ := newOwner(c, 3, allocate)
	sender, _ := newOwner(c, 3, allocate)
	landed := chare.NewFuture[none](c)
	direct := listen(c, receiver, landed.Callback())
	send := func() chare.Future[error] {
		f := chare.NewFuture[error](c)
		chare.Send(c, sender, (*owner).send, f.Callback())
		return f
	}
	attach := func(first int64) {
		is(put(c, look(c, sender).region, 0, ramp(first, 3)...), nil)
		chare.Send(c, sender, (*owner).attach, direct)
		chare.WaitQuiescence(c)
	}
	move := func(o chare.Proxy[owner], pe int) {
		chare.WaitQuiescence(c)
		chare.Call(c, o, (*owner).move, pe).Get(c)
		lookAt(c, o, pe)
	}
	has := func(first int64) {
		got := look(c, receiver).words
		expect(slices.Equal(got, ramp(first, 3)), "the receiver has %v, want %d on", got, first)
	}

	attach(10)
	move(sender, 0) // with the right to put
	is(send().Get(c), chare.ErrStale)
	attach(20)
	attach(30)
	is(send().Get(c), nil)
	landed.Get(c)
	has(30)

	waiting := send()
	move(sender, 1) // with a put that waits
	is(waiting.Get(c), chare.ErrStale)
	attach(40)
	waiting = send()
	chare.WaitQuiescence(c)
	has(30)
	chare.Send(c, receiver, (*owner).ready, none{})
	is(waiting.Get(c), nil)
	has(40)

	attach(50)
	waiting = send()
	move(receiver, 0)
	is(waiting.Get(c), chare.ErrStale)
	chare.Send(c, receiver, (*owner).ready, none{})
	is(send().Get(c), chare.ErrStale)
	has(40)
	direct = listen(c, receiver, landed.Callback())
	attach(60)
	is(send().Get(c), nil)
	has(60)
}
