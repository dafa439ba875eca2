//go:build ibverbs

package ibverbs

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/harness/testnet"
	"github.com/charmgo-hpc/charmgo/internal/transport/rdma"
	"github.com/charmgo-hpc/charmgo/machine"
	"github.com/charmgo-hpc/charmgo/machine/ibverbs/internal/verbs"
	"github.com/charmgo-hpc/charmgo/mempool"
)

// write moves some bytes from a to b, which is peer 1.
func write(t *testing.T, a, b *end, text string) {
	t.Helper()
	copy(a.memory, text)
	before := len(a.done)
	a.Post(a.to(1, b, machine.OpWrite, 1, len(text)))
	until(t, []*end{a, b}, func() bool { return len(a.done) > before || a.failures() != "" })
	if !bytes.HasPrefix(b.memory, []byte(text)) {
		t.Fatalf("wrote %q; failures: %s", b.memory[:len(text)], a.failures())
	}
}

func TestAFullPartitionIsUsed(t *testing.T) {
	NeedGuest(t)
	ports := scan()
	ports[0].PKeys = []rdma.PKey{{Index: 0, Value: 0x7fff}, {Index: 1, Value: 0x8005}, {Index: 2, Value: 0x8009}}
	for key, index := range map[int]int{0: 1, 9: 2} {
		a, b := pair(t, openerOn(ports, Config{PKey: key}, func(_ *verbs.Limits, s *strict) { s.pkeyIndex = index }))
		write(t, a, b, "in the partition")
	}
}

func TestTheSystemsTrafficClassIsUsed(t *testing.T) {
	const folder = "/sys/kernel/config/rdma_cm/rxe0"
	guestShell(t, "mount -t configfs none /sys/kernel/config; mkdir "+folder+"; echo 106 >"+folder+"/ports/1/default_roce_tos")
	t.Cleanup(func() {
		guestShell(t, "echo 0 >"+folder+"/ports/1/default_roce_tos; rmdir "+folder+"; umount /sys/kernel/config")
	})
	for given, want := range map[int]int{0: 106, 32: 32, -1: 0} {
		a, b := pair(t, opener(Config{TrafficClass: given}, func(_ *verbs.Limits, s *strict) { s.trafficClass = want }))
		write(t, a, b, "lossless")
	}
}

func TestASlowNeighbourIsWaitedFor(t *testing.T) {
	NeedGuest(t)
	a, b := pair(t, opener(Config{}, func(_ *verbs.Limits, s *strict) { s.unresolved = 2 }))
	write(t, a, b, "resolved")
	if got := a.count("route-retries"); got != 4 {
		t.Errorf("%d tries were repeated, want two of each call", got)
	}

	never := func(_ *verbs.Limits, s *strict) { s.unresolved = 1 << 30 }
	a = start(t, opener(Config{ConnectTimeout: time.Second}, never), "secret", "secret")[0]
	a.Connect(1)
	wantFailure(t, a, "peer 1", "no route to the peer's port", "timed out")
}

// stuck is an adapter whose neighbours do not answer until released is closed.
type stuck struct {
	queues
	released chan struct{}
}

func (s stuck) CreateAH(r rdma.Route) (verbs.AH, error) {
	<-s.released
	return s.queues.CreateAH(r)
}

func TestNoCallWaitsForANeighbour(t *testing.T) {
	NeedGuest(t)
	released := make(chan struct{})
	ends := start(t, opener(Config{}, func(_ *verbs.Limits, s *strict) { s.queues = stuck{s.queues, released} }), "secret", "secret")
	a, b := ends[0], ends[1]
	release := sync.OnceFunc(func() { close(released) })
	defer release() // Close waits for the call
	a.Connect(1)
	until(t, ends, a.Arm)
	release()
	a.Device.(*device).resolver.running.Wait()
	if len(a.wake) == 0 || a.Arm() {
		t.Error("the device may sleep, though it has a hello to send")
	}
	until(t, ends, func() bool { return len(a.connected)+len(b.connected) == 2 })
	write(t, a, b, "")
}

func TestAWantOfRoomWakesTheSleeper(t *testing.T) {
	ends := start(t, opener(Config{QueuePairs: 2}, nil), slices.Repeat([]string{"secret"}, 4)...)
	hub := ends[0]
	hub.Connect(1)
	hub.Connect(2)
	until(t, ends, func() bool { return len(hub.connected) == 2 && !hub.Device.(*device).ticking && hub.Arm() })
	for len(hub.wake) > 0 {
		<-hub.wake
	}
	if hub.Connect(3); len(hub.wake) == 0 && hub.Device.(*device).armed.Load() {
		t.Error("a queue pair must be closed, and nothing will poll")
	}
}

func TestOnlyRingsKeepStrictOrder(t *testing.T) {
	needAdapter(t)
	const region = mempool.RemoteRead | mempool.RemoteWrite | mempool.RemoteAtomic
	for _, cfg := range []Config{{}, {StrictOrder: true}} {
		var adapter *strict
		e := start(t, opener(cfg, func(_ *verbs.Limits, s *strict) { adapter = s }), "secret")[0]
		for access, want := range map[mempool.Access]bool{0: true, mempool.RemoteRead: true, region: true, mempool.RemoteWrite: false} {
			keys, err := e.Register(make([]byte, 64), access)
			if got := adapter.regions[uint32(keys.Local)].access&verbs.Relaxed != 0; err != nil || got != (want && !cfg.StrictOrder) {
				t.Errorf("%+v: access %d is relaxed: %v, %v", cfg, access, got, err)
			}
		}
	}
}

