//go:build ibverbs

package ibverbs

import (
	"testing"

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
