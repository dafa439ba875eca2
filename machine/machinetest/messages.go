package machinetest

import (
	"errors"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/base/ring"
	"github.com/charmgo-hpc/charmgo/internal/harness/testnet"
	"github.com/charmgo-hpc/charmgo/machine"
	"github.com/charmgo-hpc/charmgo/mempool"
)

// verify makes n check each message: its bytes follow from its size and its lane.
func (s *suite) verify(n *testnet.Node, also func(lane int)) {
	n.OnMessage = func(lane int, data []byte) {
		if !testnet.Matches(data, lane) {
			s.Errorf("process %d: the %d bytes of lane %d are wrong", n.Rank, len(data), lane)
		}
		if len(data) > 0 && ring.Address(data)%8 != 0 {
			s.Errorf("process %d: a message of %d bytes is not aligned", n.Rank, len(data))
		}
		if also != nil {
			also(lane)
		}
	}
}

// send uses each form in turn, by the lane.
func send(n *testnet.Node, peer, lane, size int) {
	if lane%3 == 1 {
		b := n.Cache.Get(size)
		testnet.Fill(b.Bytes(), lane)
		n.SendBuffer(peer, lane, b)
		return
	}
	data := testnet.Pattern(size, lane)
	if head := min(size, lane%50); lane%3 == 2 {
		n.SendParts(peer, lane, data[:head], data[head:])
	} else {
		n.Send(peer, lane, data)
	}
	clear(data)
}

// pingPong bounces small messages between two processes without sleep, so that each
// gets a ring if the device can have one.
func (s *suite) pingPong(n *testnet.Node, peer, rounds int) {
	for range rounds {
		want := n.Received + 1
		if n.Rank < peer {
			send(n, peer, 0, 8)
		}
		n.Spin(func() bool { return n.Received >= want })
		if n.Rank > peer {
			send(n, peer, 0, 8)
		}
	}
}

func around(edges ...int) (sizes []int) {
	for _, edge := range edges {
		sizes = append(sizes, max(edge-1, 0), edge, edge+1)
	}
	return sizes
}

func (s *suite) sizes() {
	read := setting{name: "read", tuning: machine.Tuning{NoLending: true}}
	write := setting{name: "write", tuning: machine.Tuning{WriteRendezvous: true, Checksum: true}}
	cut := setting{name: "small packets", tuning: machine.Tuning{PacketBytes: machine.MinPacket, RendezvousBytes: 3000}}
	s.each(2, []setting{plain, checksummed, read, write, cut, sendOnly}, func(s *suite, j *testnet.Job) {
		t := j.Nodes[0].Layer.Tuning(1)
		sizes := around(1, 56, t.RingMessage, t.PacketBytes-12, t.PacketBytes-8, 2*(t.PacketBytes-32), t.RendezvousBytes, 64<<10)
		if most := s.info.MaxTransfer; most > 0 && most <= 4<<20 {
			sizes = append(sizes, around(most, 2*most)...)
		}
		sizes = append(sizes, scaled(5<<20)+3)
		j.Run(func(n *testnet.Node) {
			s.verify(n, nil)
			s.pingPong(n, 1-n.Rank, 2*t.RingAfter+8)
			before := n.Received
			for i, size := range sizes {
				if n.Rank == 0 {
					send(n, 1, 1<<16-1-i, size)
				}
				n.Spin(func() bool { return n.Received > before+i })
				if n.Rank == 1 {
					send(n, 0, i, size)
				}
			}
		})
		streamed := s.has(machine.CanStream)
		lent := !streamed && s.has(machine.CanMap) && !t.NoLending && !t.WriteRendezvous
		written := !streamed && !lent && s.has(machine.CanWrite) && (t.WriteRendezvous || !s.has(machine.CanRead))
		s.used(j, "packets.sent", true)
		s.used(j, "ring.received", s.hasRings())
		s.used(j, "large.streamed", streamed)
		s.used(j, "large.lent", lent)
		s.used(j, "large.write", written)
		s.used(j, "large.read", !streamed && !lent && !written && s.has(machine.CanRead))
	})
}

