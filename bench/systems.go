package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// paths are the ways in which two PEs can be joined.
var paths = []string{"process", "shm", "tcp"}

// charm begins the name of each layer of Charm++ with ordinary sends.
const charm = "Charm++"

// offer is what one of a peer's binaries can run.
type offer struct {
	program string   // ours, whose arguments it takes
	only    []string // the workloads it has, if not all
}

func (o offer) has(w workload) bool {
	return o.program == w.program && (o.only == nil || slices.Contains(o.only, w.name))
}

var pingpongAndRate = offer{workloadsProgram, []string{"pingpong", "rate"}}

// system is a peer's way to run some workloads on two PEs over one path.
type system struct {
	name, path string
	command    []string
	offer
}

func (b *bench) binary(name string) string { return filepath.Join(b.dir, name) }

// needs reports whether a row that -only picks would use an offer on one of the paths.
func (b *bench) needs(o offer, paths ...string) bool {
	return slices.ContainsFunc(append([]workload{grained}, b.workloads...), func(w workload) bool {
		return o.has(w) && slices.ContainsFunc(paths, func(path string) bool { return b.picks(w.row, path) })
	})
}

// buildPeers builds those peers that are installed and that some row needs.
func (b *bench) buildPeers(charms []string) error {
	var builds []func() ([]system, error)
	for _, dir := range charms {
		builds = append(builds, func() ([]system, error) { return b.buildCharm(dir) })
	}
	builds = append(builds, b.buildMPI, b.buildActors)

	// They run at once, since charmc takes seconds for each program.
	built, errs := make([][]system, len(builds)), make([]error, len(builds))
	var running sync.WaitGroup
	for i, build := range builds {
		running.Go(func() { built[i], errs[i] = build() })
	}
	running.Wait()
	b.peers = slices.Concat(built...)
	return errors.Join(errs...)
}

func mpirun(path, binary string) []string {
	btl := map[string]string{"shm": "self,vader", "tcp": "self,tcp"}[path]
	return []string{"mpirun", "--allow-run-as-root", "--oversubscribe", "-np", "2", "--bind-to", "core:overload-allowed",
		"--mca", "pml", "ob1", "--mca", "btl", btl, "--mca", "btl_tcp_if_include", "lo", "--mca", "oob_tcp_if_include", "lo", binary}
}

func (b *bench) buildMPI() (peers []system, err error) {
	if version, _ := output("", "mpirun", "--version"); !strings.Contains(version, "Open MPI") && !strings.Contains(version, "OpenRTE") {
		fmt.Fprintln(os.Stderr, "bench: Open MPI's mpirun is not on the PATH, so MPI is left out")
		return nil, nil
	}
	for _, o := range []offer{pingpongAndRate, {program: transposeProgram}, {program: collectivesProgram}} {
		if !b.needs(o, "shm", "tcp") {
			continue
		}
		name := o.program + "_mpi"
		if _, err := output("", "mpicc", "-O3", "-o", b.binary(name), "bench/peers/"+name+".c"); err != nil {
			return nil, err
		}
		for _, path := range []string{"shm", "tcp"} {
			peers = append(peers, system{"MPI", path, mpirun(path, b.binary(name)), o})
		}
	}
	return peers, nil
}

// charmSources are the programs of bench/peers that charmc compiles.
var charmSources = []struct {
	peer, file string
	flags      []string
	offer
}{
	{charm, "workloads", nil, offer{program: workloadsProgram}},
	{charm, "styles", []string{"-module", "CommonLBs"}, offer{program: stylesProgram}},
	{charm, "transpose", nil, offer{program: transposeProgram}},
	{"TRAM", "tram", []string{"-module", "NDMeshStreamer"}, offer{workloadsProgram, []string{"rate"}}},
}

// layerPaths has the paths that each of Charm++'s layers can take.
var layerPaths = map[string][]string{"multicore": {"process"}, "mpi": {"shm", "tcp"}, "netlrts": {"tcp"}}

// buildCharm compiles the Charm++ programs with an installed Charm++.
func (b *bench) buildCharm(dir string) (peers []system, err error) {
	layer := regexp.MustCompile("multicore|mpi|netlrts").FindString(filepath.Base(dir))
	if layer == "" {
		return nil, fmt.Errorf("-charm: the name of %s has none of multicore, mpi and netlrts", dir)
	}
	charmc, err := filepath.Abs(filepath.Join(dir, "bin", "charmc"))
	if err != nil {
		return nil, err
	}
	work := b.binary("charm-" + layer)
	if err := os.CopyFS(work, os.DirFS("bench/peers")); err != nil {
		return nil, err
	}
	for _, s := range charmSources {
		if !b.needs(s.offer, layerPaths[layer]...) {
			continue
		}
		if _, err := output(work, charmc, s.file+".ci"); err != nil {
			return nil, err
		}
		link := []string{charmc, "-O3", "-language", "charm++", "-o", s.file, s.file + ".C"}
		if _, err := output(work, append(link, s.flags...)...); err != nil {
			return nil, err
		}
		for _, path := range layerPaths[layer] {
			command := launchCharm(layer, path, filepath.Join(work, s.file))
			peers = append(peers, system{s.peer + "/" + layer, path, command, s.offer})
		}
	}
	return peers, nil
}

func launchCharm(layer, path, binary string) []string {
	switch layer {
	case "multicore":
		return []string{binary, "+p2"}
	case "mpi":
		return mpirun(path, binary)
	default: // charmc puts its charmrun beside what it links
		return []string{filepath.Join(filepath.Dir(binary), "charmrun"), "+p2", "++local", binary}
	}
}

func (b *bench) buildActors() (peers []system, err error) {
	const module = "bench/peers/actors"
	if !b.needs(pingpongAndRate, "process", "tcp") {
		return nil, nil
	}
	if _, err := output(module, "go", "list", "-deps"); err != nil {
		fmt.Fprintln(os.Stderr, "bench: Proto.Actor's modules cannot be fetched, so it is left out:", err)
		return nil, nil
	}
	if _, err := output(module, "go", "build", "-buildvcs=false", "-o", b.dir+string(filepath.Separator)); err != nil {
		return nil, err
	}
	for _, path := range []string{"process", "tcp"} {
		peers = append(peers, system{"Proto.Actor", path, []string{b.binary("actors"), path}, pingpongAndRate})
	}
	return peers, nil
}

// on returns the peers that have a workload on a path, each with the options that it needs.
func (b *bench) on(path string, w workload) []system {
	var peers []system
	for _, s := range b.peers {
		if s.path != path || !s.has(w) {
			continue
		}
		if w.hasStyle("balanced") { // without a balancer, Charm++ would not time the methods
			s.command = slices.Concat(s.command, []string{"+balancer", "GreedyRefineLB"})
		}
		peers = append(peers, s)
	}
	return peers
}
