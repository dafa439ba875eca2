package chare

import (
	"reflect"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/data/codec"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
)

// Future is a value that will come. It takes its first value and drops later
// ones. It may be read on any PE, once: reading consumes it. Until it is read or
// dropped it takes memory on the PE that made it, and checkpoints save it.
type Future[V any] struct{ ref ident.Ref }

// NewFuture returns a future that [Future.Callback] fills.
func NewFuture[V any](c *Ctx) Future[V] {
	return Future[V]{c.core().NewFutureOf(reflect.TypeFor[V]())}
}

// Callback returns the callback that gives the future its value.
func (f Future[V]) Callback() Callback[V] {
	return Callback[V]{ident.Callback{Target: f.ref, Entry: ident.ModeFuture}}
}

// Get waits for the value. The caller must be threaded.
func (f Future[V]) Get(c *Ctx) V {
	core := c.core()
	if !core.BeginGet(f.ref, object.Forever) {
		core.Suspend()
	}
	wire, local, _ := core.EndGet()
	return valueOf[V](c, wire, local)
}

// GetWithin is [Future.Get], but gives up after d. After false, the future may
// be asked again. On another PE than the one that made the future, it waits at
// least until that PE has said whether the value is there.
func (f Future[V]) GetWithin(c *Ctx, d time.Duration) (V, bool) {
	core := c.core()
	if !core.BeginGet(f.ref, max(d, 0)) {
		core.Suspend()
	}
	wire, local, ok := core.EndGet()
	if !ok {
		var zero V
		return zero, false
	}
	return valueOf[V](c, wire, local), true
}

func valueOf[V any](c *Ctx, wire []byte, local object.Result) V {
	if local != nil {
		return valueOfResult[V](c, local)
	}
	return decode[V](c, wire)
}

func valueOfResult[V any](c *Ctx, r object.Result) V {
	if own, ok := r.(*result[V]); ok {
		return own.value
	}
	wire, err := r.Encode(codec.For[V]())
	if err != nil {
		c.Abort(err)
	}
	return decode[V](c, wire)
}

// Then sends the value to cb when it comes. It does not wait.
func (f Future[V]) Then(c *Ctx, cb Callback[V]) { c.core().Then(f.ref, reflect.TypeFor[V](), cb.raw) }

// Drop says that nobody will read the future. It frees it, and its value
// whenever that comes. It consumes the future as reading does, so to do both
// aborts.
func (f Future[V]) Drop(c *Ctx) { c.core().Drop(f.ref) }

// First waits until one of the futures has its value, and returns the lowest
// such index and that value. It consumes that future only. The caller must be
// threaded, and an empty slice aborts.
func First[V any](c *Ctx, futures []Future[V]) (int, V) {
	var i int
	var ref ident.Ref
	c.Span("First", func() { i, ref = c.core().First(func(i int) ident.Ref { return futures[i].ref }, len(futures)) })
	return i, Future[V]{ref}.Get(c)
}

// Go runs blocking work off the PE, and returns the future of its result. The
// chare stays on its PE until work ends, but its other methods may run, so work
// must not share memory with them. work must not use c.
//
// The result need not be a value that can travel. If it is not, only Get,
// GetWithin and First on this PE can read it, and not after a restart.
func Go[V any](c *Ctx, work func() V) Future[V] {
	f := NewFuture[V](c)
	c.services().Offload.Go(c.core(), f.ref, func() object.Result { return &result[V]{work()} })
	return f
}

type result[V any] struct{ value V }

func (r *result[V]) Encode(plan *codec.Plan) ([]byte, error) {
	return object.EncodeResult(plan, &r.value)
}

// ParallelFor shares a loop with the process's idle cores. It calls body on
// disjoint ranges that cover 0 to n, and returns when all have ended. body must
// not use c.
func ParallelFor(c *Ctx, n int, body func(lo, hi int)) {
	c.services().Offload.ParallelFor(c.core(), n, body)
}
