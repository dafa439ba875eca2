package shm

import (
	"net/netip"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"testing"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/charmgo-hpc/charmgo/internal/harness/testnet"
	"github.com/charmgo-hpc/charmgo/machine"
	"github.com/charmgo-hpc/charmgo/machine/machinetest"
	"github.com/charmgo-hpc/charmgo/machine/tcp"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestConformance(t *testing.T) { machinetest.Run(t, Open) }

func TestStrangers(t *testing.T) { testnet.Strangers(t, Open, "unix", socketName) }

// A change to a buffer after it has arrived shows at the receiver: nothing was copied.
func TestALargeMessageIsReadInPlace(t *testing.T) {
	j := testnet.Start(t, 2, machine.Tuning{}, Open)
	b := j.Nodes[0].Cache.Get(1 << 20)
	sent := b.Bytes()
	j.Nodes[1].Hold = true
	j.Nodes[0].SendBuffer(1, 0, b)
	j.Run(func(n *testnet.Node) { n.Await(n.Rank) })
	got := j.Nodes[1].Held[0].Bytes()
	if testnet.Fill(sent, 5); !testnet.Matches(got, 5) || &got[0] == &sent[0] {
		t.Error("the receiver does not have its own mapping of the sender's buffer")
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if recover() == nil {
			t.Error("the receiver can write to a loan")
		}
	}()
	got[0]++
}

func TestMemoryIsPrivateAndHasNoName(t *testing.T) {
	j := testnet.Start(t, 2, machine.Tuning{}, Open)
	j.Run(func(n *testnet.Node) { n.Send(1-n.Rank, 0, nil); n.Await(1) })
	fds, _ := filepath.Glob("/proc/self/fd/*")
	found := 0
	for _, fd := range fds {
		if target, _ := os.Readlink(fd); strings.Contains(target, "charmgo-") {
			found++
			var stat unix.Stat_t
			if err := unix.Stat(fd, &stat); err != nil || stat.Mode&0o777 != 0o600 || stat.Nlink != 0 {
				t.Errorf("%s has mode %o and %d links: %v", target, stat.Mode, stat.Nlink, err)
			}
		}
	}
	if found != 6 {
		t.Errorf("%d files, want each process's queue, its pool, and its peer's pool", found)
	}
	j.Close()
	if maps, err := os.ReadFile("/proc/self/maps"); err != nil || strings.Contains(string(maps), "memfd:charmgo") {
		t.Errorf("memory is still mapped after Close: %v", err)
	}
}

func TestAnotherHostIsNotReached(t *testing.T) {
	j := testnet.Start(t, 3, machine.Tuning{}, func(env machine.Env) (machine.Device, error) {
		env.ListenIP = netip.AddrFrom4([4]byte{127, 0, 0, byte(1 + env.Rank/2)})
		return Open(env)
	}, tcp.Open)
	if l := j.Nodes[0].Layer; l.Transport(1) != "shm" || l.Transport(2) != "tcp" {
		t.Errorf("got %s and %s, want shm and tcp", l.Transport(1), l.Transport(2))
	}
}

func TestMemoryMustBeThePeers(t *testing.T) {
	j := testnet.Start(t, 2, machine.Tuning{}, func(env machine.Env) (machine.Device, error) {
		dev, err := Open(env)
		if err == nil && env.Rank == 1 {
			dev.(*device).queue.mem[nameAt+12]++
		}
		return dev, err
	})
	j.Nodes[1].Layer.Stop()
	j.Nodes[0].Send(1, 0, nil)
	if err := <-j.Failed; !strings.Contains(err.Error(), "not the memory that it uses") {
		t.Error(err)
	}
}
