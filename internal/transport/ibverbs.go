//go:build ibverbs

package transport

import (
	"github.com/charmgo-hpc/charmgo/internal/base/options"
	"github.com/charmgo-hpc/charmgo/internal/transport/rdma"
	"github.com/charmgo-hpc/charmgo/machine"
	"github.com/charmgo-hpc/charmgo/machine/ibverbs"
)

func init() {
	builtIn["ibverbs"] = func(env machine.Env, opts *options.Set) (machine.Device, error) {
		cfg := ibverbs.Config{
			Device:         options.VerbsDevice.In(opts),
			Port:           options.VerbsPort.In(opts),
			MTU:            options.VerbsMTU.In(opts),
			ServiceLevel:   options.VerbsServiceLevel.In(opts),
			TrafficClass:   options.VerbsTrafficClass.In(opts),
			AckTimeout:     options.VerbsAckTimeout.In(opts),
			ConnectTimeout: options.VerbsConnect.In(opts),
			PKey:           options.VerbsPKey.In(opts),
			Stripe:         options.VerbsStripe.In(opts),
			StrictOrder:    options.VerbsStrictOrder.In(opts),
		}
		if options.VerbsTrafficClass.Given(opts) && cfg.TrafficClass == 0 {
			cfg.TrafficClass = -1
		}
		if options.VerbsQueuePairs.Given(opts) {
			cfg.QueuePairs = options.VerbsQueuePairs.In(opts)
		}
		if options.VerbsGIDIndex.Given(opts) {
			cfg.GIDIndex = new(options.VerbsGIDIndex.In(opts))
		}
		// Where shm will carry everything, no time is spent on trying the host's other adapters.
		if options.Device.In(opts) == "auto" && !options.NoShm.In(opts) && len(env.LocalCPUs) == env.Size {
			if choice, err := rdma.Choose(rdma.Scan(hostRoot), Wish(opts)); err == nil {
				cfg.Device = choice.Port.Device
			}
		}
		return ibverbs.Open(env, cfg)
	}
}
