package launch

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/base/options"
	"github.com/charmgo-hpc/charmgo/internal/launch/boot"
	"github.com/charmgo-hpc/charmgo/internal/launch/hostfile"
)

// slurmHosts returns the hosts of the allocation that charmrun runs in.
func slurmHosts() ([]hostfile.Host, error) {
	list := os.Getenv("SLURM_JOB_NODELIST")
	out, err := exec.Command("scontrol", "show", "hostnames", list).Output()
	names := strings.Fields(string(out))
	if err != nil || len(names) == 0 {
		return nil, fmt.Errorf("SLURM_JOB_ID is set, but scontrol cannot list the hosts %q (%w); use ++local or ++nodelist", list, cmp.Or(err, os.ErrNotExist))
	}
	cpus := slurmCounts(os.Getenv("SLURM_JOB_CPUS_PER_NODE"), len(names))
	hosts := make([]hostfile.Host, len(names))
	for i, name := range names {
		hosts[i] = hostfile.Host{Name: name, Slots: cpus[i]}
	}
	return hosts, nil
}

// slurmCounts expands Slurm's "72(x2),36" to n counts. What it lacks is 1.
func slurmCounts(text string, n int) []int {
	var counts []int
	for part := range strings.SplitSeq(text, ",") {
		count, repeat := 1, 1
		_, _ = fmt.Sscanf(part, "%d(x%d)", &count, &repeat) // the repeat is optional
		counts = append(counts, slices.Repeat([]int{max(count, 1)}, min(max(repeat, 1), n))...)
	}
	return append(counts, slices.Repeat([]int{1}, n)...)[:n]
}

func (a *attempt) startSlurm() error {
	order, err := os.CreateTemp("", "charmrun-hosts-") // one name per rank would not fit in an argument
	if err != nil {
		return err
	}
	a.helpers.Go(func() {
		<-a.hub.Ended()
		_ = os.Remove(order.Name())
	})
	_, err = order.WriteString(strings.Join(a.lay.hostsByRank(), "\n") + "\n")
	if err := cmp.Or(err, order.Close()); err != nil {
		return err
	}
	argv := []string{"srun", "--mpi=none", "--export=ALL", "--input=0", "--kill-on-bad-exit=0",
		"--ntasks=" + strconv.Itoa(a.lay.processes), "--distribution=arbitrary", "--nodelist=" + order.Name()}
	if slices.ContainsFunc(a.lay.shares, func(h share) bool { return len(h.ranks)*a.lay.ppn > h.Slots }) {
		argv = append(argv, "--overcommit", "--cpu-bind=none")
	} else {
		argv = append(argv, "--cpus-per-task="+strconv.Itoa(a.lay.ppn))
	}
	// An interactive shell's step holds the CPUs, and so does one that lost a node.
	if os.Getenv("SLURM_STEP_ID") != "" || a.attempts > 1 {
		argv = append(argv, "--overlap")
	}
	// A shell that a launcher started has a rank of its own, which every task would inherit.
	return a.startTasks(argv, forStep(a.environ()), "export "+boot.EnvRank+"=$SLURM_PROCID; ")
}

// slurmReaches reports whether a task can still run on host. Slurm's own view
// lags by minutes.
func (l *launcher) slurmReaches(ctx context.Context, host string) bool {
	ctx, cancel := context.WithTimeout(ctx, max(options.HostTimeout.In(l.Options), 10*time.Second))
	defer cancel()
	cmd := exec.CommandContext(ctx, "srun", "--mpi=none", "--overlap", "--nodes=1", "--ntasks=1", "--nodelist="+host, "true")
	cmd.Env = forStep(os.Environ())
	return cmd.Run() == nil
}

// forStep drops what describes the allocation, and srun would take as demands.
func forStep(env []string) []string {
	return slices.DeleteFunc(env, func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return slices.Contains([]string{"SLURM_NNODES", "SLURM_JOB_NUM_NODES", "SLURM_NTASKS_PER_NODE"}, name)
	})
}

func (a *attempt) startMPI() error {
	name := "mpiexec"
	if _, err := exec.LookPath(name); err != nil {
		name = "mpirun"
	}
	argv, err := commandWords(cmp.Or(options.RemoteShell.In(a.Options), name))
	if err != nil {
		return err
	}
	env := slices.DeleteFunc(a.environ(), boot.HidesRank)
	// Open MPI alone forwards no variable unasked, and binds a process to one core.
	if version, _ := exec.Command(argv[0], "--version").Output(); bytes.Contains(version, []byte("open-mpi.org")) {
		for _, pair := range append([]string{boot.EnvContact}, a.env...) {
			name, _, _ := strings.Cut(pair, "=")
			argv = append(argv, "-x", name)
		}
		if !slices.ContainsFunc(argv, func(arg string) bool { return strings.HasSuffix(arg, "-bind-to") }) {
			argv = append(argv, "--bind-to", "none")
		}
	}
	return a.startTasks(append(argv, "-n", strconv.Itoa(a.lay.processes)), env, "")
}

// startTasks has srun or mpiexec start every process. The command goes as one
// word, since both would act on some arguments, such as ":".
func (a *attempt) startTasks(argv, env []string, prelude string) error {
	script := prelude + "exec"
	for _, word := range a.command() {
		script += " " + quote(word)
	}
	cmd := exec.Command(argv[0], append(argv[1:], "/bin/sh", "-c", script)...)
	cmd.Env = env
	a.verbosef("%s", strings.Join(cmd.Args, " "))
	p, err := a.start(cmd, true, true, a.stderr.Source())
	if err != nil {
		return fmt.Errorf("cannot start the processes: %w", err)
	}
	a.running.Go(func() { a.hub.AllExited(argv[0], p.Wait()) })
	return nil
}
