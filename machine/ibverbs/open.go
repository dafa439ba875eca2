//go:build ibverbs

package ibverbs

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/transport/rdma"
	"github.com/charmgo-hpc/charmgo/machine"
	"github.com/charmgo-hpc/charmgo/machine/ibverbs/internal/verbs"
)

// Config overrides what [Open] would choose. Its zero value overrides nothing.
type Config struct {
	Device         string // or several that are on one network, with commas between
	Port           int
	GIDIndex       *int
	MTU            int // in bytes
	ServiceLevel   int
	TrafficClass   int           // -1 for class 0, whatever the system has
	AckTimeout     int           // each of 7 tries waits 4.096 µs × 2^AckTimeout
	ConnectTimeout time.Duration // for a peer's answer to the handshake
	PKey           int           // the InfiniBand partition
	QueuePairs     int           // the most that are open at once on an adapter; at least 2
	Stripe         bool          // every process uses all the adapters, which may then be on separate networks
	StrictOrder    bool          // register no memory with relaxed ordering
}

// Open opens this process's share of the best ports that cfg allows. Its error says what to fix.
func Open(env machine.Env, cfg Config) (machine.Device, error) {
	return opening{env, cfg, scan(), func(a *verbs.Adapter) queues { return a }}.open()
}

// An opening is all that the choice of adapters depends on.
type opening struct {
	env   machine.Env
	cfg   Config
	ports []rdma.Port
	wrap  func(*verbs.Adapter) queues
}

func scan() []rdma.Port {
	ports, known := rdma.Scan(os.DirFS("/")), verbs.Names()
	for i, p := range ports {
		if p.Inaccessible == nil && !slices.Contains(known, p.Device) {
			ports[i].Inaccessible = errors.New("libibverbs has no provider for it")
		}
	}
	return ports
}

func (o opening) open() (machine.Device, error) {
	if err := o.cfg.tuning(0).Check(); err != nil {
		return nil, err
	}
	if n := o.cfg.QueuePairs; n < 0 || n == 1 {
		return nil, fmt.Errorf("+ibv-queue-pairs %d: want at least 2", n)
	}
	choices, passedOver, err := o.choose()
	if err != nil {
		return nil, err
	}
	var devices []*device
	for i, choice := range choices {
		env := o.env
		if i > 0 {
			env.Tuning = machine.Tuning{Tokens: devices[0].info.TotalDepth, PacketBytes: machine.MinPacket, MaxReceives: 1}
		}
		d, err := o.openDevice(env, choice)
		if err != nil {
			for _, d := range devices {
				err = errors.Join(err, d.Close())
			}
			return nil, err
		}
		d.extra = i > 0
		devices = append(devices, d)
	}
	devices[0].passedOver = passedOver
	if len(devices) == 1 {
		return devices[0], nil
	}
	return newStriped(devices), nil
}

// choose returns this process's ports, and why it does without others that it has tried.
func (o opening) choose() (choices []rdma.Choice, passedOver []error, err error) {
	wish := rdma.Wish{Device: o.cfg.Device, Port: o.cfg.Port, GIDIndex: rdma.AnyGID, PKey: o.cfg.PKey}
	if o.cfg.GIDIndex != nil {
		wish.GIDIndex = *o.cfg.GIDIndex
	}
	all, err := rdma.Candidates(o.ports, wish)
	if errors.Is(err, rdma.ErrNoDevice) {
		err = fmt.Errorf("%w: %w", machine.ErrNoDevice, err)
	}
	if err != nil || o.cfg.Stripe {
		return all, nil, err
	}
	var cpus []string
	for _, c := range all {
		cpus = append(cpus, c.Port.CPUs)
	}
	share := rdma.Share(cpus, o.env.LocalCPUs, o.env.LocalRank)

	// Like adapters may be on separate networks, and only a try can tell. Process 0
	// tries them all, so that it can speak for the job.
	faults := make([]error, len(all))
	var probes sync.WaitGroup
	for i := 1; i < len(all) && !strings.Contains(o.cfg.Device, ","); i++ {
		if o.env.Rank == 0 || slices.Contains(share, i) {
			probes.Go(func() { faults[i] = o.probe(all[i], all[0]) })
		}
	}
	probes.Wait()
	var names []string
	for i, fault := range faults {
		names = append(names, all[i].Port.Device)
		if fault != nil {
			passedOver = append(passedOver, fmt.Errorf("%s, which was not seen to reach %s: %w", all[i].Port, all[0].Port, fault))
		}
	}
	if len(passedOver) > 0 && o.env.Rank == 0 {
		o.env.Log.Warn().Errs("unused", passedOver).Msgf("not every adapter is used: give +ibv-device %s if they are on one network, "+
			"+ibv-stripe if each is on its own, or +ibv-device %s to use that alone", strings.Join(names, ","), names[0])
	} else if len(passedOver) > 0 {
		o.env.Log.Info().Errs("unused", passedOver).Msg("not every adapter is used")
	}
	for _, i := range share {
		if faults[i] == nil {
			choices = append(choices, all[i])
		}
	}
	if len(choices) == 0 {
		choices = all[:1]
	}
	return choices, passedOver, nil
}

// probe connects two of this host's ports, as a job of two processes.
func (o opening) probe(from, to rdma.Choice) (err error) {
	o.cfg.ConnectTimeout = 25 * rdma.TickTime
	var devices []*device
	var cards [][]byte
	defer func() {
		for _, d := range devices {
			err = errors.Join(err, d.Close())
		}
	}()
	for rank, choice := range []rdma.Choice{from, to} {
		env := machine.Env{Rank: rank, Size: 2, Secret: o.env.Secret, Tuning: machine.Tuning{Tokens: 2, PacketBytes: machine.MinPacket, MaxReceives: 1}}
		d, err := o.openDevice(env, choice)
		if err != nil {
			return err
		}
		d.probing = true
		devices = append(devices, d)
		cards = append(cards, d.Card())
	}
	events := probeEvents{outcome: make(chan error, 1), wake: make(chan struct{}, 1)}
	if err := errors.Join(devices[0].Start(cards, events), devices[1].Start(cards, events)); err != nil {
		return err
	}
	devices[0].Connect(1)
	for {
		devices[1].Poll()
		devices[0].Poll()
		if len(events.outcome) == 0 && (!devices[0].Arm() || !devices[1].Arm()) {
			continue
		}
		select {
		case err := <-events.outcome:
			return err
		case <-events.wake:
		}
	}
}

// probeEvents keeps the first outcome of a probe, which posts no work.
type probeEvents struct {
	machine.Events
	outcome chan error
	wake    chan struct{}
}

func (e probeEvents) Connected(int, machine.Capability) { offer(e.outcome, nil) }
func (e probeEvents) Failed(_ int, err error)           { offer(e.outcome, err) }
func (e probeEvents) Wake()                             { offer(e.wake, struct{}{}) }

func offer[T any](to chan T, v T) {
	select {
	case to <- v:
	default:
	}
}

// tuning returns the attributes of paths from a port whose system has set that traffic class.
func (cfg Config) tuning(systemClass int) rdma.Tuning {
	t := rdma.Tuning{MTU: cfg.MTU, ServiceLevel: cfg.ServiceLevel, TrafficClass: cfg.TrafficClass, Timeout: cfg.AckTimeout}
	switch cfg.TrafficClass {
	case 0:
		t.TrafficClass = systemClass
	case -1:
		t.TrafficClass = 0
	}
	return t
}
