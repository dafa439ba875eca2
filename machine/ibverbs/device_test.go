//go:build ibverbs

package ibverbs

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/transport/fabric"
	"github.com/charmgo-hpc/charmgo/internal/transport/rdma"
	"github.com/charmgo-hpc/charmgo/machine"
	"github.com/charmgo-hpc/charmgo/machine/ibverbs/internal/verbs"
	"github.com/charmgo-hpc/charmgo/mempool"
)

const patience = 2 * time.Minute

func needAdapter(t *testing.T) {
	t.Helper()
	if len(scan()) == 0 && os.Getenv("CI") == "" {
		t.Skip("no RDMA adapter: use go test -exec scripts/softroce-run")
	}
}

// opener returns a function that opens devices under a strict wrapper, once change
// has had its way with the limits and the wrapper.
func opener(cfg Config, change func(*verbs.Limits, *strict)) func(machine.Env) (machine.Device, error) {
	return openerOn(scan(), cfg, change)
}

func openerOn(ports []rdma.Port, cfg Config, change func(*verbs.Limits, *strict)) func(machine.Env) (machine.Device, error) {
	return func(env machine.Env) (machine.Device, error) {
		return opening{env, cfg, ports, func(a *verbs.Adapter) queues {
			s := newStrict(a, a.Limits)
			s.pkeyIndex, s.trafficClass = ownSettings(ports)
			if change != nil {
				change(&a.Limits, s)
				s.limits = a.Limits
			}
			return s
		}}.open()
	}
}

// ownSettings returns what a real adapter's host has set. Soft-RoCE has 0 for both.
func ownSettings(ports []rdma.Port) (pkeyIndex, trafficClass int) {
	choice, _ := rdma.Choose(ports, rdma.Wish{GIDIndex: rdma.AnyGID})
	return choice.PKey.Index, choice.Port.TrafficClass
}

// An end is a bare device, with a record of its events.
type end struct {
	machine.Device
	machine.Events // those that verbs never reports
	memory         []byte
	keys           mempool.Registration
	connected      []int
	done           []uint64
	wake           chan struct{}

	mu     sync.Mutex
	failed []string
}

func (e *end) Connected(peer int, _ machine.Capability) { e.connected = append(e.connected, peer) }
func (e *end) Filled(id uint64, _, _ int)               { e.done = append(e.done, id) }
func (e *end) Done(id uint64)                           { e.done = append(e.done, id) }

func (e *end) Failed(peer int, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.failed = append(e.failed, fmt.Sprintf("peer %d: %v", peer, err))
}

func (e *end) failures() string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return strings.Join(e.failed, "\n")
}

func (e *end) Wake() {
	select {
	case e.wake <- struct{}{}:
	default:
	}
}

func (e *end) count(name string) uint64 { return count(e, name) }

func count(dev machine.Device, name string) uint64 {
	n, _ := machine.Stats(dev.Counters()).Value(name)
	return n
}

// to returns work from the start of e's memory to the start of the peer's.
func (e *end) to(peer int, target *end, op machine.Op, id uint64, size int) *machine.Work {
	return &machine.Work{
		Op: op, Peer: peer, ID: id, Data: e.memory[:size], Local: e.keys.Local,
		Addr: fabric.Address(target.memory), Key: target.keys.Remote,
	}
}

// start opens a device for each secret.
func start(t *testing.T, open func(machine.Env) (machine.Device, error), secrets ...string) []*end {
	t.Helper()
	needAdapter(t)
	var ends []*end
	var cards [][]byte
	for rank, secret := range secrets {
		dev, err := open(machine.Env{Rank: rank, Size: len(secrets), Secret: []byte(secret), Tuning: machine.Tuning{Tokens: 8, MaxReceives: 8}})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() {
			if err := dev.Close(); err != nil {
				t.Error(err)
			}
		})
		e := &end{Device: dev, memory: make([]byte, 8192), wake: make(chan struct{}, 1)}
		if e.keys, err = dev.Register(e.memory, mempool.RemoteRead|mempool.RemoteWrite|mempool.RemoteAtomic); err != nil {
			t.Fatal(err)
		}
		ends, cards = append(ends, e), append(cards, dev.Card())
	}
	for _, e := range ends {
		if err := e.Start(cards, e); err != nil {
			t.Fatal(err)
		}
	}
	return ends
}

func pair(t *testing.T, open func(machine.Env) (machine.Device, error)) (a, b *end) {
	t.Helper()
	ends := start(t, open, "secret", "secret")
	a, b = ends[0], ends[1]
	a.Connect(1)
	until(t, ends, func() bool { return len(a.connected)+len(b.connected) == 2 })
	return a, b
}

