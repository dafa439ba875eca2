package chare

import (
	"fmt"

	"github.com/charmgo-hpc/charmgo/internal/data/codec"
	"github.com/charmgo-hpc/charmgo/internal/object"
)

// Readonly is a value that every process has one copy of.
type Readonly[V any] struct{ number int }

// NewReadonly declares a readonly. Call it before [Main], in the same order in
// every process. It panics if a V cannot travel.
func NewReadonly[V any]() *Readonly[V] { return &Readonly[V]{object.RegisterReadonly(codec.For[V]())} }

// Set returns when every process has a copy of v. The caller must be threaded.
func (r *Readonly[V]) Set(c *Ctx, v V) { c.raw().SetReadonly(r.number, encode(c, &v)) }

// Get returns the value, which all PEs of the process share and none may
// change. It aborts if the value has not been set.
func (r *Readonly[V]) Get(c *Ctx) V {
	setting := c.raw().Readonly(r.number)
	if setting == nil {
		c.Abort(fmt.Errorf("a Readonly[%v] was read before it was set", codec.For[V]().Type))
	}
	setting.Once.Do(func() { setting.Decoded = new(decode[V](c, setting.Wire)) })
	return *setting.Decoded.(*V)
}
