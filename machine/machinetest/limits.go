package machinetest

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/charmgo-hpc/charmgo/internal/base/ring"
	"github.com/charmgo-hpc/charmgo/machine"
	"github.com/charmgo-hpc/charmgo/mempool"
)

// wrapper passes everything on, with the methods of a Mapper.
type wrapper struct {
	machine.Device
	machine.Mapper
}

func wrap(dev machine.Device) wrapper {
	mapper, _ := dev.(machine.Mapper)
	return wrapper{dev, mapper}
}

// CheckLimits returns dev with every call and event checked against the contract
// of [machine.Device] and against dev's own Info. A software device forgives
// overruns that hardware does not. report is called for each breach.
func CheckLimits(dev machine.Device, report func(error)) machine.Device {
	return &checker{wrapper: wrap(dev), info: dev.Info(), report: report,
		peers: map[int]*peerState{}, pending: map[uint64]int{}, memory: map[*mempool.Registration][]byte{}}
}

type checker struct {
	wrapper
	info     machine.Info
	report   func(error)
	calls    atomic.Int32
	polling  bool
	peers    map[int]*peerState
	pending  map[uint64]int // the peer of each work, or -1 for a receive
	inFlight int
	receives int

	mu     sync.Mutex
	memory map[*mempool.Registration][]byte
}

type peerState struct {
	dialed, connected bool
	can               machine.Capability
	inFlight          int
}

func (c *checker) require(ok bool, format string, args ...any) {
	if !ok {
		c.report(fmt.Errorf(c.info.Name+": "+format, args...))
	}
}

func (c *checker) enter(method string) {
	c.require(c.calls.Add(1) == 1, "%s overlaps another call", method)
}

func (c *checker) leave() { c.calls.Add(-1) }

func (c *checker) peer(rank int) *peerState {
	if c.peers[rank] == nil {
		c.peers[rank] = &peerState{}
	}
	return c.peers[rank]
}

func (c *checker) Start(cards [][]byte, events machine.Events) error {
	return c.Device.Start(cards, checkedEvents{events, c})
}

func (c *checker) Connect(peer int) {
	c.enter("Connect")
	defer c.leave()
	c.require(!c.peer(peer).dialed, "a second Connect to %d", peer)
	c.peer(peer).dialed = true
	c.Device.Connect(peer)
}

func (c *checker) Register(mem []byte, access mempool.Access) (mempool.Registration, error) {
	c.require(len(mem) > 0, "an empty registration")
	inner, err := c.Device.Register(mem, access)
	if err != nil {
		return inner, err
	}
	c.require(len(inner.Remote) <= machine.MaxKey, "a key of %d bytes", len(inner.Remote))
	c.mu.Lock()
	defer c.mu.Unlock()
	c.memory[&inner] = mem
	outer := inner
	outer.Release = func() {
		c.mu.Lock()
		c.require(c.memory[&inner] != nil, "a second Release")
		delete(c.memory, &inner)
		c.mu.Unlock()
		if inner.Release != nil {
			inner.Release()
		}
	}
	return outer, nil
}

func (c *checker) registered(w *machine.Work) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for reg, mem := range c.memory {
		at := ring.Address(w.Data) - ring.Address(mem)
		if reg.Local == w.Local && at < uint64(len(mem)) && at+uint64(len(w.Data)) <= uint64(len(mem)) {
			return true
		}
	}
	return false
}

// needs holds the capabilities of which each operation needs one.
var needs = [...]machine.Capability{
	machine.OpStream: machine.CanStream, machine.OpRead: machine.CanRead,
	machine.OpWrite: machine.CanWrite | machine.CanSignal | machine.CanPoll, machine.OpWriteSignal: machine.CanSignal,
	machine.OpFetchAdd: machine.CanAtomics, machine.OpCompareSwap: machine.CanAtomics,
}

func under(n, limit int) bool { return limit == 0 || n < limit }

