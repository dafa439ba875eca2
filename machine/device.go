package machine

import (
	"errors"
	"net/netip"
	"time"

	"github.com/rs/zerolog"

	"github.com/charmgo-hpc/charmgo/internal/base/ports"
	"github.com/charmgo-hpc/charmgo/mempool"
)

// A Device moves bytes between processes and reports completions. It knows no
// protocol. Delivery is reliable, in any order unless a method says otherwise.
//
// A [Layer] calls one method at a time, from any goroutine, and none may block.
// The exception is Register, with the Release of what it returns: those may run
// concurrently with everything but Close.
type Device interface {
	// Info describes the device. It does not change.
	Info() Info
	// Card returns what other processes need to reach this one. It is not empty.
	Card() []byte
	// Start hands over every process's card, by rank; that of a process without
	// this device is nil. Peers may connect before it is called.
	Start(cards [][]byte, events Events) error
	// Reaches reports whether the device can serve a peer that has a card. Both
	// sides must give the same answer.
	Reaches(peer int) bool
	// Connect starts to connect, and is followed by Events.Connected or Events.Failed.
	// It is called at most once for a peer, which may be doing the same.
	Connect(peer int)
	// Register prepares memory for use in a [Work]. If the limit on locked memory
	// is in the way, the error wraps [syscall.ENOMEM]. Memory that peers may write but
	// not read is a ring: what CanSignal and CanPoll say of order need hold only there.
	mempool.Registrar
	// Post starts work, or holds it until Flush. It keeps no pointer to w, and
	// reports no event.
	Post(w *Work) Status
	// Flush starts whatever Post has held.
	Flush()
	// Poll reports a batch of events, and whether anything happened.
	Poll() bool
	// Arm asks for one call of Events.Wake as soon as Poll has something to do, or
	// work that was Busy may succeed. It returns false if that may be so already.
	Arm() bool
	// Counters returns the device's own statistics.
	Counters() []Counter
	// Close ends the device's goroutines, its use of posted memory, and every
	// registration that is left. Release does nothing afterwards.
	Close() error
}

// ErrNoDevice is wrapped by the error of opening a device whose hardware is absent,
// as opposed to present but unusable.
var ErrNoDevice = errors.New("no such device")

// A Mapper is a [Device] that shares memory with peers connected with [CanMap].
type Mapper interface {
	// Map returns size bytes of the peer's pool, from a [mempool.Buffer.Offset].
	// They stay mapped until Close. It may be called from an event.
	Map(peer int, offset, size uint64, writable bool) ([]byte, error)
	// Nudge wakes the peer if it is armed. It follows an atomic store to mapped memory.
	Nudge(peer int)
}

// Events is how a [Device] reports. Only Wake and Failed may be called outside
// Poll, and those from any goroutine. No event calls back into the device, but
// for Mapper.Map.
type Events interface {
	// Connected says that work may be posted to peer, whichever side started. It
	// comes once. Packets from peer may come before it.
	Connected(peer int, can Capability)
	// Packet delivers an [OpSend] from the device's own memory. data is 8-byte
	// aligned, and valid during the call.
	Packet(peer int, data []byte)
	// Filled delivers an [OpSend] of size bytes in the memory of the [OpReceive] id.
	Filled(id uint64, peer, size int)
	// Signaled says that all the data of peer's next [OpWriteSignal] has landed. If
	// that used up an [OpReceive], id names it; otherwise id is 0.
	Signaled(id uint64, peer int)
	// Place announces an [OpStream], and returns the size bytes that it is to fill,
	// or nil to refuse, after which the device reads no more from peer.
	Place(peer int, head []byte, size uint64) []byte
	// Placed says that the memory last returned by Place for peer is full.
	Placed(peer int)
	// Done completes Pending work other than an OpReceive.
	Done(id uint64)
	// Failed reports a lost peer or failed work. peer is -1 if no peer is to blame.
	Failed(peer int, err error)
	// Wake answers Arm. A call that was not asked for is harmless.
	Wake()
}

// Env is what a device is opened with.
type Env struct {
	Rank, Size int
	Secret     []byte     // the job's; a peer proves it before its bytes are decoded
	ListenIP   netip.Addr // loopback in a one-host job
	Ports      PortRange  // on which a device may listen for TCP
	Pool       *mempool.Pool
	Tuning     Tuning // what the user asked for; a zero field leaves the choice to the device
	Log        zerolog.Logger

	// LocalCPUs has the CPUs of each process of this host, in Linux's form, as in
	// "0-7,16", so that they can share out its adapters. This one's are at LocalRank.
	// It may be empty.
	LocalCPUs []string
	LocalRank int

	// HostTimeout is how long a peer's host may be unreachable before the device
	// reports it as Failed. 0 leaves that to the system.
	HostTimeout time.Duration
}