func until(t *testing.T, ends []*end, done func() bool) {
	t.Helper()
	for began := time.Now(); !done(); time.Sleep(100 * time.Microsecond) {
		for _, e := range ends {
			e.Flush()
			e.Poll()
			if time.Since(began) > patience {
				t.Fatalf("still waiting; failures: %s", e.failures())
			}
		}
	}
}

func wantFailure(t *testing.T, e *end, words ...string) {
	t.Helper()
	until(t, []*end{e}, func() bool { return e.failures() != "" })
	for _, word := range words {
		if !strings.Contains(e.failures(), word) {
			t.Errorf("no %q in %s", word, e.failures())
		}
	}
}

func TestEveryoneConnectsAtOnce(t *testing.T) {
	const n = 6
	ends := start(t, opener(Config{}, nil), slices.Repeat([]string{"secret"}, n+1)...)
	for rank, e := range ends[:n] {
		for peer := range n {
			if peer != rank {
				e.Connect(peer)
			}
		}
	}
	until(t, ends, func() bool {
		return !slices.ContainsFunc(ends[:n], func(e *end) bool { return len(e.connected) < n-1 })
	})
	for rank, e := range ends[:n] {
		if len(e.connected) != n-1 || e.count("queue-pairs") != n-1 {
			t.Errorf("process %d connected to %v with %d queue pairs", rank, e.connected, e.count("queue-pairs"))
		}
	}
	if got := ends[n].count("queue-pairs"); got != 0 {
		t.Errorf("a process that nobody talks to has %d queue pairs", got)
	}
}

func TestAnotherJobGetsNoAnswer(t *testing.T) {
	ends := start(t, opener(Config{ConnectTimeout: 100 * time.Millisecond}, nil), "ours", "theirs")
	ends[0].Connect(1)
	until(t, ends, func() bool { return ends[0].failures() != "" && ends[1].count("completions") > 1 })
	wantFailure(t, ends[0], "peer 1", "no answer to the handshake")
	if got := ends[1].count("queue-pairs"); got != 0 {
		t.Errorf("a hello without the secret made %d queue pairs", got)
	}
}

func TestDeadPeerIsNamed(t *testing.T) {
	a, b := pair(t, opener(Config{AckTimeout: 12}, nil))
	work := a.to(1, b, machine.OpSend, 1, 8)
	if err := b.Close(); err != nil {
		t.Fatal(err)
	}
	a.Post(work)
	wantFailure(t, a, "peer 1", "status 12", "retry counter exceeded")
}

func TestFailedCompletionIsNamed(t *testing.T) {
	a, b := pair(t, opener(Config{}, nil))
	b.keys.Release()
	a.Post(a.to(1, b, machine.OpRead, 1, 8))
	wantFailure(t, a, "peer 1", "status 10", "remote access error")
}

func TestDeviceKeepsItsOwnLimits(t *testing.T) {
	a, b := pair(t, opener(Config{StrictOrder: true}, func(l *verbs.Limits, _ *strict) { l.SendQueue, l.MessageBytes = 4, 4096 }))
	for id := range uint64(5) {
		work := a.to(1, b, machine.OpWrite, id+1, 8)
		work.Lazy = true
		if status := a.Post(work); (status == machine.Busy) != (id == 4) {
			t.Fatalf("post %d on a queue of 4 has status %d", id+1, status)
		}
	}
	until(t, []*end{a}, func() bool { return len(a.done) == 4 })
	if !slices.Equal(a.done, []uint64{1, 2, 3, 4}) || a.count("signaled-requests") > mostRequests {
		t.Errorf("completed %v with %d signaled requests", a.done, a.count("signaled-requests"))
	}
	a.Post(a.to(1, b, machine.OpWrite, 5, 4097))
	wantFailure(t, a, "4097 bytes is above the port's limit of 4096")
}

func TestABatchTakesOneCallAndOneCompletion(t *testing.T) {
	a, b := pair(t, opener(Config{StrictOrder: true}, nil))
	for id := range uint64(6) {
		a.Post(a.to(1, b, machine.OpWrite, id+1, 8))
	}
	before := a.count("cgo-calls")
	if a.Flush(); a.count("cgo-calls") != before+1 || a.count("signaled-requests") != 1 {
		t.Errorf("six writes took %v", a.Counters())
	}
	until(t, []*end{a}, func() bool { return len(a.done) == 6 })
}

func TestAdapterAtomics(t *testing.T) {
	a, b := pair(t, opener(Config{}, nil))
	binary.NativeEndian.PutUint64(b.memory, 40)
	for i, step := range []struct {
		op                    machine.Op
		operand, compare, old uint64
	}{{machine.OpFetchAdd, 2, 0, 40}, {machine.OpCompareSwap, 7, 41, 42}, {machine.OpCompareSwap, 7, 42, 42}, {machine.OpFetchAdd, 0, 0, 7}} {
		work := a.to(1, b, step.op, 1, 8)
		work.Operand, work.Compare = step.operand, step.compare
		a.Post(work)
		until(t, []*end{a}, func() bool { return len(a.done) > i })
		if got := binary.NativeEndian.Uint64(a.memory); got != step.old {
			t.Errorf("step %d found %d, want %d", i, got, step.old)
		}
	}
}

