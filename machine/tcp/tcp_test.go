package tcp

import (
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/charmgo-hpc/charmgo/internal/harness/testnet"
	"github.com/charmgo-hpc/charmgo/machine"
	"github.com/charmgo-hpc/charmgo/machine/machinetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestConformance(t *testing.T) { machinetest.Run(t, Open) }

// The sockets of macOS and Windows.
func TestPortableConformance(t *testing.T) {
	machinetest.Run(t, func(env machine.Env) (machine.Device, error) { return open(env, newPumpPoller) })
}

func TestStrangers(t *testing.T) {
	testnet.Strangers(t, Open, "tcp", func(card []byte) string {
		if !strings.HasPrefix(string(card), "127.0.0.1:") {
			t.Fatalf("a one-host job listens on %s", card)
		}
		return string(card)
	})
}

func TestASmallMessageIsOneWriteAndOneRead(t *testing.T) {
	const rounds = 100
	j := testnet.Start(t, 2, machine.Tuning{}, Open)
	j.Run(func(n *testnet.Node) {
		for round := range rounds {
			if n.Rank == 0 {
				n.Send(1, 0, make([]byte, 32))
			}
			if n.Await(round + 1); n.Rank == 1 {
				n.Send(0, 0, make([]byte, 32))
			}
		}
	})
	if writes, reads := j.Count("tcp.writes"), j.Count("tcp.reads"); writes != 2*rounds || reads != 2*rounds {
		t.Errorf("%d writes and %d reads for %d messages", writes, reads, 2*rounds)
	}
}
