package chare

import (
	"fmt"

	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/data/codec"
	"github.com/charmgo-hpc/charmgo/internal/data/registry"
	"github.com/charmgo-hpc/charmgo/internal/service/readonly"
)

// Readonly is a value that every process has one copy of.
type Readonly[V any] struct{ number int }

// NewReadonly declares a readonly. Call it before [Main], in the same order in
// every process. It panics if a V cannot travel.
func NewReadonly[V any]() *Readonly[V] {
	plan := codec.For[V]()
	return &Readonly[V]{readonly.Register(plan, registry.SiteItem(registry.Readonly, registry.Fieldless(plan.Name())))}
}

// Set returns when every process has a copy of v. The caller must be threaded.
func (r *Readonly[V]) Set(c *Ctx, v V) {
	c.services().Readonlies.Set(c.core(), r.number, encode(c, &v))
}

// Get returns the value, which all PEs of the process share and none may
// change. It aborts if the value has not been set.
func (r *Readonly[V]) Get(c *Ctx) V {
	setting := c.services().Readonlies.Get(r.number)
	if setting == nil {
		c.Abort(fmt.Errorf("a Readonly[%v] was read before it was set", codec.For[V]().Type))
	}
	setting.Once.Do(func() { setting.Decoded = raw.PointerTo(new(decode[V](c, setting.Wire))) })
	return *raw.As[V](setting.Decoded)
}
