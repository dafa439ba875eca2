//go:build ibverbs

package ibverbs

import (
	"slices"
	"testing"

	"github.com/charmgo-hpc/charmgo/machine"
	"github.com/charmgo-hpc/charmgo/machine/ibverbs/internal/verbs"
	"github.com/charmgo-hpc/charmgo/machine/machinetest"
)

// impatient finds a dead peer in seconds.
var impatient = Config{AckTimeout: 16}

func TestConformance(t *testing.T) {
	needAdapter(t)
	machinetest.Run(t, opener(impatient, nil))
}

// TestConformanceAsAnotherAdapter takes the paths that Soft-RoCE's own limits and
// abilities do not: short queues, split transfers and polled rings.
func TestConformanceAsAnotherAdapter(t *testing.T) {
	needAdapter(t)
	machinetest.Run(t, opener(impatient, func(l *verbs.Limits, s *strict) {
		l.SendQueue, l.SharedQueue, l.CompletionQueue, l.MessageBytes = 16, 64, 128, 32<<10
		s.inOrder = true
	}))
}

// TestConformanceWithoutASharedQueue stripes over two adapters that play Intel's E810,
// but find three peers too many, on a network that loses hellos.
func TestConformanceWithoutASharedQueue(t *testing.T) {
	SpareAdapter(t)("up")
	cfg := impatient
	cfg.Stripe = true
	open := opener(cfg, func(l *verbs.Limits, s *strict) {
		l.SharedQueue, l.QueuePairs = 0, 3
		s.mostInline, s.loseEvery = 101, 50
	})
	var devices []machine.Device
	machinetest.Run(t, func(env machine.Env) (machine.Device, error) {
		dev, err := open(env)
		devices = append(devices, dev)
		return dev, err
	})
	for _, counter := range []string{"striped-requests", "queue-pairs-reopened"} {
		if !slices.ContainsFunc(devices, func(dev machine.Device) bool { return count(dev, counter) > 0 }) {
			t.Errorf("no device has counted %s", counter)
		}
	}
}
