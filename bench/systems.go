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

// system is a way to run the workloads on two PEs over one path.
type system struct {
	name, path string
	command    []string
	only       []string // the workloads it has, if not all
}

const us = "charmgo"

func (b *bench) binary(name string) string { return filepath.Join(b.dir, name) }

// launch returns the command that runs one of our programs over a path.
func (b *bench) launch(program, path string, pes int) []string {
	p := fmt.Sprint("+p", pes)
	if path == "process" {
		return []string{b.binary(program), p}
	}
	return []string{b.binary("charmrun"), p, "++local", "+transport", path, b.binary(program)}
}

func mpirun(path, binary string) []string {
	btl := map[string]string{"shm": "self,vader", "tcp": "self,tcp"}[path]
	return []string{"mpirun", "--allow-run-as-root", "--oversubscribe", "-np", "2", "--bind-to", "core:overload-allowed",
		"--mca", "pml", "ob1", "--mca", "btl", btl, "--mca", "btl_tcp_if_include", "lo", "--mca", "oob_tcp_if_include", "lo", binary}
}

func (b *bench) build(charms []string) error {
	if _, err := output("", "go", "build", "-o", b.dir+string(filepath.Separator), "./charmrun", "./bench/workloads", "./bench/onesided"); err != nil {
		return fmt.Errorf("%w\nrun this from the repository's root", err)
	}
	for _, path := range paths {
		b.systems = append(b.systems, system{us, path, b.launch("workloads", path, 2), nil})
	}
	if version, _ := output("", "mpirun", "--version"); !strings.Contains(version, "Open MPI") && !strings.Contains(version, "OpenRTE") {
		fmt.Fprintln(os.Stderr, "bench: Open MPI's mpirun is not on the PATH, so MPI is left out")
	} else if _, err := output("", "mpicc", "-O3", "-o", b.binary("mpi"), "bench/peers/workloads_mpi.c"); err != nil {
		return err
	} else {
		for _, path := range paths[1:] {
			b.systems = append(b.systems, system{"MPI", path, mpirun(path, b.binary("mpi")), []string{"pingpong", "rate"}})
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
		b.systems = append(b.systems, system{name, "process", []string{binary, "+p2"}, nil})
	case "mpi":
		b.systems = append(b.systems, system{name, "shm", mpirun("shm", binary), nil}, system{name, "tcp", mpirun("tcp", binary), nil})
	case "netlrts":
		b.systems = append(b.systems, system{name, "tcp", []string{filepath.Join(work, "charmrun"), "+p2", "++local", binary}, nil})
	}
	return nil
}

// on returns the systems that have a workload on a path, ours first.
func (b *bench) on(path, workload string) []system {
	return slices.DeleteFunc(slices.Clone(b.systems), func(s system) bool {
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