// Lazy work has no completion of its own, and must not keep its queue pair open.
func TestAQueuePairWithLazyWorkCloses(t *testing.T) {
	ends := start(t, opener(Config{QueuePairs: 2, StrictOrder: true}, nil), slices.Repeat([]string{"secret"}, 4)...)
	hub := ends[0]
	for round := range 2 {
		for peer := 1; peer < 4; peer++ {
			if round == 0 {
				hub.Connect(peer)
			}
			work := hub.to(peer, ends[peer], machine.OpWrite, uint64(3*round+peer), 8)
			work.Lazy = true
			until(t, ends, func() bool { return hub.Post(work) == machine.Pending })
		}
	}
	if !slices.Equal(hub.done, []uint64{1, 2, 3, 4}) || !slices.Equal(hub.connected, []int{1, 2, 3}) || hub.count("queue-pairs") != 2 {
		t.Errorf("completed %v, connected to %v: %v", hub.done, hub.connected, hub.Counters())
	}
}

func described(t *testing.T, dev machine.Device, err error) string {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	text := dev.(interface{ Describe() string }).Describe()
	if err := dev.Close(); err != nil {
		t.Error(err)
	}
	return text
}

func TestTheNearestAdapterIsUsed(t *testing.T) {
	JoinedAdapters(t)
	ports := scan()
	ports[0].CPUs, ports[1].CPUs = "0-7", "8-15"
	for rank, want := range []string{"adapter: near1", "adapter: near0"} {
		env := machine.Env{Size: 2, LocalCPUs: []string{"9", "2"}, LocalRank: rank}
		dev, err := openerOn(ports, Config{Device: "near0,near1"}, nil)(env)
		if got := described(t, dev, err); !strings.Contains(got, want) || strings.Contains(got, "also") {
			t.Errorf("process %d: want only %s, and got\n%s", rank, want, got)
		}
	}
}

func TestAnAdapterOnAnotherNetworkIsLeftAlone(t *testing.T) {
	SpareAdapter(t)("up")
	for name, env := range map[string]machine.Env{"alone": {Size: 2}, "second of two": {Size: 2, LocalCPUs: []string{"0", "0"}, LocalRank: 1}} {
		dev, err := Open(env, Config{})
		if got := described(t, dev, err); !strings.Contains(got, "adapter: rxe0") || !strings.Contains(got, "not used: rxe9") || strings.Contains(got, "also") {
			t.Errorf("%s: want only rxe0, and got\n%s", name, got)
		}
	}
}

// A meter counts the bytes of an adapter's reads and writes.
type meter struct {
	queues
	bytes *atomic.Int64
}

func (m meter) Post(requests []verbs.Request) error {
	for _, r := range requests {
		if r.Opcode == verbs.Read || r.Opcode == verbs.Write {
			m.bytes.Add(int64(r.Length))
		}
	}
	return m.queues.Post(requests)
}

func TestLargeTransfersAreStriped(t *testing.T) {
	SpareAdapter(t)("up")
	for _, tuning := range []machine.Tuning{{}, {WriteRendezvous: true, Tokens: 4}} {
		t.Run(fmt.Sprint("write ", tuning.WriteRendezvous), func(t *testing.T) {
			var moved [2]atomic.Int64
			opened := 0
			j := testnet.Start(t, 2, tuning, opener(Config{Stripe: true}, func(_ *verbs.Limits, s *strict) {
				s.queues = meter{s.queues, &moved[opened%2]}
				opened++
			}))
			from, to := j.Nodes[0], j.Nodes[1]
			send := func(size int) {
				data, want := testnet.Pattern(size, to.Received), to.Received+1
				from.Send(1, 0, data)
				for to.Received < want && len(j.Failed) == 0 {
					from.Poll()
					to.Poll()
				}
				if len(j.Failed) > 0 || !bytes.Equal(to.Inbox[want-1].Data, data) {
					t.Fatalf("a message of %d bytes is wrong", size)
				}
			}
			for began := time.Now(); j.Count("ibverbs.striped-requests") == 0; send(2 * smallestStripe) { // until the second adapter has connected
				if time.Since(began) > patience {
					t.Fatal("nothing is striped")
				}
			}
			for size, wantStriped := range map[int]bool{2*smallestStripe - 1: false, 2*smallestStripe + 1: true, 1<<20 + 4099: true} {
				before := [2]int64{moved[0].Load(), moved[1].Load()}
				send(size)
				first, second := moved[0].Load()-before[0], moved[1].Load()-before[1]
				if wantStriped && (second < int64(size)/2-4096 || first > int64(size)/2+8192) || !wantStriped && second > 0 {
					t.Errorf("of %d bytes, the adapters moved %d and %d", size, first, second)
				}
			}
		})
	}
}