// A PortRange is the ports from its field Low to its field High. The zero one is any port.
type PortRange ports.Range

// Info holds a device's limits, which a [Layer] never exceeds, and its preferences.
type Info struct {
	Name string

	MaxPacket   int // bytes in an OpSend; at least MinPacket
	MaxTransfer int // bytes in a read or a write
	PeerDepth   int // Pending work for one peer; 0 is no limit, otherwise at least 2
	TotalDepth  int // Pending work for all peers, not counting receives; 0 is no limit, otherwise at least 2
	MaxReceives int // Pending OpReceives; 0 if the device brings its own memory and calls Events.Packet

	Registers bool // Work.Data must be registered
	Pins      bool // registered memory counts against the limit on locked memory

	Defaults Tuning // for fields that the user left zero

	SendCost, PollCost time.Duration // rough processor time of a small send and an empty poll
}

// MinPacket is the smallest packet size that the protocols can work with, and
// MaxKey the longest remote key that they can carry.
const (
	MinPacket = 512
	MaxKey    = MinPacket - 64
)

// A Capability is a set of things that a connection can do besides [OpSend]. A
// [Layer] supplies over messages what is missing.
type Capability uint8

// The capabilities.
const (
	CanRead    Capability = 1 << iota // OpRead
	CanWrite                          // OpWrite
	CanSignal                         // OpWriteSignal; writes to one peer land in the order posted
	CanPoll                           // as for CanSignal, and the bytes of a write land in order of address
	CanAtomics                        // OpFetchAdd and OpCompareSwap, atomic against the target's processors too
	CanStream                         // OpStream
	CanMap                            // the methods of Mapper
)

// An Op is a kind of [Work].
type Op uint8

// The operations. A read, write or atomic is done when it has taken effect at the
// target, and a send or stream when Data may be reused.
const (
	OpSend        Op = iota // send Data, which is not empty, as one packet
	OpReceive               // offer Data for one packet from any peer; always Pending
	OpStream                // send Head, then Data of any size, to Events.Place
	OpRead                  // fill Data from Addr
	OpWrite                 // store Data at Addr
	OpWriteSignal           // as OpWrite, then Events.Signaled at the peer
	OpFetchAdd              // add Operand to the word at Addr; Data gets its 8 old bytes
	OpCompareSwap           // store Operand at Addr if Compare is there; Data gets its 8 old bytes
)

// Work is one operation for a [Device].
type Work struct {
	Op Op
	// Lazy allows the completion to wait for that of later work to the same peer
	// that is not lazy.
	Lazy bool
	Peer int
	ID   uint64 // names the work in its completion; not 0

	Data  []byte
	Local uint64 // the Registration.Local that covers Data, if Info.Registers
	Head  []byte // OpStream: at most 64 bytes, a multiple of 8, valid during Post

	// Brief says that the Data of an OpStream is valid only during Post, and that
	// Prefix, which is too, comes before it in the stream.
	Brief  bool
	Prefix []byte

	Addr uint64 // an address in the peer
	Key  []byte // the peer's Registration.Remote that covers Addr, valid during Post

	Operand, Compare uint64
}

// A Status is the outcome of [Device.Post].
type Status uint8

// The outcomes. Work that fails is Pending, and reported by Events.Failed.
const (
	Done    Status = iota // complete, and no event follows
	Pending               // Data belongs to the device until the completion
	Busy                  // not started; post it again after a Poll
)

// A Counter is one named statistic.
type Counter struct {
	Name  string
	Value uint64
}

// Tuning holds the thresholds of the protocols. A zero field takes the device's
// default, and a device's limits cap them all.
type Tuning struct {
	PacketBytes     int  // the largest packet, its header included
	RendezvousBytes int  // a longer message is lent, streamed, read or written, not cut into packets
	WriteRendezvous bool // the sender writes a large message; by default the receiver reads it
	NoLending       bool // a peer that could read a large message in place copies it instead
	Tokens          int  // outstanding work, for all peers of a device
	Receives        int  // receive buffers posted at first
	MaxReceives     int  // the most that they grow to
	PollBatch       int  // completions taken in one poll
	RingPeers       int  // peers that get an eager ring; negative for none
	RingBytes       int  // the size of a ring
	RingMessage     int  // the longest message that goes by ring
	RingAfter       int  // packets from a peer before it is offered a ring
	HighWaterBytes  int  // unsent bytes for one peer above which Port.Throttle is true
	LockedBytes     int  // registered memory on a device that pins it; by default half of the system's limit
	Checksum        bool // verify every message end to end
}
