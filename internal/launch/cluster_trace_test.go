//go:build cluster && linux

package launch_test

import (
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/charmgo-hpc/charmgo/internal/observe/report"
)

func TestClusterTraceNeedsNoSharedFileSystem(t *testing.T) {
	hosts := newHosts(t, 2)
	wantAllToAll := func(path string) {
		t.Helper()
		run, err := report.Write(path, filepath.Join(t.TempDir(), "run.html"))
		if err != nil {
			t.Fatal(err)
		}
		if run.PEs != 4 || len(run.Notes) > 0 || slices.Contains(run.Matrix.Messages, 0) {
			t.Errorf("%d PEs sent %v; notes: %q", run.PEs, run.Matrix.Messages, run.Notes)
		}
	}
	private := filepath.Join(localDir, "run.trace") // another file on each host
	wantSum(t, start(t, overSSH(t, names(hosts), "+p4", bin(t, "app"), "talk", "+trace", private)), 6)
	wantAllToAll(private)

	need(t, "mpiexec.hydra")
	ssh := write(t, filepath.Join(t.TempDir(), "ssh"), "#!/bin/sh\nexec "+sshCommand+" \"$@\"\n")
	path := filepath.Join(t.TempDir(), "pmi.trace")
	wantSum(t, start(t, exec.Command("mpiexec.hydra", "-launcher", "ssh", "-launcher-exec", ssh, "-hosts", hosts[0].name+":2,"+hosts[1].name+":2",
		"-n", "4", bin(t, "app"), "talk", "+trace", path)), 6)
	wantAllToAll(path)
}
