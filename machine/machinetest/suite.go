// Package machinetest holds the conformance suite that every [machine.Device]
// passes, and wrappers that check a device's limits and inject faults.
package machinetest

import (
	"sync/atomic"
	"testing"

	"github.com/charmgo-hpc/charmgo/internal/harness/testnet"
	"github.com/charmgo-hpc/charmgo/machine"
	"github.com/charmgo-hpc/charmgo/mempool"
)

// Run tests the devices that open returns, under a [machine.Layer] each, several
// in one process. All run under [CheckLimits]. With -short it moves less data.
func Run(t *testing.T, open func(machine.Env) (machine.Device, error)) {
	for _, test := range []struct {
		name string
		run  func(*suite)
	}{
		{"Sizes", (*suite).sizes},
		{"FirstUse", (*suite).firstUse},
		{"Sleep", (*suite).sleep},
		{"Flood", (*suite).flood},
		{"Ports", (*suite).ports},
		{"Forward", (*suite).forward},
		{"BackPressure", (*suite).backPressure},
		{"FullRing", (*suite).fullRing},
		{"BusiestPeer", (*suite).busiestPeer},
		{"SteadyState", (*suite).steadyState},
		{"RepeatedLarge", (*suite).repeatedLarge},
		{"LowMemlock", (*suite).lowMemlock},
		{"Checksum", (*suite).checksum},
		{"DeadPeer", (*suite).deadPeer},
		{"ReadWrite", (*suite).readWrite},
		{"Notes", (*suite).notes},
		{"Atomics", (*suite).atomics},
		{"BadAccess", (*suite).badAccess},
		{"Withdraw", (*suite).withdraw},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(&suite{T: t, open: open}) })
	}
}

type suite struct {
	*testing.T
	open testnet.Opener
	info machine.Info
	can  atomic.Uint32 // of the last connection, less what faults hide

	hugeRegistrations atomic.Int32
}

// A setting is one way to run a job.
type setting struct {
	name   string
	tuning machine.Tuning
	faults Faults
}

const everything = ^machine.Capability(0)

var (
	plain       = setting{name: "default"}
	checksummed = setting{name: "checksum", tuning: machine.Tuning{Checksum: true}}
	sendOnly    = setting{name: "send only", faults: Faults{Without: everything}}
	starved     = setting{
		name:   "starved and reordered",
		tuning: machine.Tuning{Tokens: 8, Receives: 8, MaxReceives: 8, RingBytes: 2048, RingPeers: 2, RingAfter: 4, HighWaterBytes: 256 << 10},
		faults: Faults{Busy: 0.1, Delay: 0.2},
	}
)

// each runs a subtest for each setting, on a job of that size.
func (s *suite) each(size int, settings []setting, test func(*suite, *testnet.Job)) {
	for _, set := range settings {
		s.Run(set.name, func(t *testing.T) {
			sub := &suite{T: t, open: s.open}
			test(sub, sub.start(size, set))
		})
	}
}

func (s *suite) start(size int, set setting) *testnet.Job {
	return testnet.Start(s.T, size, set.tuning, func(env machine.Env) (machine.Device, error) {
		dev, err := s.open(env)
		if err != nil {
			return nil, err
		}
		s.info = dev.Info()
		dev = CheckLimits(dev, func(err error) { s.Error(err) })
		if faults := set.faults; faults != (Faults{}) {
			faults.Seed = uint64(env.Rank)
			dev = Inject(dev, faults)
		}
		return spy{wrap(dev), s}, nil
	})
}

// has reports whether the connections have any of the capabilities.
func (s *suite) has(can machine.Capability) bool { return machine.Capability(s.can.Load())&can != 0 }

func (s *suite) hasRings() bool { return s.has(machine.CanMap | machine.CanPoll | machine.CanSignal) }

// used checks that a counter has moved if and only if it should have.
func (s *suite) used(j *testnet.Job, counter string, want bool) {
	s.Helper()
	if got := j.Count(counter); got > 0 != want {
		s.Errorf("%s is %d; in use should be %v", counter, got, want)
	}
}

// scaled returns how often to repeat something.
func scaled(n int) int {
	if testing.Short() {
		return n / 5
	}
	return n
}

// hugeBytes is more than the packets of any device take at once.
const hugeBytes = 8 << 20

// A spy records in its suite the capabilities that connections report, and huge registrations.
type spy struct {
	wrapper
	s *suite
}

func (d spy) Start(cards [][]byte, events machine.Events) error {
	return d.Device.Start(cards, spiedEvents{events, d.s})
}

func (d spy) Register(mem []byte, access mempool.Access) (mempool.Registration, error) {
	reg, err := d.Device.Register(mem, access)
	if err == nil && len(mem) > hugeBytes {
		d.s.hugeRegistrations.Add(1)
	}
	return reg, err
}

type spiedEvents struct {
	machine.Events
	s *suite
}

func (e spiedEvents) Connected(peer int, can machine.Capability) {
	e.s.can.Store(uint32(can))
	e.Events.Connected(peer, can)
}