func (s *suite) firstUse() {
	for range scaled(10) {
		j := s.start(5, plain)
		j.Run(func(n *testnet.Node) {
			s.verify(n, nil)
			if n.Rank < 4 { // all four at once, and the fifth never
				for peer := range 4 {
					send(n, peer, peer, 100)
				}
				n.Await(4)
			}
		})
		for _, n := range j.Nodes {
			if got, want := n.Count("messages.connections"), uint64(3*(1-n.Rank/4)); got != want {
				s.Errorf("process %d has %d connections, want %d", n.Rank, got, want)
			}
		}
		j.Close()
	}
}

// sleep sends to a process that is surely asleep, also once it has a ring.
func (s *suite) sleep() {
	s.start(2, plain).Run(func(n *testnet.Node) {
		s.verify(n, nil)
		for round := range scaled(10) {
			s.pingPong(n, 1-n.Rank, 40)
			for _, size := range []int{8, 100_000} {
				want := n.Received + 1
				if n.Rank == 0 {
					time.Sleep(time.Millisecond)
					send(n, 1, round, size)
				}
				n.Await(want)
				if n.Rank == 1 {
					send(n, 0, round, size)
				}
			}
		}
	})
}

func mixedSize(r *rand.Rand) int {
	return r.IntN(1 << []int{4, 6, 6, 8, 10, 10, 13, 15, 17}[r.IntN(9)])
}

// allToAll checks that every message arrives once, and right.
func (s *suite) allToAll(j *testnet.Job, count int) {
	j.Run(func(n *testnet.Node) {
		seen := map[int]bool{}
		s.verify(n, func(lane int) {
			if seen[lane] {
				s.Errorf("process %d got message %d twice", n.Rank, lane)
			}
			seen[lane] = true
		})
		r := rand.New(rand.NewPCG(uint64(n.Rank), 2))
		for i := range count {
			for peer := range j.Nodes {
				send(n, peer, n.Rank*count+i, mixedSize(r))
				n.Wait(func() bool { return !n.Throttle(peer) })
			}
			if r.IntN(4) == 0 {
				n.Poll()
			}
		}
		n.Await(len(j.Nodes) * count)
	})
}

func (s *suite) flood() {
	written, cut := starved, starved
	written.name = "starved, writing"
	written.tuning.WriteRendezvous = true
	written.tuning.Checksum = true
	cut.name = "starved, send only"
	cut.faults.Without = everything
	least := setting{name: "least", tuning: machine.Tuning{Tokens: 2, Receives: 1, MaxReceives: 1, PollBatch: 1, NoLending: true}}
	s.each(4, []setting{plain, starved, written, cut, least}, func(s *suite, j *testnet.Job) {
		t := j.Nodes[0].Layer.Tuning(1)
		s.allToAll(j, scaled(min(20*t.Tokens, 150)))
		for _, n := range j.Nodes {
			if peak := n.Count("tokens.peak"); peak > uint64(t.Tokens) {
				s.Errorf("%d works were outstanding, with %d tokens", peak, t.Tokens)
			}
			if buffers := n.Count("receives.buffers"); buffers > uint64(t.MaxReceives) {
				s.Errorf("%d receive buffers, with a limit of %d", buffers, t.MaxReceives)
			}
		}
	})
}

// ports has several goroutines of each process send and poll at once.
func (s *suite) ports() {
	const ports = 3
	count := scaled(200)
	j := s.start(2, plain)
	var received atomic.Int64
	j.Run(func(n *testnet.Node) {
		var running sync.WaitGroup
		defer running.Wait()
		for i := range ports {
			pe := *n
			pe.Cache = n.Pool.NewCache()
			pe.Port = n.Layer.NewPort(pe.Cache, &pe)
			s.verify(&pe, func(int) { received.Add(1) })
			running.Go(func() {
				r := rand.New(rand.NewPCG(uint64(i), 3))
				for lane := range count {
					send(&pe, 1-n.Rank, lane, mixedSize(r))
					pe.Advance()
				}
				pe.Spin(func() bool { return received.Load() == int64(2*ports*count) })
			})
		}
	})
}

// forward passes one counted buffer to two peers, of which one passes it on.
func (s *suite) forward() {
	s.start(3, plain).Run(func(n *testnet.Node) {
		const size = 100_000
		s.verify(n, nil)
		switch n.Rank {
		case 0:
			b := n.Cache.Get(size)
			testnet.Fill(b.Bytes(), 7)
			b.Retain()
			n.SendBuffer(1, 7, b)
			n.SendBuffer(2, 7, b)
		case 1:
			n.Hold = true
			n.Await(1)
			n.SendBuffer(2, 7, n.Held[0])
		case 2:
			n.Await(2)
		}
	})
}

