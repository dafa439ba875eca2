package transport

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/rs/zerolog"

	"github.com/charmgo-hpc/charmgo/internal/base/options"
	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
	"github.com/charmgo-hpc/charmgo/internal/harness/testnet"
	"github.com/charmgo-hpc/charmgo/internal/launch/boot"
	"github.com/charmgo-hpc/charmgo/machine"
	"github.com/charmgo-hpc/charmgo/mempool"
)

var programs = map[string]func(){
	"ring": func() { inJob((*process).ring) },
	"idle": func() { inJob((*process).idle) },
	"unusable": func() {
		builtIn["ibverbs"] = func(machine.Env, *options.Set) (machine.Device, error) { return nil, errors.New("port 1 is down") }
		inJob((*process).ring)
	},
	"untagged": func() {
		delete(builtIn, "ibverbs")
		hostRoot = sysfs(os.Getenv("PORT_STATE"))
		inJob((*process).ring)
	},
}

func TestMain(m *testing.M) {
	jobtest.Dispatch(programs)
	os.Exit(m.Run())
}

// A process is one of a real job.
type process struct {
	*boot.Session
	*machine.Port
	layer    *machine.Layer
	cache    *mempool.Cache
	received int
	keep     bool // the next buffer that arrives
	kept     *mempool.Buffer
	polls    int
}

func must[T any](v T, err error) T {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	return v
}

func inJob(work func(*process)) {
	opts := must(options.Process())
	s := must(boot.Join(opts))
	if os.Getenv("HOST_EACH") != "" {
		s.LocalRank, s.LocalSize = 0, 1
	}
	layer, pool, err := Open(opts, s, nil, 0, zerolog.New(os.Stderr).Level(zerolog.WarnLevel), func(err error) { s.Lost(err.Error()) })
	p := &process{Session: s, layer: must(layer, err), cache: pool.NewCache()}
	p.Port = layer.NewPort(p.cache, p)
	work(p)
	p.await(-1)
}

func (p *process) Packet(lane int, data []byte) {
	if p.received++; !testnet.Matches(data, lane) {
		p.End(1, fmt.Sprintf("a message of %d bytes is wrong", len(data)))
	}
}

func (p *process) Buffer(lane int, b *mempool.Buffer) {
	p.Packet(lane, b.Bytes())
	if p.keep {
		p.kept = b
	} else {
		p.cache.Put(b)
	}
}

// await exits when the job ends.
func (p *process) await(count int) { p.until(func() bool { return p.received == count }) }

func (p *process) until(done func() bool) {
	for ; !done(); p.polls++ {
		if p.Poll() || !p.layer.Arm() {
			continue
		}
		select {
		case <-p.layer.Wake():
		case <-p.Ended():
			p.layer.Stop()
			os.Exit(p.Leave(""))
		}
	}
}

func (p *process) count(name string) uint64 {
	v, _ := p.layer.Stats().Value(name)
	return v
}

// lap passes a message round all the processes.
func (p *process) lap(size int) {
	if p.Rank != 0 {
		p.await(p.received + 1)
	}
	b := p.cache.Get(size)
	testnet.Fill(b.Bytes(), 1)
	if p.SendBuffer((p.Rank+1)%p.Size, 1, b); p.Rank == 0 {
		p.await(p.received + 1)
	}
}

// ring makes a lap with each size in the arguments.
func (p *process) ring() {
	for _, arg := range os.Args[1:] {
		p.lap(must(strconv.Atoi(arg)))
	}
	if p.Rank == 0 {
		fmt.Printf("%d bytes over %s, %d connections\n%v\n", p.count("messages.bytes"), p.layer.Transport(1), p.count("messages.connections"), p.layer.Stats())
		p.End(0, "")
	}
}

// idle counts how often a process wakes while its peer does nothing.
func (p *process) idle() {
	for range 50 {
		p.lap(8)
	}
	if p.Rank == 0 {
		time.Sleep(200 * time.Millisecond)
	}
	before := p.polls
	if p.lap(8); p.Rank == 1 {
		fmt.Println(p.polls - before)
		p.End(0, "")
	}
}

func run(t *testing.T, program string, args ...string) jobtest.Result {
	t.Helper()
	return jobtest.Run(t, jobtest.Job{Program: program, Args: args})
}

func wantIn(t *testing.T, out string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(out, text) {
			t.Errorf("no %q in:\n%s", text, out)
		}
	}
}

func TestRealProcesses(t *testing.T) {
	for _, name := range jobtest.Transports() {
		for _, rendezvous := range []string{"auto", "read", "write"} {
			out := run(t, "ring", "+p3", "+transport", name, "+rendezvous", rendezvous, "+checksum", "0", "8", "20000", "3000000").OK(t)
			wantIn(t, out, "3020008 bytes over "+name)
		}
	}
}

