//go:build ucx

package ucx

import (
	"os"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/charmgo-hpc/charmgo/internal/harness/testnet"
	"github.com/charmgo-hpc/charmgo/internal/transport/rdma"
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

func TestAdaptersAreAskedForRelaxedOrdering(t *testing.T) {
	describe := func() string {
		d, err := Open(machine.Env{Size: 2})
		if err != nil {
			t.Fatal(err)
		}
		defer d.Close()
		return d.(interface{ Describe() string }).Describe()
	}
	adapters := len(rdma.Scan(os.DirFS("/")))
	if got := describe(); strings.Contains(got, envOrdering+"="+relaxedOrdering()) != (adapters > 0) {
		t.Errorf("with %d adapters:\n%s", adapters, got)
	}
	if adapters > 0 { // otherwise UCX may warn that the variable is unused
		t.Setenv(envOrdering, "auto")
		if got := describe(); !strings.Contains(got, envOrdering+"=auto") {
			t.Errorf("the user's value is lost:\n%s", got)
		}
	}
}

// UCX installs a handler for SIGSEGV when it is loaded.
func TestFaultsStillPanic(t *testing.T) {
	testnet.Start(t, 2, machine.Tuning{}, Open)
	defer func() {
		if recover() == nil {
			t.Error("no panic")
		}
	}()
	var nowhere *int
	t.Log(*nowhere)
}
