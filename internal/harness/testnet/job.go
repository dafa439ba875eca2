// Package testnet runs several machine layers in one process, for tests, and has
// an RDMA adapter made of memory for them to run on.
package testnet

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/charmgo-hpc/charmgo/internal/launch/auth"
	"github.com/charmgo-hpc/charmgo/machine"
	"github.com/charmgo-hpc/charmgo/mempool"
)

// hangGuard is long enough for an emulated processor.
const hangGuard = 2 * time.Minute

// An Opener makes one process's device. It may return nil for none.
type Opener = func(machine.Env) (machine.Device, error)

// A Job is a set of connected layers.
type Job struct {
	T      testing.TB
	Nodes  []*Node
	Failed chan error // what any layer has passed to Fail
}

// A Node is a layer with one port, whose sink is the node.
type Node struct {
	*machine.Port
	Job   *Job
	Rank  int
	Layer *machine.Layer
	Pool  *mempool.Pool
	Cache *mempool.Cache

	Received int
	// OnMessage sees each message. If nil, they collect in Inbox.
	OnMessage func(lane int, data []byte)
	Inbox     []Message
	// Hold keeps delivered buffers in Held.
	Hold bool
	Held []*mempool.Buffer

	stop <-chan struct{}
}

// A Message is a copy of what arrived.
type Message struct {
	Lane int
	Data []byte
}

// Start opens size layers, each with the given devices, until the test ends.
func Start(t testing.TB, size int, tuning machine.Tuning, devices ...Opener) *Job {
	t.Helper()
	j, err := TryStart(t, size, tuning, devices...)
	if err != nil {
		t.Fatal(err)
	}
	return j
}

// TryStart is Start for a job that may fail to open, in all its processes.
func TryStart(t testing.TB, size int, tuning machine.Tuning, devices ...Opener) (*Job, error) {
	j := &Job{T: t, Failed: make(chan error, size)}
	t.Cleanup(j.Close)
	secret := auth.NewSecret()
	configs := make([]machine.Config, size)
	cards, errs := make([][]byte, size), make([]error, size)
	var carded, opened sync.WaitGroup
	carded.Add(size)
	for rank := range size {
		n := &Node{Job: j, Rank: rank, Pool: mempool.New(mempool.Config{Shared: true})}
		j.Nodes = append(j.Nodes, n)
		cfg := &configs[rank]
		cfg.Env = machine.Env{Rank: rank, Size: size, Secret: secret[:], Pool: n.Pool, Tuning: tuning, Log: zerolog.Nop()}
		cfg.Fail = func(err error) { j.Failed <- err }
		for _, open := range devices {
			dev, err := open(cfg.Env)
			if err != nil {
				return nil, err
			}
			if dev != nil {
				cfg.Devices = append(cfg.Devices, dev)
			}
		}
		if len(cfg.Devices) == 1 && cfg.Devices[0].Info().Name == fabricName {
			// A polled ring is all that orders a write before its note, and the race detector
			// sees no order that comes from mapped memory.
			n.Pool.Close()
			n.Pool = mempool.New(mempool.Config{Heap: true})
			cfg.Pool = n.Pool
		}
		n.Cache = n.Pool.NewCache()
	}
	for rank, n := range j.Nodes {
		arrive := sync.OnceFunc(carded.Done)
		configs[rank].Exchange = func(card []byte) ([][]byte, error) {
			cards[rank] = card
			arrive()
			carded.Wait()
			return cards, nil
		}
		opened.Go(func() {
			defer arrive()
			if n.Layer, errs[rank] = machine.Open(configs[rank]); n.Layer != nil {
				n.Port = n.Layer.NewPort(n.Cache, n)
			}
		})
	}
	opened.Wait()
	for _, err := range errs {
		if err != nil {
			return nil, err
		}
	}
	return j, nil
}

// Close ends the job, and fails the test for any failure that it has not taken.
func (j *Job) Close() {
	open := slices.DeleteFunc(slices.Clone(j.Nodes), func(n *Node) bool { return n.Layer == nil })
	for _, n := range open {
		n.Layer.Stop()
	}
	for _, n := range open {
		if err := n.Layer.Close(); err != nil {
			j.T.Errorf("closing process %d: %v", n.Rank, err)
		}
	}
	for _, n := range j.Nodes {
		n.Pool.Close()
	}
	for len(j.Failed) > 0 {
		j.T.Error(<-j.Failed)
	}
}

