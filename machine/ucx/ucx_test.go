//go:build ucx

package ucx

import (
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/charmgo-hpc/charmgo/machine"
	"github.com/charmgo-hpc/charmgo/machine/machinetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// TestConformance runs on the transports that UCX_TLS names.
func TestConformance(t *testing.T) { machinetest.Run(t, Open) }

func TestEnvironmentIsObeyed(t *testing.T) {
	t.Setenv("UCX_TLS", "absent")
	t.Setenv("UCX_LOG_LEVEL", "fatal")
	if _, err := Open(machine.Env{Size: 2}); err == nil || !strings.Contains(err.Error(), "UCX_TLS") {
		t.Errorf("with no transport, got %v", err)
	}
}

// UCX installs a handler for SIGSEGV when it is loaded.
func TestFaultsStillPanic(t *testing.T) {
	defer func() {
		if recover() == nil {
			t.Error("no panic")
		}
	}()
	var nowhere *int
	t.Log(*nowhere)
}
