package machinetest

import (
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"syscall"

	"github.com/charmgo-hpc/charmgo/machine"
	"github.com/charmgo-hpc/charmgo/mempool"
)

// Faults says what [Inject] does to a device. A layer must give the same results
// in spite of all but Corrupt.
type Faults struct {
	Seed    uint64
	Busy    float64            // the chance that a post is refused for now
	Delay   float64            // the chance that a packet or a completion is overtaken by later ones
	Without machine.Capability // hidden from the layer

	Registrations int // if not 0, those beyond this many at once fail with ENOMEM
	Corrupt       int // if not 0, the last byte of the packet or stream sent with this number, from 1, is changed
}

// Inject returns dev with faults.
func Inject(dev machine.Device, f Faults) machine.Device {
	return &injector{wrapper: wrap(dev), faults: f, random: rand.New(rand.NewPCG(f.Seed, 1))}
}

type injector struct {
	wrapper
	faults     Faults
	random     *rand.Rand
	refused    bool
	delayed    []func()
	sent       int
	registered atomic.Int64
}

func (d *injector) Start(cards [][]byte, events machine.Events) error {
	return d.Device.Start(cards, faultyEvents{events, d})
}

func (d *injector) Register(mem []byte, access mempool.Access) (mempool.Registration, error) {
	if limit := int64(d.faults.Registrations); limit != 0 && d.registered.Load() >= limit {
		return mempool.Registration{}, syscall.ENOMEM
	}
	reg, err := d.Device.Register(mem, access)
	if err != nil {
		return reg, err
	}
	d.registered.Add(1)
	release := reg.Release
	reg.Release = func() {
		d.registered.Add(-1)
		if release != nil {
			release()
		}
	}
	return reg, nil
}

func (d *injector) Post(w *machine.Work) machine.Status {
	if w.Op != machine.OpReceive && d.random.Float64() < d.faults.Busy {
		d.refused = true
		return machine.Busy
	}
	if w.Op == machine.OpSend || w.Op == machine.OpStream {
		d.sent++
		if d.sent == d.faults.Corrupt {
			w.Data[len(w.Data)-1] ^= 0x10
		}
	}
	return d.Device.Post(w)
}

func (d *injector) Poll() bool {
	busy := d.Device.Poll()
	for len(d.delayed) > 0 && d.random.IntN(3) > 0 {
		i := d.random.IntN(len(d.delayed))
		event := d.delayed[i]
		d.delayed = slices.Delete(d.delayed, i, i+1)
		event()
		busy = true
	}
	return busy
}

func (d *injector) Arm() bool {
	quiet := !d.refused && len(d.delayed) == 0
	d.refused = false
	return d.Device.Arm() && quiet
}

func (d *injector) maybeDelay(event func()) {
	if d.random.Float64() < d.faults.Delay {
		d.delayed = append(d.delayed, event)
	} else {
		event()
	}
}

type faultyEvents struct {
	machine.Events
	d *injector
}

func (e faultyEvents) Connected(peer int, can machine.Capability) {
	e.Events.Connected(peer, can&^e.d.faults.Without)
}

func (e faultyEvents) Packet(peer int, data []byte) {
	kept := make([]byte, len(data), (len(data)+15)&^15) // a size that is allocated aligned
	copy(kept, data)
	e.d.maybeDelay(func() { e.Events.Packet(peer, kept) })
}

func (e faultyEvents) Filled(id uint64, peer, size int) {
	e.d.maybeDelay(func() { e.Events.Filled(id, peer, size) })
}

func (e faultyEvents) Done(id uint64) { e.d.maybeDelay(func() { e.Events.Done(id) }) }