// Run calls work for every node at once. Each goes on polling until all are through.
func (j *Job) Run(work func(n *Node)) {
	j.T.Helper()
	var left atomic.Int32
	var running sync.WaitGroup
	left.Store(int32(len(j.Nodes)))
	stop := make(chan struct{})
	halt := sync.OnceFunc(func() { close(stop) })
	for _, n := range j.Nodes {
		n.stop = stop
		running.Go(func() {
			defer halt()
			if work(n); left.Add(-1) > 0 {
				n.Wait(func() bool { return false })
			}
		})
	}
	var err error
	select {
	case <-stop:
	case err = <-j.Failed:
	case <-time.After(hangGuard):
		err = fmt.Errorf("the job hangs; process 0 has\n%v", j.Nodes[0].Layer.Stats())
	}
	halt()
	if running.Wait(); err != nil {
		j.T.Fatal(err)
	}
}

// Wait polls until done, and sleeps whenever it can, so a lost wake-up is a hang.
// If the run is abandoned it ends the goroutine.
func (n *Node) Wait(done func() bool) {
	for !done() {
		if n.Poll() || done() || !n.Layer.Arm() || done() {
			n.yield()
			continue
		}
		select {
		case <-n.Layer.Wake():
		case <-n.stop:
			runtime.Goexit()
		}
	}
}

// Spin polls until done, and never sleeps.
func (n *Node) Spin(done func() bool) {
	for !done() {
		n.Poll()
		n.yield()
	}
}

func (n *Node) yield() {
	select {
	case <-n.stop:
		runtime.Goexit()
	default:
		Yield()
	}
}

// Yield gives way to other goroutines, and now and then to the network poller and
// to other threads, which a processor that always has work does not run.
func Yield() {
	if rand.N(32) == 0 {
		time.Sleep(time.Microsecond)
	}
	runtime.Gosched()
}

// Await waits until count messages have arrived in all.
func (n *Node) Await(count int) { n.Wait(func() bool { return n.Received >= count }) }

// Next waits for the oldest message in the inbox, and removes it.
func (n *Node) Next() Message {
	n.Wait(func() bool { return len(n.Inbox) > 0 })
	m := n.Inbox[0]
	n.Inbox = n.Inbox[1:]
	return m
}

// Packet is part of machine.Sink.
func (n *Node) Packet(lane int, data []byte) {
	if n.Received++; n.OnMessage != nil {
		n.OnMessage(lane, data)
	} else {
		n.Inbox = append(n.Inbox, Message{lane, slices.Clone(data)})
	}
}

// Buffer is part of machine.Sink.
func (n *Node) Buffer(lane int, b *mempool.Buffer) {
	if n.Packet(lane, b.Bytes()); n.Hold {
		n.Held = append(n.Held, b)
	} else {
		n.Cache.Put(b)
	}
}

// Count returns one of the node's counters.
func (n *Node) Count(name string) uint64 {
	v, ok := n.Layer.Stats().Value(name)
	if !ok {
		n.Job.T.Errorf("there is no counter %s", name)
	}
	return v
}

// Count returns a counter summed over the job.
func (j *Job) Count(name string) (sum uint64) {
	for _, n := range j.Nodes {
		sum += n.Count(name)
	}
	return sum
}

// noise has a length that shares no factor with a packet's or a page's.
var noise = func() []byte {
	data := make([]byte, 65_521)
	rand.NewChaCha8([32]byte{}).Read(data) //nolint:errcheck // it cannot fail
	return data
}()

// pieces calls do with each part of the pattern of that size and seed.
func pieces(size, seed int, do func(at int, piece []byte)) {
	from := (seed*7919 + size%len(noise)) % len(noise)
	for at := 0; at < size; from = 0 {
		piece := noise[from:][:min(len(noise)-from, size-at)]
		do(at, piece)
		at += len(piece)
	}
}

// Fill gives data bytes that depend on their place, their number and a seed.
func Fill(data []byte, seed int) []byte {
	pieces(len(data), seed, func(at int, piece []byte) { copy(data[at:], piece) })
	return data
}

// Pattern returns new bytes from Fill.
func Pattern(size, seed int) []byte { return Fill(make([]byte, size), seed) }

// Matches reports whether data is as Fill leaves it.
func Matches(data []byte, seed int) bool {
	ok := true
	pieces(len(data), seed, func(at int, piece []byte) { ok = ok && bytes.HasPrefix(data[at:], piece) })
	return ok
}
