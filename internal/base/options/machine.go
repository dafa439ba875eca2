package options

import (
	"errors"
	"fmt"
	"math"

	"github.com/charmgo-hpc/charmgo/internal/base/ports"
)

const byTransport = "the transport's"

// Options of the machine layer. A zero leaves the choice to the device.
var (
	Device = Choice("+transport", Transport, []string{"auto", "shm", "tcp", "ibverbs", "ucx", "ofi"},
		"what carries messages between processes; auto is the fastest for each peer")
	NoShm           = Bool("+no-shm", Transport, "reach the processes of this host as those of others, not by shared memory")
	Checksum        = Bool("+checksum", Transport, "verify messages, puts and gets end to end, except direct copies to or from allocated memory over shm")
	PacketSize      = Size("+packet-size", Transport, 0, 512, 1<<20, "the largest packet, its header included").Shown(byTransport)
	RendezvousAbove = Size("+rendezvous-above", Transport, 0, 1, math.MaxInt, "a longer message is not cut into packets").Shown(byTransport)
	Rendezvous      = Choice("+rendezvous", Transport, []string{"auto", "read", "write"},
		"who moves a large message: the receiver reads or the sender writes; auto reads it in place over shm")
	Tokens      = Int("+tokens", Transport, 0, 2, 1<<20, "sends, reads and writes that a process may have outstanding").Shown(byTransport)
	Receives    = Int("+receives", Transport, 0, 1, 1<<20, "receive buffers posted at the start").Shown(byTransport)
	MaxReceives = Int("+max-receives", Transport, 0, 1, 1<<20, "receive buffers after growth under pressure").Shown(byTransport)
	PollBatch   = Int("+poll-batch", Transport, 0, 1, 4096, "completions taken in one poll").Shown(byTransport)
	RingPeers   = Int("+ring-peers", Transport, -1, 0, 4096, "the busiest N peers get an eager ring; 0 turns rings off").Shown(byTransport)
	RingSize    = Size("+ring-size", Transport, 0, 1<<10, 1<<30, "the size of an eager ring, rounded up to a power of two").Shown(byTransport)
	RingMessage = Size("+ring-message", Transport, 0, 1, 1<<16-1, "the longest message that goes by eager ring").Shown(byTransport)
	RingAfter   = Int("+ring-after", Transport, 0, 1, 512, "packets from a peer before it is offered an eager ring").Shown(byTransport)
	HighWater   = Size("+high-water", Transport, 4<<20, 1, math.MaxInt, "unsent bytes for one peer above which a send waits")

	PoolSlab   = Size("+pool-slab", Memory, 1<<20, 4<<10, 1<<30, "the most memory that is cut into small buffers at once")
	PoolIdle   = Size("+pool-idle", Memory, 0, 1, math.MaxInt, "free buffer memory that each PE may keep, and the process too").Shown("32M, and in the process more for a while")
	PoolLocked = Size("+pool-locked", Memory, 0, 1, math.MaxInt, "memory that may be registered with an RDMA device").Shown("half of ulimit -l")
	PoolCheck  = Bool("+pool-check", Memory, "overwrite freed buffers, to expose a borrowed slice that is kept too long")
)

// Ports confines all listening.
var Ports = Custom("++ports", Transport, "LOW-HIGH", ports.Range{}, ports.Parse,
	"listen only on these TCP ports, for a firewall; a host needs one for each process, or two with +monitor").Alias("+ports").Shown("any")

// PortsFor returns the range of ++ports for the devices of a host with so many processes. It leaves
// out the ports that +monitor names.
func PortsFor(s *Set, processes int) ports.Range {
	if first := Monitor.In(s).Port; first != 0 {
		return Ports.In(s).Without(first, processes)
	}
	return Ports.In(s)
}

// ExplainPorts adds what a job needs on a host to an error that wraps [ports.ErrFull].
func ExplainPorts(err error, s *Set, host string, processes int) error {
	if !errors.Is(err, ports.ErrFull) {
		return err
	}
	each := 1
	if Monitor.Given(s) {
		each++
	}
	return fmt.Errorf("%w on %s, where this job needs %d: %d for each of its %d processes there; widen the range, or end what else uses it",
		err, host, each*processes, each, processes)
}
