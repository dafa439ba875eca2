//go:build cluster && linux

package launch_test

import (
	"os/exec"
	"strings"
	"testing"
)

func init() { packages = append(packages, "../../fabriccheck") }

func TestClusterCheckFabric(t *testing.T) {
	hosts := newHosts(t, 2)
	need(t, "mpiexec.hydra")
	startSlurm(t, hosts)
	a, b := hosts[0].name, hosts[1].name
	slots := []string{a + " slots=4", b + " slots=4"} // a job would fill the first
	launcher, checker := bin(t, "charmrun"), bin(t, "fabriccheck")
	hydra := "mpiexec.hydra -launcher ssh -launcher-exec " + write(t, t.TempDir()+"/ssh", "#!/bin/sh\nexec "+sshCommand+" \"$@\"\n")
	for name, cmd := range map[string]*exec.Cmd{
		"built by charmrun, over ssh": overSSH(t, slots, "++check-fabric"),
		"in an allocation":            exec.Command("salloc", "-Q", "-N2", "--ntasks-per-node=4", launcher, "++check-fabric", checker, "+transport", "tcp"),
		"by mpiexec":                  exec.Command(launcher, "++check-fabric", checker, "++mpiexec", "++remote-shell", hydra, "++nodelist", hostFile(t, slots...), "+transport", "tcp"),
		"under srun":                  exec.Command("srun", "-Q", "-N2", "-n2", "--mpi=pmi2", checker, "+transport", "tcp"),
	} {
		t.Run(name, func(t *testing.T) {
			cmd.Args = append(cmd.Args, "-time", "1ms")
			out := start(t, cmd).wait().OK(t)
			for _, want := range []string{"opened on " + a + " and " + b, "ok  streams", "ok  flood", "PASSED over tcp"} {
				if !strings.Contains(out, want) || strings.Contains(out, "on one host") {
					t.Errorf("want %q, and two hosts:\n%s", want, out)
				}
			}
		})
	}
	start(t, overSSH(t, slots, "++check-fabric", checker, "+p4")).wait().Fails(t, "+p cannot be used here")
}
