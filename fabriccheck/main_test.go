package main

import (
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
	"github.com/charmgo-hpc/charmgo/internal/transport/rdma"
	"github.com/charmgo-hpc/charmgo/machine"
	"github.com/charmgo-hpc/charmgo/machine/machinetest"
	"github.com/charmgo-hpc/charmgo/mempool"
)

func TestMain(m *testing.M) {
	with := func(wrap func(*checker, machine.Device) machine.Device) func() {
		return func() { os.Exit(run(wrap)) }
	}
	injecting := func(f machinetest.Faults) func() {
		return with(func(_ *checker, dev machine.Device) machine.Device { return machinetest.Inject(dev, f) })
	}
	jobtest.Dispatch(map[string]func(){
		"sound":     with(nil),
		"corrupt":   injecting(machinetest.Faults{Corrupt: 4}),
		"reordered": injecting(machinetest.Faults{Seed: 1, Busy: 0.1, Delay: 0.3}),
		"described": with(func(_ *checker, dev machine.Device) machine.Device { return &described{Device: dev} }),
		"faulty": with(func(c *checker, dev machine.Device) machine.Device {
			mapper, _ := dev.(machine.Mapper)
			return &faulty{Device: dev, Mapper: mapper, c: c}
		}),
	})
	os.Exit(m.Run())
}

// described tells what the devices of RDMA libraries do.
type described struct {
	machine.Device
	asked uint64
}

func (*described) Describe() string { return "library: 1.2\nadapter: one\n" }

func (d *described) Counters() []machine.Counter {
	d.asked++
	return []machine.Counter{{Name: "striped-requests", Value: d.asked}}
}

// faulty has the fault $FAULT in process 1, during the step $STEP.
type faulty struct {
	machine.Device
	machine.Mapper
	c *checker
}

func (d *faulty) has(fault string) bool {
	return d.c.session.Rank == 1 && os.Getenv("FAULT") == fault && d.c.step() == os.Getenv("STEP")
}

func (d *faulty) Post(w *machine.Work) machine.Status {
	const longestControl = 64
	switch {
	case d.has("death"):
		os.Exit(9)
	case d.has("loss"):
		d.hurry()
		return machine.Done
	case d.has("word") && w.Op == machine.OpSend && len(w.Data) == 24: // a header, an id and what an atomic found
		w.Data[16] ^= 1
	case d.has("bit") && len(w.Data) > longestControl && w.Op == machine.OpRead:
		defer func() { w.Data[len(w.Data)/2] ^= 1 }() // shm reads at once
	case d.has("bit") && len(w.Data) > longestControl:
		w.Data[len(w.Data)/2] ^= 1
	}
	return d.Device.Post(w)
}

func (d *faulty) Arm() bool {
	if d.has("deafness") {
		d.hurry()
		return true
	}
	return d.Device.Arm()
}

// hurry starts a watch with little patience. One from the start could fire on a busy machine.
func (d *faulty) hurry() { go d.c.watch(50 * time.Millisecond) }

func (d *faulty) Register(mem []byte, access mempool.Access) (mempool.Registration, error) {
	if d.has("memlock") {
		return mempool.Registration{}, os.ErrPermission
	}
	return d.Device.Register(mem, access)
}

func check(t *testing.T, program, args string, env ...string) jobtest.Result {
	t.Helper()
	// The check keeps shm out by itself.
	return jobtest.Run(t, jobtest.Job{Program: program, Args: strings.Fields("+p2 -time 100us " + args), Env: env, WithShm: true})
}

func wantLines(t *testing.T, r jobtest.Result, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)^" + pattern).MatchString(r.Stdout) {
			t.Errorf("no line matches %#q: %v", pattern, r)
		}
	}
}

func TestEveryProtocolRunsOrIsLacked(t *testing.T) {
	const rendezvous = "read rendezvous|write rendezvous"
	must := map[string]string{"tcp": "streams", "shm": "lending|eager ring", "ibverbs": rendezvous + "|eager ring", "ucx": rendezvous, "ofi": rendezvous}
	for _, name := range jobtest.Transports() {
		r := check(t, "sound", "+transport "+name, "FI_OPX_UUID=hush", "FI_LOG_LEVEL=none")
		if strings.Contains(r.OK(t), "hush") {
			t.Errorf("the report has a key: %v", r)
		}
		wantLines(t, r, "charmgo .*"+regexp.QuoteMeta(runtime.Version()), `options: \+transport `+name, "  memlock limit: ", "  environment: .*FI_LOG_LEVEL=none",
			"  transport: "+name, `     8 B( +[\d.]+){4}  (eager ring|single packets)$`, "PASSED over "+name, "Both processes were on one host")
		for _, p := range protocols {
			if p.needs == 0 || slices.Contains(strings.Split(must[name], "|"), p.name) {
				wantLines(t, r, "ok  "+p.name+"  ")
			} else {
				wantLines(t, r, "(ok  "+p.name+"  |-   "+p.name+" +"+name+" lacks it)")
			}
		}
	}
}

