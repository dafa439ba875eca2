package machine_test

import (
	"encoding/binary"
	"fmt"
	"runtime"
	"sync"
	"testing"

	"github.com/charmgo-hpc/charmgo/internal/base/ring"
	"github.com/charmgo-hpc/charmgo/internal/harness/testnet"
	"github.com/charmgo-hpc/charmgo/machine"
	"github.com/charmgo-hpc/charmgo/machine/shm"
	"github.com/charmgo-hpc/charmgo/machine/tcp"
	"github.com/charmgo-hpc/charmgo/mempool"
)

type device struct {
	name string
	open testnet.Opener
}

func devices() []device {
	all := []device{{"tcp", tcp.Open}}
	if runtime.GOOS == "linux" {
		all = append(all, device{"shm", shm.Open})
	}
	return all
}

// An echo sends back a copy of each message, as a method that borrows its argument would.
type echo struct {
	*machine.Port
	cache *mempool.Cache
	peer  int
	small []byte
	large *mempool.Buffer
	got   bool
}

func newEcho(n *testnet.Node) *echo {
	e := &echo{cache: n.Cache, peer: 1 - n.Rank}
	e.Port = n.Layer.NewPort(n.Cache, e)
	return e
}

func (e *echo) Packet(_ int, data []byte)       { e.small, e.got = append(e.small[:0], data...), true }
func (e *echo) Buffer(_ int, b *mempool.Buffer) { e.large, e.got = b, true }

func (e *echo) reply() {
	if e.got = false; e.large == nil {
		e.Send(e.peer, 0, e.small)
		return
	}
	e.SendParts(e.peer, 0, e.large.Bytes()[:32], e.large.Bytes()[32:])
	e.cache.Put(e.large)
	e.large = nil
}

func (e *echo) rally(rounds int) {
	for range rounds {
		for spins := 1; !e.got; spins++ {
			if e.Poll(); spins%4096 == 0 {
				runtime.Gosched()
			}
		}
		e.reply()
	}
}

// both runs work for two processes, of which the one that ends first keeps polling.
func both(poll [2]func() bool, work func(rank int)) {
	var running sync.WaitGroup
	through := [2]chan struct{}{make(chan struct{}), make(chan struct{})}
	for rank := range 2 {
		running.Go(func() {
			work(rank)
			for close(through[rank]); ; runtime.Gosched() {
				select {
				case <-through[1-rank]:
					return
				default:
					poll[rank]()
				}
			}
		})
	}
	running.Wait()
}

func BenchmarkPingPong(b *testing.B) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4))
	for _, dev := range devices() {
		for _, size := range []int{32, 48, 1024, 8192, 64<<10 + 32, 1<<20 + 32} {
			b.Run(fmt.Sprintf("%s/%d", dev.name, size), func(b *testing.B) {
				j := testnet.Start(b, 2, machine.Tuning{}, dev.open)
				e := [2]*echo{newEcho(j.Nodes[0]), newEcho(j.Nodes[1])}
				poll := [2]func() bool{e[0].Poll, e[1].Poll}
				e[0].Send(1, 0, make([]byte, size))
				both(poll, func(rank int) { e[rank].rally(50) })
				b.ReportAllocs()
				b.ResetTimer()
				both(poll, func(rank int) { e[rank].rally(b.N/2 + 1) })
				b.StopTimer()
			})
		}
	}
}

// BenchmarkPut is one way of a ping-pong by writes to memory that the other side watches.
func BenchmarkPut(b *testing.B) {
	if runtime.GOOS != "linux" {
		b.Skip("shared memory needs Linux")
	}
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4))
	j := testnet.Start(b, 2, machine.Tuning{}, shm.Open)
	var regions [2]*machine.Region
	for rank, n := range j.Nodes {
		regions[rank] = allocate(b, n, 64)
	}
	j.Run(func(n *testnet.Node) {
		n.Wait(func() bool {
			finished, _ := n.Write(regions[1-n.Rank].Handle(), 0, nil, nil, machine.Notify{})
			return finished
		})
	})
	b.ResetTimer()
	both([2]func() bool{j.Nodes[0].Poll, j.Nodes[1].Poll}, func(rank int) {
		n, h, src := j.Nodes[rank], regions[1-rank].Handle(), make([]byte, 8)
		mine := ring.Word(regions[rank].Bytes(), 0)
		for i := range uint64(b.N/2 + 1) {
			for mine.Load() < i+uint64(rank) {
			}
			binary.NativeEndian.PutUint64(src, i+1)
			if _, err := n.Write(h, 0, src, nil, machine.Notify{}); err != nil {
				panic(err)
			}
		}
	})
	b.StopTimer()
}

func allocate(t testing.TB, n *testnet.Node, size int) *machine.Region {
	r, err := n.Layer.Allocate(size)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// BenchmarkOverhead is a small send and its delivery on one processor, so that no
// cache line moves.
func BenchmarkOverhead(b *testing.B) {
	if runtime.GOOS != "linux" {
		b.Skip("shared memory needs Linux")
	}
	j := testnet.Start(b, 2, machine.Tuning{}, shm.Open)
	e := [2]*echo{newEcho(j.Nodes[0]), newEcho(j.Nodes[1])}
	e[1].Send(0, 0, make([]byte, 32))
	both([2]func() bool{e[0].Poll, e[1].Poll}, func(rank int) { e[rank].rally(50) })
	for i := 0; b.Loop(); i++ {
		e[i%2].rally(1)
	}
}

func BenchmarkEmptyPoll(b *testing.B) {
	for _, dev := range devices() {
		b.Run(dev.name, func(b *testing.B) {
			j := testnet.Start(b, 2, machine.Tuning{RingAfter: 1}, dev.open)
			j.Run(func(n *testnet.Node) { n.Send(1-n.Rank, 0, nil); n.Await(1) })
			for b.Loop() {
				j.Nodes[0].Poll()
			}
		})
	}
}

// BenchmarkHuge is one message of 64 MiB, written by its sender and read by its receiver.
func BenchmarkHuge(b *testing.B) {
	data := make([]byte, 64<<20)
	for _, dev := range append(devices(), device{"fabric", testnet.Fabric(rdma)}) {
		b.Run(dev.name, func(b *testing.B) {
			j := testnet.Start(b, 2, machine.Tuning{LockedBytes: 1 << 30}, dev.open)
			sender, receiver := j.Nodes[0], j.Nodes[1]
			receiver.OnMessage = func(_ int, got []byte) { copy(data, got) }
			carry := func() {
				want := receiver.Received + 1
				for sender.Send(1, 0, data); receiver.Received < want; runtime.Gosched() {
					sender.Poll()
					receiver.Poll()
				}
				receiver.Advance()
				sender.Advance()
			}
			carry()
			slabs := j.Count("pool.slabs")
			for b.Loop() {
				carry()
			}
			b.ReportMetric(float64(j.Count("pool.slabs")-slabs)/float64(b.N), "slabs/op")
		})
	}
}
