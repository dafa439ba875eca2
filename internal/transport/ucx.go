//go:build ucx

package transport

import (
	"github.com/charmgo-hpc/charmgo/internal/base/options"
	"github.com/charmgo-hpc/charmgo/machine"
	"github.com/charmgo-hpc/charmgo/machine/ucx"
)

func init() {
	builtIn["ucx"] = func(env machine.Env, _ *options.Set) (machine.Device, error) { return ucx.Open(env) }
}