func (s *suite) backPressure() {
	const size, highWater = 40_000, 200_000
	tight := setting{tuning: machine.Tuning{HighWaterBytes: highWater, Receives: 8, MaxReceives: 8}}
	j := s.start(2, tight)
	j.Run(func(n *testnet.Node) { s.verify(n, nil); s.pingPong(n, 1-n.Rank, 1) })

	// Process 1 is not polling, so its sender is soon held back.
	sender, sent := j.Nodes[0], 0
	for ; !sender.Throttle(1); sent++ {
		if sent*size > 1<<30 {
			s.Fatal("a gigabyte was sent to a process that takes nothing")
		}
		send(sender, 1, 2, size)
		sender.Poll()
	}

	// Both flood, and neither frees what it gets.
	count := scaled(100)
	j.Run(func(n *testnet.Node) {
		n.Hold = true
		for range count {
			n.Wait(func() bool { return !n.Throttle(1 - n.Rank) })
			send(n, 1-n.Rank, 1+n.Rank, size)
		}
		n.Await(1 + count + n.Rank*sent)
	})
	if peak := sender.Count("messages.peak-unsent-bytes"); peak > highWater+size+1024 {
		s.Errorf("%d bytes were unsent, with a high-water mark of %d", peak, highWater)
	}
}

func (s *suite) fullRing() {
	const count = 100
	j := s.start(2, setting{tuning: machine.Tuning{RingBytes: 1024}})
	j.Run(func(n *testnet.Node) {
		s.verify(n, nil)
		s.pingPong(n, 1-n.Rank, 200)
		if n.Rank == 0 {
			for lane := range count {
				send(n, 1, lane, 200)
			}
			return
		}
		n.Spin(func() bool { return n.Received == 200+count })
	})
	// Process 1 is not polling now. A ring that was paused for its sleep takes nothing.
	sender := j.Nodes[0]
	before := sender.Count("ring.sent")
	for lane := range count {
		send(sender, 1, lane, 200)
	}
	if got := sender.Count("ring.sent") - before; got > 1024/200 {
		s.Errorf("a ring of 1024 bytes took %d messages of 200", got)
	}
	if s.has(machine.CanMap) {
		s.used(j, "ring.full", true)
	}
	j.Run(func(n *testnet.Node) { n.Await(200 + n.Rank*2*count) })
	if s.hasRings() && j.Nodes[0].Count("ring.sent") <= 1024/64 {
		s.Error("the ring did not go round")
	}
}

// busiestPeer has one ring for two senders, which take turns at being busy.
func (s *suite) busiestPeer() {
	j := s.start(3, setting{tuning: machine.Tuning{RingPeers: 1, RingAfter: 4}})
	for _, busy := range []int{1, 2, 1} {
		before := j.Nodes[busy].Count("ring.sent")
		var through atomic.Bool
		j.Run(func(n *testnet.Node) {
			s.verify(n, nil)
			switch n.Rank {
			case 0:
				for answered := n.Received; !through.Load(); {
					n.Spin(func() bool { return n.Received > answered || through.Load() })
					if n.Received > answered {
						answered++
						send(n, busy, 0, 8)
					}
				}
			case busy:
				for round := 0; round < 20 || s.hasRings() && n.Count("ring.sent") < before+20; round++ {
					want := n.Received + 1
					send(n, 0, 0, 8)
					n.Spin(func() bool { return n.Received == want })
				}
				through.Store(true)
			}
		})
	}
	if opened := j.Nodes[0].Count("ring.opened"); s.hasRings() && opened != 3 {
		s.Errorf("a ring was opened %d times for 3 turns", opened)
	}
}

