//go:build ucx && ofi

package fabric_test

import (
	"bytes"
	"errors"
	"net/netip"
	"regexp"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/charmgo-hpc/charmgo/internal/base/ports"
	"github.com/charmgo-hpc/charmgo/internal/harness/testnet"
	"github.com/charmgo-hpc/charmgo/internal/transport/fabric"
	"github.com/charmgo-hpc/charmgo/machine"
	"github.com/charmgo-hpc/charmgo/machine/ofi"
	"github.com/charmgo-hpc/charmgo/machine/ucx"
)

func eachLibrary(t *testing.T, test func(*testing.T, testnet.Opener)) {
	t.Run("ucx", func(t *testing.T) { test(t, ucx.Open) })
	t.Run("ofi", func(t *testing.T) {
		test(t, func(env machine.Env) (machine.Device, error) { return ofi.Open(env, ofi.Config{}) })
	})
}

func TestDescriptionHasVersionsAndSettings(t *testing.T) {
	t.Setenv("FI_LOG_SUBSYS", "core")
	t.Setenv("UCX_LOG_PRINT_ENABLE", "n")
	want := map[string]string{
		"ucx": `^UCX: \d+\.\d+.*\nAPI: \d+\.\d+\ntransports: \w+/\w+.*\nvariables: .*UCX_ATOMIC_MODE=cpu .*UCX_LOG_PRINT_ENABLE=n.*\n$`,
		"ofi": `^libfabric: \d+\.\d+.*\nAPI: \d+\.\d+\nprovider: \w+.*\nfabric: .+\ndomain: .+\n(.+\n)*variables: .*FI_LOG_SUBSYS=core .*FI_UNIVERSE_SIZE=.*\n$`,
	}
	eachLibrary(t, func(t *testing.T, open testnet.Opener) {
		d, err := open(machine.Env{Size: 2})
		if err != nil {
			t.Fatal(err)
		}
		defer d.Close()
		got := d.(interface{ Describe() string }).Describe()
		if t.Log("\n" + got); !regexp.MustCompile(want[d.Info().Name]).MatchString(got) {
			t.Errorf("want a match for %s", want[d.Info().Name])
		}
	})
}

type completion struct {
	done bool
	err  error
}

func (*completion) SourceFree(uint64)                 {}
func (c *completion) Complete(_, _ uint64, err error) { c.done, c.err = true, err }

// await has one process start an operation, and runs the job until that ends.
func await(j *testnet.Job, rank int, start func(*testnet.Node, machine.Notify) (bool, error)) {
	j.Run(func(n *testnet.Node) {
		if n.Rank != rank {
			return
		}
		var c completion
		c.done, c.err = start(n, machine.Notify{To: &c})
		if n.Wait(func() bool { return c.done }); c.err != nil {
			j.T.Error(c.err)
		}
	})
}

// A library that caches registrations would write to the pages that were there before.
func TestNewPagesAtAnOldAddress(t *testing.T) {
	eachLibrary(t, func(t *testing.T, open testnet.Opener) {
		const size = 64 << 10
		mem, err := fabric.Map(size)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = fabric.Unmap(mem) })
		j := testnet.Start(t, 2, machine.Tuning{}, open)
		for round := range 3 {
			region, want := j.Nodes[0].Layer.Expose(mem), testnet.Pattern(size, round)
			await(j, 1, func(n *testnet.Node, done machine.Notify) (bool, error) {
				return n.Write(region.Handle(), 0, want, nil, done)
			})
			await(j, 0, func(n *testnet.Node, done machine.Notify) (bool, error) { return n.Withdraw(region, done) })
			if !bytes.Equal(mem, want) {
				t.Fatalf("write %d did not reach the region", round)
			}
			if err := unix.Madvise(mem, unix.MADV_DONTNEED); err != nil {
				t.Fatal(err)
			}
		}
		if got := j.Count("remote.native"); got != 3 {
			t.Errorf("%d of the 3 writes were the library's", got)
		}
	})
}

func TestOneHostListensOnLoopbackOnly(t *testing.T) {
	eachLibrary(t, func(t *testing.T, open testnet.Opener) {
		testnet.Start(t, 2, machine.Tuning{}, open)
		listeners := 0
		for fd := range 1024 {
			if listening, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ACCEPTCONN); listening == 0 {
				continue
			}
			listeners++
			name, _ := unix.Getsockname(fd)
			if a, ok := name.(*unix.SockaddrInet4); !ok || !netip.AddrFrom4(a.Addr).IsLoopback() {
				t.Errorf("listening on %+v", name)
			}
		}
		if listeners == 0 {
			t.Skip("the library is not using TCP")
		}
	})
}

// The second job has only ports on which the first has just had connections.
func TestJobsFillARangeOfPortsInTurn(t *testing.T) {
	eachLibrary(t, func(t *testing.T, open testnet.Opener) {
		allowed := testnet.FreePorts(t, 3)
		confined := func(env machine.Env) (machine.Device, error) {
			env.Ports = machine.PortRange(allowed)
			return open(env)
		}
		for range 2 {
			t.Run("job", func(t *testing.T) {
				testnet.Start(t, 3, machine.Tuning{}, confined).Run(func(n *testnet.Node) {
					n.Send((n.Rank+1)%3, 0, []byte("hello"))
					n.Next()
				})
				var got []int
				for fd := range 1024 {
					listening, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ACCEPTCONN)
					name, _ := unix.Getsockname(fd)
					if a, ok := name.(*unix.SockaddrInet4); ok && listening != 0 {
						got = append(got, a.Port)
					}
				}
				if len(got) == 0 {
					t.Skip("the library is not using TCP")
				}
				if slices.Sort(got); !slices.Equal(got, []int{allowed.Low, allowed.Low + 1, allowed.High}) {
					t.Errorf("listening on %v, want %v", got, allowed)
				}
				if _, err := confined(machine.Env{Size: 2}); !errors.Is(err, ports.ErrFull) {
					t.Errorf("one more got %v", err)
				}
			})
		}
	})
}

func TestPacketsNeedTheSecret(t *testing.T) {
	eachLibrary(t, func(t *testing.T, open testnet.Opener) {
		j := testnet.Start(t, 3, machine.Tuning{}, func(env machine.Env) (machine.Device, error) {
			if env.Rank == 2 {
				env.Secret = []byte("of another job")
			}
			return open(env)
		})
		j.Run(func(n *testnet.Node) {
			if n.Rank == 2 {
				n.Send(0, 2, []byte("stranger"))
				n.Wait(func() bool { return n.Count(n.Layer.Transport(0)+".completions") > 0 })
			}
		})
		j.Run(func(n *testnet.Node) {
			if n.Rank == 2 {
				return
			}
			for range 10 {
				n.Send(1-n.Rank, 0, []byte("member"))
				if m := n.Next(); m.Lane != 0 {
					t.Errorf("received %q", m.Data)
				}
			}
		})
	})
}
