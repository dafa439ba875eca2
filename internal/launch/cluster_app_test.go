//go:build cluster && linux

package launch_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestClusterSharedMemoryWithinAHostAndTCPBetween(t *testing.T) {
	hosts := newHosts(t, 3)
	need(t, "ss")
	job, finish := startHeld(t, overSSH(t, names(hosts), "++processPerHost", "2", "++ppn", "2", bin(t, "app"), "talk"))
	job.Await(1, "^sum 66$")
	for _, h := range hosts {
		for _, other := range hosts {
			connections := h.run("ss", "-Htn", "dst", other.ip) + h.run("ss", "-Htn", "dst", "127.0.0.1")
			if (connections == "") != (h.name == other.name) {
				t.Errorf("TCP from %s to %s:\n%s", h.name, other.name, connections)
			}
		}
	}
	finish().OK(t)

	r := start(t, overSSH(t, append(names(hosts), "localhost"), "+p4", bin(t, "app"), "talk")).wait()
	if !strings.Contains(r.OK(t), "sum 6\n") || r.Stderr != "" {
		t.Errorf("one PE per host: %v", r)
	}
	start(t, overSSH(t, names(hosts), "+p2", "+transport", "shm", bin(t, "app"), "talk")).wait().Fails(t, "another host")
	wantIdle(t, hosts)
}

// The host's /dev/shm is its own, so any file there is the job's.
func TestClusterSignalsLeaveNoSharedMemoryFile(t *testing.T) {
	hosts := newHosts(t, 1)
	for _, sig := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGKILL} {
		job, _ := startHeld(t, hosts[0].command(bin(t, "charmrun"), "++local", "+p3", "+transport", "shm", bin(t, "app"), "talk"))
		job.Await(1, "^sum 3$")
		job.signal(sig)
		wantIdle(t, hosts)
		if left := hosts[0].run("ls", "-A", "/dev/shm"); left != "" {
			t.Errorf("%v left %s", sig, left)
		}
	}
}

func TestClusterDifferentProgramIsRefused(t *testing.T) {
	hosts := newHosts(t, 2)
	local := filepath.Join(localDir, "app")
	hosts[0].run("cp", bin(t, "app"), local)
	hosts[1].run("cp", bin(t, "probe"), local)
	start(t, overSSH(t, names(hosts), "+p2", local, "sum")).wait().Fails(t, "different binary", hosts[0].name, hosts[1].name)
}

func TestCluster128Processes(t *testing.T) {
	const size = 128
	hosts := newHosts(t, 2)
	for name, cmd := range map[string]*exec.Cmd{
		"one host":  exec.Command(bin(t, "charmrun"), "++local"),
		"TCP":       exec.Command(bin(t, "charmrun"), "++local", "+transport", "tcp"),
		"two hosts": overSSH(t, names(hosts)),
	} {
		cmd.Args = append(cmd.Args, fmt.Sprint("+p", size), bin(t, "app"), "sum")
		job, finish := startHeld(t, cmd)
		job.Await(1, fmt.Sprintf("^sum %d$", size*(size-1)/2))
		all, most := pids(job.Watch, size, ""), 0
		for _, pid := range all { // a connection takes a descriptor, a shared mapping or both
			fds, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
			if err != nil {
				t.Fatal(err)
			}
			maps, _ := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
			most = max(most, len(fds)+strings.Count(string(maps), " rw-s "))
		}
		if t.Logf("%s: at most %d descriptors and shared mappings", name, most); most >= size-1 {
			t.Errorf("%s: a process may be connected to every other", name)
		}
		finish().OK(t)
		wantNoSurvivor(t, all)
	}
}

func TestClusterSlownessIsNoDeath(t *testing.T) {
	t.Parallel()
	hosts := newHosts(t, 2)
	job, finish := startHeld(t, overSSH(t, names(hosts), "+p2", "++host-timeout", "2", "++env", "GODEBUG=asyncpreemptoff=1", bin(t, "app"), "toil"))
	job.Await(1, "^sum 1$")
	frozen := pids(job.Watch, 1, " PE 1$")[0] // as by the longest of collections
	_ = syscall.Kill(frozen, syscall.SIGSTOP)
	time.Sleep(5 * time.Second)
	_ = syscall.Kill(frozen, syscall.SIGCONT)
	finish().OK(t)
}

func TestClusterJobFinishesOnTheHostsThatRemain(t *testing.T) {
	t.Parallel()
	for name, strike := range disasters {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			hosts := newHosts(t, 3)
			cmd := overSSH(t, names(hosts), "+p6", "++auto-restart", "1", "++host-timeout", "2", bin(t, "app"), "steps")
			cmd.Dir = t.TempDir()
			release := holdAt(t, cmd.Dir, 5)
			job := start(t, cmd)
			job.Await(16, "at step 5 on PE")
			strike(hosts[0]) // it has PE 0
			job.Await(1, "restart 1 of 1, from .*/ckpt, on "+hosts[1].name+", "+hosts[2].name+"$")
			release()
			wantResult(t, job.wait())
			wantIdle(t, hosts)
		})
	}
}
