//go:build ofi

package transport

import (
	"github.com/charmgo-hpc/charmgo/internal/base/options"
	"github.com/charmgo-hpc/charmgo/machine"
	"github.com/charmgo-hpc/charmgo/machine/ofi"
)

func init() {
	openProvider = func(env machine.Env, opts *options.Set, provider string) (machine.Device, error) {
		return ofi.Open(env, ofi.Config{ConnectTimeout: options.OFIConnect.In(opts), Provider: provider})
	}
	builtIn["ofi"] = func(env machine.Env, opts *options.Set) (machine.Device, error) { return openProvider(env, opts, "") }
}
