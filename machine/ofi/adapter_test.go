//go:build ofi

package ofi

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/charmgo-hpc/charmgo/internal/harness/testnet"
	"github.com/charmgo-hpc/charmgo/machine"
)

// again returns a command that runs the present test in a process whose libfabric has yet to start.
func again(t *testing.T, variables ...string) *exec.Cmd {
	name, _, _ := strings.Cut(t.Name(), "/")
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.timeout=2m", "-test.run=^"+name+"$")
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "FI_") }), variables...)
	return cmd
}

// TestAdapters runs a job on each adapter that testdata/adapter.c imitates.
func TestAdapters(t *testing.T) {
	if os.Getenv("ADAPTER") != "" {
		runOnAdapter(t)
		return
	}
	if os.Getenv("SOFTROCE_GUEST") != "" {
		t.Skip("it uses no RDMA, and the host runs it")
	}
	shim := filepath.Join(t.TempDir(), "adapter.so")
	if out, err := exec.Command("cc", "-shared", "-fPIC", "-o", shim, "testdata/adapter.c", "-ldl", "-lfabric").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	cache := "FI_MR_CACHE_MAX_COUNT=0 FI_MR_CACHE_MONITOR=disabled"
	if monitor := thisHost().safeMonitor(); monitor != "disabled" {
		cache = "FI_MR_CACHE_MONITOR=" + monitor
	}
	const (
		verbs  = `provider: verbs;ofi_rxm (?s:.*)variables: FI_MR_CACHE_MAX_COUNT=0 `
		spread = `(?s)domain: \w+0\n.*domain: \w+1\n.*domain: \w+2\n`
	)
	for _, test := range []struct {
		adapter, variable string
		want              []string // in the descriptions of the three processes
	}{
		{"psm2", "", []string{"idle: polls", `(?s)(domain: psm20.*){3}`}},
		{"psm3", "", []string{"idle: polls", `(?s)(domain: psm30.*){3}`}},
		{"opx", "", []string{"provider: opx", "idle: polls"}},
		{"efa", "", []string{"provider: efa", "idle: polls", spread}},
		{"cxi", "FI_PROVIDER=cxi FI_MR_CACHE_MONITOR=memhooks", []string{"provider: cxi", "ORDERING=relaxed FI_CXI_RX_MATCH_MODE=hybrid " + cache + " FI_PROVIDER", "idle: sleeps", spread}},
		{"mlx5", "", []string{verbs + "FI_OFI_RXM_USE_SRX=1"}},
		{"mlx5", "FI_OFI_RXM_USE_SRX=0", []string{verbs + "FI_OFI_RXM_USE_SRX=0"}},
		{"irdma", "", []string{verbs + "FI_UNIVERSE_SIZE"}},
		{"boastful", "", []string{verbs + "FI_UNIVERSE_SIZE"}},
	} {
		t.Run(test.adapter, func(t *testing.T) {
			t.Parallel()
			out, err := again(t, append(strings.Fields(test.variable), "LD_PRELOAD="+shim, "ADAPTER="+test.adapter)...).CombinedOutput()
			if err != nil {
				t.Fatalf("%v\n%s", err, out)
			}
			for _, want := range test.want {
				if !regexp.MustCompile(want).Match(out) {
					t.Errorf("no match for %q in\n%s", want, out)
				}
			}
		})
	}
}

func runOnAdapter(t *testing.T) {
	terminated := make(chan os.Signal, 1)
	signal.Notify(terminated, syscall.SIGTERM)
	j := testnet.Start(t, 3, machine.Tuning{}, func(env machine.Env) (machine.Device, error) {
		env.LocalCPUs, env.LocalRank = []string{"0", "1", "2"}, env.Rank
		d, err := Open(env, Config{})
		if err == nil {
			fmt.Print(d.(interface{ Describe() string }).Describe())
		}
		return d, err
	})
	j.Run(func(n *testnet.Node) {
		for _, size := range []int{8, 1 << 20} {
			n.Send((n.Rank+1)%3, 0, testnet.Pattern(size, 0))
		}
		for range 2 {
			if got := n.Next().Data; !bytes.Equal(got, testnet.Pattern(len(got), 0)) {
				t.Errorf("a message of %d bytes has changed", len(got))
			}
		}
	})
	if reads := j.Count("large.read"); reads != 3 {
		t.Errorf("%d of the 3 large messages were read", reads)
	}

	if err := syscall.Kill(os.Getpid(), syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	<-terminated
	defer func() {
		if recover() == nil {
			t.Error("no panic")
		}
	}()
	var nowhere *int
	t.Log(*nowhere)
}

// Debian's libfabric links libinfinipath, whose constructor installs a handler that exits with 1.
func TestSignalsStillKill(t *testing.T) {
	if os.Getenv("VICTIM") != "" {
		if err := syscall.Kill(os.Getpid(), syscall.SIGTERM); err != nil {
			t.Fatal(err)
		}
		select {}
	}
	cmd := again(t, "VICTIM=1")
	if out, err := cmd.CombinedOutput(); cmd.ProcessState == nil || cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() != syscall.SIGTERM {
		t.Errorf("it ended with %v\n%s", err, out)
	}
}

// On verbs this crashes RxM, unless the arrivals are handled first.
func TestClosingWithArrivalsAndNoSharedQueue(t *testing.T) {
	t.Setenv(envSharedQueue, "0")
	j := testnet.Start(t, 2, machine.Tuning{}, func(env machine.Env) (machine.Device, error) { return Open(env, Config{}) })
	j.Run(func(n *testnet.Node) {
		n.Send(1-n.Rank, 0, []byte("hello"))
		n.Next()
	})
	sender := j.Nodes[0]
	const unread = 8
	before := sender.Count("ofi.completions")
	for range unread {
		sender.Send(1, 0, make([]byte, 1000))
	}
	for sender.Count("ofi.completions") < before+unread {
		sender.Poll()
	}
	sender.Layer.Stop()
	if err := j.Nodes[1].Layer.Close(); err != nil {
		t.Error(err)
	}
}
