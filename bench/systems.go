package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// paths are the ways in which two PEs can be joined.
var paths = []string{"process", "shm", "tcp"}

// system is a peer's way to run the workloads on two PEs over one path.
type system struct {
	name, path string
	command    []string
	only       []string // the workloads it has, if not all
}

func (b *bench) binary(name string) string { return filepath.Join(b.dir, name) }

func mpirun(path, binary string) []string {
	btl := map[string]string{"shm": "self,vader", "tcp": "self,tcp"}[path]
	return []string{"mpirun", "--allow-run-as-root", "--oversubscribe", "-np", "2", "--bind-to", "core:overload-allowed",
		"--mca", "pml", "ob1", "--mca", "btl", btl, "--mca", "btl_tcp_if_include", "lo", "--mca", "oob_tcp_if_include", "lo", binary}
}

func (b *bench) buildPeers(charms []string) error {
	if version, _ := output("", "mpirun", "--version"); !strings.Contains(version, "Open MPI") && !strings.Contains(version, "OpenRTE") {
		fmt.Fprintln(os.Stderr, "bench: Open MPI's mpirun is not on the PATH, so MPI is left out")
	} else if _, err := output("", "mpicc", "-O3", "-o", b.binary("mpi"), "bench/peers/workloads_mpi.c"); err != nil {
		return err
	} else {
		for _, path := range paths[1:] {
			b.peers = append(b.peers, system{"MPI", path, mpirun(path, b.binary("mpi")), []string{"pingpong", "rate"}})
		}
	}
	for _, dir := range charms {
		if err := b.buildCharm(dir); err != nil {
			return err
		}
	}
	return nil
}

// buildCharm compiles the Charm++ workloads with an installed Charm++.
func (b *bench) buildCharm(dir string) error {
	layer := regexp.MustCompile("multicore|mpi|netlrts").FindString(filepath.Base(dir))
	if layer == "" {
		return fmt.Errorf("-charm: the name of %s has none of multicore, mpi and netlrts", dir)
	}
	charmc, err := filepath.Abs(filepath.Join(dir, "bin", "charmc"))
	if err != nil {
		return err
	}
	work := b.binary("charm-" + layer)
	if err := os.CopyFS(work, os.DirFS("bench/peers")); err != nil {
		return err
	}
	for _, args := range [][]string{{"workloads.ci"}, {"-O3", "-language", "charm++", "-o", "workloads", "workloads.C"}} {
		if _, err := output(work, append([]string{charmc}, args...)...); err != nil {
			return err
		}
	}
	name, binary := "Charm++/"+layer, filepath.Join(work, "workloads")
	switch layer {
	case "multicore":
		b.peers = append(b.peers, system{name, "process", []string{binary, "+p2"}, nil})
	case "mpi":
		b.peers = append(b.peers, system{name, "shm", mpirun("shm", binary), nil}, system{name, "tcp", mpirun("tcp", binary), nil})
	case "netlrts":
		b.peers = append(b.peers, system{name, "tcp", []string{filepath.Join(work, "charmrun"), "+p2", "++local", binary}, nil})
	}
	return nil
}

// on returns the peers that have a workload on a path.
func (b *bench) on(path, workload string) []system {
	return slices.DeleteFunc(slices.Clone(b.peers), func(s system) bool {
		return s.path != path || s.only != nil && !slices.Contains(s.only, workload)
	})
}

func output(dir string, command ...string) (string, error) {
	out, _, err := execute(dir, command)
	return out, err
}

func execute(dir string, command []string) (string, *os.ProcessState, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Dir, cmd.WaitDelay = dir, time.Second
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", nil, fmt.Errorf("%s: %w\n%s", strings.Join(command, " "), err, out)
	}
	return string(out), cmd.ProcessState, nil
}

// nanoseconds runs a workload, and returns the figure that it prints.
func nanoseconds(command []string, workload string, numbers ...int) (float64, error) {
	command = append(slices.Clone(command), workload)
	for _, n := range numbers {
		command = append(command, strconv.Itoa(n))
	}
	out, err := output("", command...)
	if err != nil {
		return 0, err
	}
	return figure(out, workload)
}

func figure(out, name string) (float64, error) {
	m := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(name) + ` +([0-9.]+) ns/op`).FindStringSubmatch(out)
	if m == nil {
		return 0, fmt.Errorf("no figure for %s in:\n%s", name, out)
	}
	return strconv.ParseFloat(m[1], 64)
}
