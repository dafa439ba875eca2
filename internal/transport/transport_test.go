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
	"time"

	"github.com/rs/zerolog"

	"github.com/charmgo-hpc/charmgo/internal/boot"
	"github.com/charmgo-hpc/charmgo/internal/jobtest"
	"github.com/charmgo-hpc/charmgo/internal/options"
	"github.com/charmgo-hpc/charmgo/internal/testnet"
	"github.com/charmgo-hpc/charmgo/machine"
	"github.com/charmgo-hpc/charmgo/mempool"
)

var programs = map[string]func(){
	"ring": func() { inJob((*process).ring) },
	"once": func() { inJob((*process).once) },
	"idle": func() { inJob((*process).idle) },
	"unusable": func() {
		builtIn["ibverbs"] = func(machine.Env, *options.Set) (machine.Device, error) { return nil, errors.New("port 1 is down") }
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
	bytes    int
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
	layer, pool, err := Open(opts, s, 0, zerolog.New(os.Stderr).Level(zerolog.WarnLevel), func(err error) { s.Lost(err.Error()) })
	p := &process{Session: s, layer: must(layer, err), cache: pool.NewCache()}
	p.Port = layer.NewPort(p.cache, p)
	work(p)
	p.await(-1)
}

func (p *process) Packet(lane int, data []byte) {
	p.bytes += len(data)
	if p.received++; !testnet.Matches(data, lane) {
		p.End(1, fmt.Sprintf("a message of %d bytes is wrong", len(data)))
	}
}

func (p *process) Buffer(lane int, b *mempool.Buffer) {
	p.Packet(lane, b.Bytes())
	p.cache.Put(b)
}

// await exits when the job ends.
func (p *process) await(count int) {
	for ; p.received != count; p.polls++ {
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

// once sends one message of the size in the argument.
func (p *process) once() {
	if p.Rank == 0 {
		b := p.cache.Get(must(strconv.Atoi(os.Args[1])))
		testnet.Fill(b.Bytes(), 1)
		p.SendBuffer(1, 1, b)
		return
	}
	p.await(1)
	fmt.Println(p.bytes, "bytes arrived")
	p.End(0, "")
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

func parse(t *testing.T, line string) *options.Set {
	opts, _, err := options.Parse(strings.Fields(line))
	if err != nil {
		t.Fatal(err)
	}
	return opts
}

func TestCheck(t *testing.T) {
	wantIn(t, fmt.Sprint(Check(parse(t, "+receives 9 +max-receives 8"))), "+receives 9 is more than +max-receives 8")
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