func TestIdleMakesNoCallsUntilWoken(t *testing.T) {
	a, b := pair(t, opener(Config{}, nil))
	b.Post(b.to(-1, b, machine.OpReceive, 9, 100))
	// The handshake leaves a timer and completions behind.
	until(t, []*end{a, b}, func() bool { return !b.Device.(*device).ticking && b.Arm() })
	before := b.count("cgo-calls")
	for range 1000 {
		b.Flush()
		b.Poll()
		b.Arm()
	}
	if calls := b.count("cgo-calls") - before; calls > 10 { // a late hello may cost a few
		t.Errorf("1000 idle polls made %d cgo calls", calls)
	}

	copy(a.memory, "wake up")
	for len(b.done) == 0 {
		if b.Poll(); len(b.done) > 0 || !b.Arm() {
			continue
		}
		if a.count("work-requests") == 0 {
			a.Post(a.to(1, b, machine.OpSend, 1, 7))
			a.Flush()
		}
		select {
		case <-b.wake:
		case <-time.After(patience):
			t.Fatal("no wake-up")
		}
	}
	if !bytes.HasPrefix(b.memory, []byte("wake up")) {
		t.Errorf("received %q", b.memory[:7])
	}
}

func TestOpenSaysWhatIsWrong(t *testing.T) {
	needAdapter(t)
	for want, cfg := range map[string]Config{
		"no RDMA port matches +ibv-device absent": {Device: "absent"},
		"no RDMA port matches +ibv-port 200":      {Port: 200},
		"no GID at +ibv-gid-index 250":            {GIDIndex: new(250)},
		"+ibv-queue-pairs 1":                      {QueuePairs: 1},
		"partition of +ibv-pkey 0x0123":           {PKey: 0x123},
		"+ibv-mtu 1000":                           {MTU: 1000},
	} {
		if _, err := Open(machine.Env{Size: 2}, cfg); err == nil || !strings.Contains(err.Error(), want) || errors.Is(err, machine.ErrNoDevice) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestQueuesFitTheAdapter(t *testing.T) {
	limits := verbs.Limits{SendQueue: 50, SharedQueue: 300, CompletionQueue: 500, MessageBytes: 1 << 20}
	for _, asked := range []machine.Tuning{{}, {Tokens: 1 << 20, MaxReceives: 1 << 20}, {Tokens: 2, Receives: 1 << 20}} {
		info := makePlan(limits, machine.Env{Size: 2, Tuning: asked}, 0, 1<<40).info
		if info.PeerDepth > 50 || info.MaxReceives > 300 || info.TotalDepth+info.MaxReceives+32 > 500 || info.MaxReceives < 200 {
			t.Errorf("asking for %+v gives %+v", asked, info)
		}
	}
	for memlock := int64(64 << 10); memlock < 1<<30; memlock *= 4 {
		d := makePlan(limits, machine.Env{Size: 2}, 0, memlock).info.Defaults
		if need := int64((d.Tokens+d.MaxReceives)*d.PacketBytes + 2*max(d.RingPeers, 0)*d.RingBytes); need > memlock/2 {
			t.Errorf("with a memlock limit of %d the defaults need %d: %+v", memlock, need, d)
		}
	}
}

func TestTenThousandPeersFit(t *testing.T) {
	env := machine.Env{Size: 10_001, LocalCPUs: make([]string, 128)}
	mlx5 := verbs.Limits{SendQueue: 32768, SharedQueue: 32767, CompletionQueue: 4 << 20, QueuePairs: 131072, MessageBytes: 1 << 30}
	if got := makePlan(mlx5, env, 0, rdma.Unlimited).pairLimit; got != 1023 {
		t.Errorf("128 processes that share 131072 queue pairs get %d each", got)
	}
	env.LocalCPUs = nil
	if got := makePlan(mlx5, env, 0, rdma.Unlimited).pairLimit; got != defaultPairs {
		t.Errorf("a process alone gets %d queue pairs", got)
	}
	e810 := mlx5
	e810.SharedQueue = 0
	for _, e810.CompletionQueue = range []int{1 << 12, 1 << 20} {
		for memlock := int64(256 << 10); memlock < 1<<40; memlock *= 16 {
			p := makePlan(e810, env, 0, memlock)
			if bytes := int64(p.pairLimit * p.shape.Receives * p.info.MaxPacket); bytes > min(memlock/4, 64<<20) || p.completions > e810.CompletionQueue {
				t.Errorf("with no shared queue and a memlock limit of %d, receives take %d: %+v", memlock, bytes, p)
			}
		}
	}
}