func TestARangeOfPortsNeedsOneForEachProcess(t *testing.T) {
	allowed := testnet.FreePorts(t, 3).String()
	wantIn(t, run(t, "ring", "+p3", "+transport", "tcp", "++ports", allowed, "8").OK(t), "8 bytes over tcp")
	run(t, "ring", "+p4", "+transport", "tcp", "++ports", allowed, "8").Fails(t, "++ports "+allowed+": no port is free", "this job needs 4")
}

func TestConnectionsFollowThePeersUsed(t *testing.T) {
	size := "+p128"
	if testing.Short() || raceDetector() {
		size = "+p8"
	}
	wantIn(t, run(t, "ring", size, "8", "100000").OK(t), "100008 bytes over", ", 2 connections")
}

func raceDetector() bool {
	info, _ := debug.ReadBuildInfo()
	return slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

func TestAnIdleProcessSleeps(t *testing.T) {
	for _, name := range jobtest.Transports() {
		out := run(t, "idle", "+p2", "+transport", name).OK(t)
		if polls, err := strconv.Atoi(strings.TrimSpace(out)); err != nil || polls > 20 {
			t.Errorf("%s: polls while waiting for one message: %s", name, out)
		}
	}
}

func TestAutoSaysOnceThatADeviceIsUnusable(t *testing.T) {
	r := run(t, "unusable", "+p3", "8")
	if r.OK(t); strings.Count(r.Stderr, "port 1 is down") != 1 {
		t.Errorf("stderr: %s", r.Stderr)
	}
	run(t, "unusable", "+p2", "+transport", "ibverbs", "8").Fails(t, "+transport ibverbs: port 1 is down")
}

// sysfs has an adapter whose port is in a state, or for "" no adapter.
func sysfs(state string) fstest.MapFS {
	if state == "" {
		return fstest.MapFS{}
	}
	const adapter = "sys/class/infiniband/mlx5_0/"
	return fstest.MapFS{
		adapter + "node_type":      {Data: []byte("1: CA")},
		adapter + "ports/1/state":  {Data: []byte(state)},
		adapter + "ports/1/lid":    {Data: []byte("0x7")},
		adapter + "ports/1/gids/0": {Data: []byte("fe80::7")},

		"sys/class/infiniband_verbs/uverbs0/ibdev": {Data: []byte("mlx5_0")},
		"dev/infiniband/uverbs0":                   {},
	}
}

func TestAutoSaysOnceThatAnAdapterNeedsTheTag(t *testing.T) {
	for _, c := range []struct{ env, transport, want string }{
		{"HOST_EACH=1 PORT_STATE=4", "auto", "this host has mlx5_0 port 1"},
		{"HOST_EACH=1 PORT_STATE=1", "auto", "mlx5_0 port 1 is down"},
		{"HOST_EACH=1 PORT_STATE=4", "tcp", ""},
		{"HOST_EACH=1", "auto", ""},
		{"PORT_STATE=4", "auto", ""},
	} {
		r := jobtest.Run(t, jobtest.Job{Program: "untagged", Args: []string{"+p3", "+transport", c.transport, "8"}, Env: strings.Fields(c.env)})
		r.OK(t)
		if c.want == "" && r.Stderr != "" || c.want != "" && (strings.Count(r.Stderr, "go build -tags ibverbs") != 1 || !strings.Contains(r.Stderr, c.want)) {
			t.Errorf("%+v: %v", c, r)
		}
	}
}

func parse(t *testing.T, line string) *options.Set {
	opts, _, err := options.Parse(strings.Fields(line))
	if err != nil {
		t.Fatal(err)
	}
	return opts
}

func TestCheck(t *testing.T) {
	wantIn(t, fmt.Sprint(Check(parse(t, "+receives 9 +max-receives 8"))), "+receives 9 is more than +max-receives 8")
	wantIn(t, fmt.Sprint(Check(parse(t, "+no-shm +transport shm"))), "+no-shm contradicts +transport shm")
	for _, name := range []string{"ibverbs", "ucx", "ofi"} {
		if _, _, err := Alone(parse(t, "+transport "+name)); builtIn[name] == nil {
			wantIn(t, fmt.Sprint(err), "go build -tags "+name)
		}
	}
}

func TestEveryThresholdHasAnOption(t *testing.T) {
	got := reflect.ValueOf(tuning(parse(t, `+packet-size 1K +rendezvous-above 2K +rendezvous write +tokens 8 +receives 8
		+max-receives 9 +poll-batch 4 +ring-peers 0 +ring-size 4K +ring-message 64 +ring-after 2 +high-water 1M +pool-locked 1M +checksum`)))
	for field, value := range got.Fields() {
		if value.IsZero() {
			t.Errorf("no option sets %s", field.Name)
		}
	}
}
