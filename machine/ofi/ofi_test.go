//go:build ofi

package ofi

import (
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/charmgo-hpc/charmgo/machine"
	"github.com/charmgo-hpc/charmgo/machine/machinetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// TestConformance runs on the provider that FI_PROVIDER names.
func TestConformance(t *testing.T) {
	machinetest.Run(t, func(env machine.Env) (machine.Device, error) {
		return Open(env, Config{ConnectTimeout: 8 * time.Second})
	})
}