func TestADeviceDescribesItself(t *testing.T) {
	wantLines(t, check(t, "described", "+transport tcp"), "  transport: tcp\n  library: 1.2\n  adapter: one\n\n", `\d+ requests .* several adapters`)
}

func TestOptionsAndDelaysAreNoFaults(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("it needs shm")
	}
	r := check(t, "reordered", "+transport shm +checksum +ring-peers 0 +packet-size 2K +tokens 4 +stats")
	r.OK(t)
	wantLines(t, r, `-   eager ring +turned off`, `ok  put +.*by messages`, "PASSED over shm. No RDMA fabric was checked")
	if !strings.Contains(r.Stderr, "stats: process 1: packets:") {
		t.Error(r)
	}
}

// Without the tag, or with a broken adapter, the check must fail.
func TestAutoIsNeverSilentAboutTCP(t *testing.T) {
	r := check(t, "sound", "")
	if host := rdma.ThisHost(); len(host.Ports)+len(host.OFIAdapters) == 0 {
		wantLines(t, r, "PASSED over tcp. No RDMA fabric was checked: a host has no adapter")
	} else if strings.Contains(r.Stdout, "PASSED over tcp") || strings.Contains(r.Stdout, "PASSED over shm") {
		t.Error(r)
	}
	r = check(t, "sound", "+ibv-device absent_0")
	r.Fails(t, "would fall back")
	wantLines(t, r, "  memlock limit: ", "FAILED: opening the transport")
}

func TestInjectedCorruption(t *testing.T) {
	r := check(t, "corrupt", "+transport tcp")
	r.Fails(t, "single packets, 8 B", "the data is corrupt")
	wantLines(t, r, "  transport: tcp", "FAILED: single packets, 8 B: process . on localhost: the data is corrupt")
}

func TestAFaultIsNamed(t *testing.T) {
	const corrupt, hangs = "the data is corrupt", "it hangs"
	for _, c := range []struct{ transport, fault, step, cause string }{
		{"tcp", "bit", "fragments, 60 KiB", corrupt},
		{"tcp", "bit", "streams, 250001 B", corrupt},
		{"shm", "bit", "read rendezvous, 61441 B", corrupt},
		{"shm", "bit", "write rendezvous, 250001 B", corrupt},
		{"shm", "bit", "put, 4 KiB", corrupt},
		{"shm", "bit", "get, 250001 B", corrupt},
		{"tcp", "bit", "put with a note, 250001 B", corrupt},
		{"tcp", "word", "fetch and add, 8 B", corrupt},
		{"tcp", "word", "compare and swap, 8 B", corrupt},
		{"tcp", "word", "swap, 8 B", corrupt},
		{"tcp", "bit", "flood, 250001 B", corrupt},
		{"shm", "memlock", "write rendezvous, 61441 B", "by another way: large.write grew by 0.*ulimit -l"},
		{"tcp", "death", "fragments, 16449 B", "process 1"},
		{"tcp", "loss", "single packets, 300 B", hangs},
		{"tcp", "deafness", "waking from sleep, 8 B", hangs},
	} {
		t.Run(c.fault+" in "+c.step, func(t *testing.T) {
			if c.transport == "shm" && runtime.GOOS != "linux" {
				t.Skip("it needs shm")
			}
			t.Parallel()
			r := check(t, "faulty", "+transport "+c.transport, "FAULT="+c.fault, "STEP="+c.step)
			if strings.Contains(r.Stdout, "read rendezvous    shm lacks it") && os.Getenv("CI") == "" {
				t.Skip("process_vm_readv is forbidden here")
			}
			if r.Fails(t, c.step); strings.Contains(r.Stdout, "PASSED") {
				t.Error(r)
			}
			wantLines(t, r, "  transport: "+c.transport, "FAILED: "+c.step+": .*"+c.cause)
		})
	}
}