func (c *checker) Post(w *machine.Work) machine.Status {
	c.enter("Post")
	defer c.leave()
	_, reused := c.pending[w.ID]
	c.require(w.ID != 0 && !reused, "work with the id %d", w.ID)
	c.require(len(w.Data) > 0, "work %d with no data", w.Op)
	c.require(!c.info.Registers || c.registered(w), "work %d on memory that is not registered", w.Op)
	id, peer := w.ID, w.Peer
	if w.Op == machine.OpReceive {
		c.require(c.receives < c.info.MaxReceives, "more than %d receives", c.info.MaxReceives)
		c.require(c.Device.Post(w) == machine.Pending, "a receive that is not pending")
		c.receives++
		c.pending[id] = -1
		return machine.Pending
	}
	p := c.peer(peer)
	c.require(p.connected, "work for %d, which is not connected", peer)
	c.require(w.Op == machine.OpSend || p.can&needs[w.Op] != 0, "work %d without the capability", w.Op)
	c.require(under(p.inFlight, c.info.PeerDepth), "more than %d works for one peer", c.info.PeerDepth)
	c.require(under(c.inFlight, c.info.TotalDepth), "more than %d works", c.info.TotalDepth)
	switch w.Op {
	case machine.OpSend:
		c.require(len(w.Data) <= c.info.MaxPacket, "a packet of %d bytes", len(w.Data))
	case machine.OpStream:
		c.require(len(w.Head) <= 64 && len(w.Head)%8 == 0, "a head of %d bytes", len(w.Head))
	case machine.OpFetchAdd, machine.OpCompareSwap:
		c.require(len(w.Data) == 8 && w.Addr%8 == 0, "an atomic of %d bytes at %#x", len(w.Data), w.Addr)
	default:
		c.require(len(w.Data) <= c.info.MaxTransfer, "a transfer of %d bytes", len(w.Data))
	}
	status := c.Device.Post(w)
	if status == machine.Pending {
		c.pending[id] = peer
		p.inFlight++
		c.inFlight++
	}
	return status
}

func (c *checker) Flush() {
	c.enter("Flush")
	defer c.leave()
	c.Device.Flush()
}

func (c *checker) Arm() bool {
	c.enter("Arm")
	defer c.leave()
	return c.Device.Arm()
}

func (c *checker) Poll() bool {
	c.enter("Poll")
	defer c.leave()
	c.polling = true
	defer func() { c.polling = false }()
	return c.Device.Poll()
}

type checkedEvents struct {
	machine.Events
	c *checker
}

func (e checkedEvents) Connected(peer int, can machine.Capability) {
	p := e.c.peer(peer)
	e.c.require(e.c.polling && !p.connected, "Connected(%d) again, or outside Poll", peer)
	p.connected = true
	p.can = can
	e.Events.Connected(peer, can)
}

func (e checkedEvents) Packet(peer int, data []byte) {
	e.c.require(e.c.polling && ring.Address(data)%8 == 0, "a packet that is not aligned, or outside Poll")
	e.Events.Packet(peer, data)
}

func (e checkedEvents) Filled(id uint64, peer, size int) {
	e.complete(id, true)
	e.Events.Filled(id, peer, size)
}

func (e checkedEvents) Signaled(id uint64, peer int) {
	if id != 0 {
		e.complete(id, true)
	}
	e.Events.Signaled(id, peer)
}

func (e checkedEvents) Done(id uint64) {
	e.complete(id, false)
	e.Events.Done(id)
}

func (e checkedEvents) complete(id uint64, receive bool) {
	c := e.c
	peer, ok := c.pending[id]
	c.require(c.polling && ok && receive == (peer < 0), "a completion of %d, which is not pending, or outside Poll", id)
	delete(c.pending, id)
	if receive {
		c.receives--
	} else {
		c.inFlight--
		c.peer(peer).inFlight--
	}
}
