package chare

import (
	"time"

	"github.com/charmgo-hpc/charmgo/internal/data/codec"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
)

// Future is a value that will come. It takes its first value and drops later
// ones. Reading the value consumes it, and must happen on the PE that made the
// future.
type Future[V any] struct{ ref ident.Ref }

// NewFuture returns a future that [Future.Callback] fills.
func NewFuture[V any](c *Ctx) Future[V] { return Future[V]{c.core().NewFuture()} }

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
// be asked again.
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
		return local.(*result[V]).value
	}
	return decode[V](c, wire)
}

// Then sends the value to cb when it comes. It does not wait.
func (f Future[V]) Then(c *Ctx, cb Callback[V]) { c.core().Then(f.ref, cb.raw) }

// Go runs blocking work off the PE, and returns the future of its result. The
// chare stays on its PE until work ends, but its other methods may run, so work
// must not share memory with them. work must not use c.
func Go[V any](c *Ctx, work func() V) Future[V] {
	return Future[V]{c.services().Offload.Go(c.core(), func() object.Result { return &result[V]{work()} })}
}

type result[V any] struct{ value V }

func (r *result[V]) Encode() ([]byte, error) { return codec.Append(codec.For[V](), nil, &r.value) }

// ParallelFor shares a loop with the process's idle cores. It calls body on
// disjoint ranges that cover 0 to n, and returns when all have ended. body must
// not use c.
func ParallelFor(c *Ctx, n int, body func(lo, hi int)) {
	c.services().Offload.ParallelFor(c.core(), n, body)
}
