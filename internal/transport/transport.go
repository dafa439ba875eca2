// Package transport turns a job's options into its machine layer. Files with
// build tags add the devices that need cgo.
package transport

import (
	"errors"
	"fmt"

	"github.com/rs/zerolog"

	"github.com/charmgo-hpc/charmgo/internal/base/options"
	"github.com/charmgo-hpc/charmgo/internal/launch/boot"
	"github.com/charmgo-hpc/charmgo/machine"
	"github.com/charmgo-hpc/charmgo/mempool"
)

// Check reports options that cannot work in this binary.
func Check(opts *options.Set) error {
	if name := options.Device.In(opts); name != "auto" && builtIn[name] == nil {
		return fmt.Errorf("+transport %s is not built into this program: build it with CGO_ENABLED=1 go build -tags %s", name, name)
	}
	if options.NoShm.In(opts) && options.Device.In(opts) == "shm" {
		return errors.New("+no-shm contradicts +transport shm")
	}
	if first, most := options.Receives.In(opts), options.MaxReceives.In(opts); most != 0 && first > most {
		return fmt.Errorf("+receives %d is more than +max-receives %d", first, most)
	}
	return nil
}

// Open connects this process to the others of its job. The caller closes the
// layer, then the pool. localCPUs is for [machine.Env].
func Open(opts *options.Set, s *boot.Session, localCPUs []string, fingerprint uint64, log zerolog.Logger, fail func(error)) (*machine.Layer, *mempool.Pool, error) {
	e, err := OpenDevices(opts, s, localCPUs, log)
	if err != nil {
		return nil, nil, err
	}
	exchange := func(card []byte) ([][]byte, error) { return s.Exchange(fingerprint, card) }
	layer, err := machine.Open(machine.Config{Env: e.Env, Devices: e.Devices, Fail: fail, Exchange: e.warnOnce(exchange)})
	if err != nil {
		return nil, nil, errors.Join(err, e.Env.Pool.Close())
	}
	return layer, e.Env.Pool, nil
}

// Equipment is what a process makes its layer of.
type Equipment struct {
	Env     machine.Env
	Devices []machine.Device // best first

	// PassedOver says why something is not among Devices, though the host has it
	// and it would be better. It is nil if there is no such thing.
	PassedOver error
}

// OpenDevices is the first half of Open. The caller closes the devices, then the pool.
func OpenDevices(opts *options.Set, s *boot.Session, localCPUs []string, log zerolog.Logger) (*Equipment, error) {
	if err := Check(opts); err != nil {
		return nil, err
	}
	memory := poolConfig(opts)
	memory.Shared = wantsShm(opts, s)
	secret := s.Secret.Derive("machine")
	e := &Equipment{Env: machine.Env{
		Rank: s.Rank, Size: s.Size, Secret: secret[:], ListenIP: s.ListenIP, Ports: machine.PortRange(options.PortsFor(opts, s.LocalSize)),
		Pool: mempool.New(memory), Tuning: tuning(opts), Log: log, HostTimeout: s.HostTimeout,
		LocalCPUs: localCPUs, LocalRank: s.LocalRank,
	}}
	if err := e.open(opts, s); err != nil {
		for _, dev := range e.Devices {
			_ = dev.Close() // err says more
		}
		return nil, errors.Join(options.ExplainPorts(err, opts, s.Host, s.LocalSize), e.Env.Pool.Close())
	}
	return e, nil
}

// Alone returns the layer and the pool of a job of one process.
func Alone(opts *options.Set) (*machine.Layer, *mempool.Pool, error) {
	if err := Check(opts); err != nil {
		return nil, nil, err
	}
	memory := poolConfig(opts)
	memory.Heap = true
	pool := mempool.New(memory)
	layer, err := machine.Open(machine.Config{Env: machine.Env{Size: 1, Pool: pool}})
	return layer, pool, err
}

// warnOnce adds a byte to each card, so that of the processes that passed over a
// device, only the first says so.
func (e *Equipment) warnOnce(exchange func([]byte) ([][]byte, error)) func([]byte) ([][]byte, error) {
	return func(card []byte) ([][]byte, error) {
		flag := byte(0)
		if e.PassedOver != nil {
			flag = 1
		}
		cards, err := exchange(append([]byte{flag}, card...))
		if err != nil {
			return nil, err
		}
		warned := false
		for rank, c := range cards {
			if len(c) == 0 {
				return nil, fmt.Errorf("process %d has an empty card", rank)
			}
			if cards[rank] = c[1:]; c[0] == 1 && !warned {
				if warned = true; rank == e.Env.Rank {
					e.Env.Log.Warn().Err(e.PassedOver).Msg("a transport is present but unusable; falling back to " + e.fallback())
				}
			}
		}
		return cards, nil
	}
}

// fallback names the best device that leads to other hosts.
func (e *Equipment) fallback() string {
	for _, dev := range e.Devices {
		if name := dev.Info().Name; name != "shm" && name != "tcp" {
			return name
		}
	}
	return "TCP"
}

func poolConfig(opts *options.Set) mempool.Config {
	return mempool.Config{SlabBytes: options.PoolSlab.In(opts), IdleBytes: options.PoolIdle.In(opts), Checked: options.PoolCheck.In(opts)}
}

func tuning(opts *options.Set) machine.Tuning {
	t := machine.Tuning{
		PacketBytes:     options.PacketSize.In(opts),
		RendezvousBytes: options.RendezvousAbove.In(opts),
		WriteRendezvous: options.Rendezvous.In(opts) == "write",
		NoLending:       options.Rendezvous.In(opts) != "auto",
		Tokens:          options.Tokens.In(opts),
		Receives:        options.Receives.In(opts),
		MaxReceives:     options.MaxReceives.In(opts),
		PollBatch:       options.PollBatch.In(opts),
		RingBytes:       options.RingSize.In(opts),
		RingMessage:     options.RingMessage.In(opts),
		RingAfter:       options.RingAfter.In(opts),
		HighWaterBytes:  options.HighWater.In(opts),
		LockedBytes:     options.PoolLocked.In(opts),
		Checksum:        options.Checksum.In(opts),
	}
	if options.RingPeers.Given(opts) {
		if t.RingPeers = options.RingPeers.In(opts); t.RingPeers == 0 {
			t.RingPeers = -1
		}
	}
	return t
}

// UsesRDMA reports whether a device other than shm and tcp serves any of a job's processes.
func UsesRDMA(layer *machine.Layer, processes int) bool {
	for peer := range processes {
		if name := layer.Transport(peer); name != "self" && name != "shm" && name != "tcp" {
			return true
		}
	}
	return false
}