// steadyState checks that traffic, once under way, needs no new memory.
func (s *suite) steadyState() {
	write := setting{name: "write", tuning: machine.Tuning{WriteRendezvous: true}}
	s.each(2, []setting{plain, write}, func(s *suite, j *testnet.Job) {
		const rounds = 60
		j.Run(func(n *testnet.Node) {
			s.verify(n, nil)
			for round := range rounds {
				if n.Rank == 0 {
					send(n, 1, round, 70_000)
				}
				n.Await(round + 1)
				if n.Rank == 1 {
					send(n, 0, round, 70_000)
				}
			}
		})
		for _, name := range []string{"pool.registrations", "pool.slabs"} {
			if got := j.Nodes[0].Count(name); got > rounds/4 {
				s.Errorf("%s is %d after %d messages each way", name, got, rounds)
			}
		}
	})
}

// repeatedLarge checks the same of messages that are larger than any of the pool's bins.
func (s *suite) repeatedLarge() {
	const expiry = 5 * time.Second // of a free slab
	settings := []setting{{name: "write", tuning: machine.Tuning{WriteRendezvous: true}}, plain}
	if testing.Short() {
		settings = settings[:1]
	}
	s.each(2, settings, func(s *suite, j *testnet.Job) {
		size := hugeBytes + 1<<20
		if s.info.Registers && !testing.Short() {
			size = 33 << 20 // more than the pool keeps for ever
		}
		var made [2]int32
		began := time.Now()
		for round := range made {
			j.Run(func(n *testnet.Node) {
				s.verify(n, nil)
				before := n.Pool.Stats()
				if n.Rank == 0 {
					send(n, 1, 1, size-1000*round)
				} else {
					n.Await(round + 1)
				}
				n.Wait(func() bool { return inUse(n.Pool.Stats()) < inUse(before)+hugeBytes })
			})
			made[round] = s.hugeRegistrations.Load()
		}
		released := j.Count("pool.released")
		if released > 0 && time.Since(began) > expiry {
			s.Skip("the messages were too far apart to count as repeated")
		}
		if released > 0 || made[1] != made[0] {
			s.Errorf("%d registrations after one message, %d after two, and %d slabs released", made[0], made[1], released)
		}
	})
}

func inUse(pool mempool.Stats) uint64 { return pool.Bytes - pool.IdleBytes }

func (s *suite) lowMemlock() {
	budget := setting{name: "budget", tuning: machine.Tuning{LockedBytes: 160 << 10, NoLending: true}}
	refused := setting{name: "refused", tuning: machine.Tuning{NoLending: true}, faults: Faults{Registrations: 2}}
	writing := setting{name: "refused, writing", tuning: machine.Tuning{WriteRendezvous: true}, faults: Faults{Registrations: 3}}
	s.each(2, []setting{budget, refused, writing}, func(s *suite, j *testnet.Job) { s.allToAll(j, scaled(150)) })
}

// failure polls the nodes until a layer fails.
func (s *suite) failure(j *testnet.Job, nodes []*testnet.Node, meanwhile func()) error {
	for deadline := time.Now().Add(2 * time.Minute); len(j.Failed) == 0; testnet.Yield() {
		if time.Now().After(deadline) {
			s.Fatal("no failure was reported")
		}
		for _, n := range nodes {
			n.Poll()
		}
		meanwhile()
	}
	return <-j.Failed
}

func (s *suite) checksum() {
	for _, size := range []int{0, 100, 15_000, 100_000} {
		j := s.start(2, setting{tuning: machine.Tuning{Checksum: true}, faults: Faults{Corrupt: 1}})
		j.Nodes[1].OnMessage = func(int, []byte) { s.Errorf("a corrupt message of %d bytes was delivered", size) }
		send(j.Nodes[0], 1, 0, size)
		if err := s.failure(j, j.Nodes, func() {}); !strings.Contains(err.Error(), "checksum") {
			s.Errorf("a corrupt message of %d bytes gave: %v", size, err)
		}
		j.Close()
	}
}

func (s *suite) deadPeer() {
	j := s.start(2, plain)
	j.Run(func(n *testnet.Node) { s.verify(n, nil); s.pingPong(n, 1-n.Rank, 1) })
	if err := j.Nodes[1].Layer.Close(); err != nil {
		s.Fatal(err)
	}
	n := j.Nodes[0]
	err := s.failure(j, j.Nodes, func() {
		if !n.Throttle(1) {
			send(n, 1, 0, 2000)
		}
	})
	if lost := new(machine.PeerError); !errors.As(err, &lost) || lost.Peer != 1 {
		s.Errorf("the error does not name process 1: %v", err)
	}
}
