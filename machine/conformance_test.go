package machine_test

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/charmgo-hpc/charmgo/internal/harness/testnet"
	"github.com/charmgo-hpc/charmgo/machine"
	"github.com/charmgo-hpc/charmgo/machine/machinetest"
)

const rdma = machine.CanRead | machine.CanWrite

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestPolledRings(t *testing.T) {
	machinetest.Run(t, testnet.Fabric(rdma|machine.CanPoll|machine.CanAtomics))
}

func TestSignaledRings(t *testing.T) {
	machinetest.Run(t, testnet.Fabric(machine.CanWrite|machine.CanSignal))
}
