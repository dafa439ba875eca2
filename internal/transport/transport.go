// Package transport turns a job's options into its machine layer. Files with
// build tags add the devices that need cgo.
package transport

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/rs/zerolog"

	"github.com/charmgo-hpc/charmgo/internal/base/options"
	"github.com/charmgo-hpc/charmgo/internal/base/ports"
	"github.com/charmgo-hpc/charmgo/internal/launch/boot"
	"github.com/charmgo-hpc/charmgo/internal/transport/rdma"
	"github.com/charmgo-hpc/charmgo/machine"
	"github.com/charmgo-hpc/charmgo/machine/shm"
	"github.com/charmgo-hpc/charmgo/machine/tcp"
	"github.com/charmgo-hpc/charmgo/mempool"
)

// An opener's error wraps machine.ErrNoDevice if the hardware is absent.
type opener = func(env machine.Env, opts *options.Set) (machine.Device, error)

var builtIn = map[string]opener{
	"shm": func(env machine.Env, _ *options.Set) (machine.Device, error) { return shm.Open(env) },
	"tcp": func(env machine.Env, _ *options.Set) (machine.Device, error) { return tcp.Open(env) },
}

// automatic lists what auto opens, best first. UCX and libfabric are left out
// because they open on any machine, if need be over a slower TCP of their own.
var automatic = []string{"shm", "ibverbs", "tcp"}

// hostRoot is where adapters are looked for. Tests replace it.
var hostRoot = os.DirFS("/")

// Check reports options that cannot work in this binary.
func Check(opts *options.Set) error {
	if name := options.Device.In(opts); name != "auto" && builtIn[name] == nil {
		return fmt.Errorf("+transport %s is not built into this program: build it with CGO_ENABLED=1 go build -tags %s", name, name)
	}
	if first, most := options.Receives.In(opts), options.MaxReceives.In(opts); most != 0 && first > most {
		return fmt.Errorf("+receives %d is more than +max-receives %d", first, most)
	}
	return nil
}

// Open connects this process to the others of its job. The caller closes the
// layer, then the pool. localCPUs is for [machine.Env].
func Open(opts *options.Set, s *boot.Session, localCPUs []string, fingerprint uint64, log zerolog.Logger, fail func(error)) (*machine.Layer, *mempool.Pool, error) {
	if err := Check(opts); err != nil {
		return nil, nil, err
	}
	name := options.Device.In(opts)
	memory := poolConfig(opts)
	memory.Shared = name == "auto" || name == "shm"
	secret := s.Secret.Derive("machine")
	env := machine.Env{
		Rank: s.Rank, Size: s.Size, Secret: secret[:], ListenIP: s.ListenIP, Ports: machine.PortRange(options.PortsFor(opts, s.LocalSize)),
		Pool: mempool.New(memory), Tuning: tuning(opts), Log: log, HostTimeout: s.HostTimeout,
		LocalCPUs: localCPUs, LocalRank: s.LocalRank,
	}
	devices, unusable, err := openDevices(name, env, opts)
	if err != nil {
		return nil, nil, errors.Join(options.ExplainPorts(err, opts, s.Host, s.LocalSize), env.Pool.Close())
	}
	if name == "auto" && builtIn["ibverbs"] == nil && s.LocalSize < s.Size {
		unusable = errors.Join(unusable, idleAdapter(hostRoot))
	}
	exchange := func(card []byte) ([][]byte, error) { return s.Exchange(fingerprint, card) }
	layer, err := machine.Open(machine.Config{Env: env, Devices: devices, Fail: fail, Exchange: warnOnce(env, unusable, exchange)})
	if err != nil {
		return nil, nil, errors.Join(err, env.Pool.Close())
	}
	return layer, env.Pool, nil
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

// openDevices also returns why auto had to pass over devices that are present.
func openDevices(name string, env machine.Env, opts *options.Set) (devices []machine.Device, unusable, err error) {
	if name != "auto" {
		dev, err := builtIn[name](env, opts)
		if err != nil {
			return nil, nil, fmt.Errorf("+transport %s: %w", name, err)
		}
		return []machine.Device{dev}, nil, nil
	}
	for _, name := range automatic {
		if builtIn[name] == nil {
			continue
		}
		if dev, err := builtIn[name](env, opts); err == nil {
			devices = append(devices, dev)
		} else if errors.Is(err, ports.ErrFull) {
			for _, dev := range devices {
				_ = dev.Close()
			}
			return nil, nil, err
		} else if !errors.Is(err, machine.ErrNoDevice) {
			unusable = errors.Join(unusable, fmt.Errorf("%s: %w", name, err))
		}
	}
	if len(devices) == 0 {
		return nil, nil, fmt.Errorf("no transport can be opened: %w", unusable)
	}
	return devices, unusable, nil
}

// idleAdapter says how a program without ibverbs could use the host's adapter, if it has one.
func idleAdapter(root fs.FS) error {
	const remedy = "build it with CGO_ENABLED=1 go build -tags ibverbs (if charmrun builds it, set GOFLAGS=-tags=ibverbs), or choose +transport tcp"
	switch choice, err := rdma.Choose(rdma.Scan(root), rdma.Wish{GIDIndex: rdma.AnyGID}); {
	case errors.Is(err, rdma.ErrNoDevice):
		return nil
	case err != nil:
		return fmt.Errorf("%w; also, ibverbs is not built into this program: %s", err, remedy)
	default:
		return fmt.Errorf("this host has %s, but ibverbs is not built into this program: %s", choice.Port, remedy)
	}
}

// warnOnce adds a byte to each card, so that of the processes that passed over a
// device, only the first says so.
func warnOnce(env machine.Env, unusable error, exchange func([]byte) ([][]byte, error)) func([]byte) ([][]byte, error) {
	return func(card []byte) ([][]byte, error) {
		flag := byte(0)
		if unusable != nil {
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
				if warned = true; rank == env.Rank {
					env.Log.Warn().Err(unusable).Msg("a transport is present but unusable; falling back to TCP")
				}
			}
		}
		return cards, nil
	}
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
