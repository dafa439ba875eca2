//go:build cluster && linux

package launch_test

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// overDataNetwork returns a job whose data travels on eth1, apart from charmrun's links.
func overDataNetwork(t *testing.T, hosts []host) *exec.Cmd {
	t.Helper()
	return overSSH(t, names(hosts), "+p2", "++interface", "eth1", "++host-timeout", "2", bin(t, "app"), "sum", "flood")
}

// A flood is a connected job in which PE 0 is about to send much to PE 1.
type flood struct {
	command
	t     *testing.T
	hosts []host
	input io.WriteCloser
}

func newFlood(t *testing.T) flood {
	t.Helper()
	need(t, "ss")
	hosts := newHosts(t, 2)
	hosts[1].run("sh", "-c", "echo 4096 8192 8192 >/proc/sys/net/ipv4/tcp_rmem")
	cmd := overDataNetwork(t, hosts)
	input, err := cmd.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	f := flood{start(t, cmd), t, hosts, input}
	f.Await(1, "^sum 1$")
	return f
}

func (f flood) begin() { _, _ = fmt.Fprintln(f.input) }

// fill stops the receiver, and sends until its buffer is full.
func (f flood) fill() (receiver int) {
	receiver = pids(f.Watch, 1, " PE 1$")[0]
	_ = syscall.Kill(receiver, syscall.SIGSTOP)
	eventually(f.t, "the receiver has stopped", func() bool {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", receiver))
		return strings.Contains(string(stat), ") T ")
	})
	f.begin()
	eventually(f.t, "the sender has no window", func() bool {
		return strings.Contains(f.hosts[0].run("ss", "-Htno", "dst", "10.77.1.0/24"), "persist")
	})
	return receiver
}

func TestClusterCutDataLinkEndsTheJob(t *testing.T) {
	t.Parallel()
	for name, cut := range map[string]func(flood){
		"idle":           func(f flood) { f.hosts[1].cutData() },
		"data in flight": func(f flood) { f.hosts[1].cutData(); f.begin() },
		"full buffer":    func(f flood) { f.fill(); f.hosts[1].cutData() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFlood(t)
			cut(f)
			f.wait().Fails(t, "lost a peer", "unreachable for 2s (++host-timeout)")
			wantIdle(t, f.hosts)
		})
	}
	t.Run("before first use", func(t *testing.T) {
		t.Parallel()
		hosts := newHosts(t, 2)
		hosts[1].cutData()
		start(t, overDataNetwork(t, hosts)).wait().Fails(t, "cannot connect to 10.77.1.", "unreachable for 2s (++host-timeout)")
		wantIdle(t, hosts)
	})
}

func TestClusterFullBufferIsNoDeath(t *testing.T) {
	t.Parallel()
	f := newFlood(t)
	receiver := f.fill()
	time.Sleep(7 * time.Second) // until window probes are further apart than the timeout
	_ = syscall.Kill(receiver, syscall.SIGCONT)
	f.Await(1, "^flooded 1$")
	_ = f.input.Close()
	f.wait().OK(t)
}

func TestClusterMissingFolderIsNamed(t *testing.T) {
	t.Parallel()
	hosts := newHosts(t, 1)
	cmd := overSSH(t, names(hosts), "++copy", bin(t, "probe"), "where")
	cmd.Dir = filepath.Join(localDir, "100%s $here")
	if err := os.MkdirAll(cmd.Dir, 0o700); err != nil {
		t.Fatal(err)
	}
	r := start(t, cmd).wait()
	if r.OK(t); !strings.Contains(r.Stderr, hosts[0].name+" cannot enter "+cmd.Dir+"; relative paths there start from /") {
		t.Error(r)
	}
}
