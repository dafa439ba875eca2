package fabric

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"time"

	"github.com/charmgo-hpc/charmgo/machine"
	"github.com/charmgo-hpc/charmgo/mempool"
)

// A Library is a communication library with tagged messages and remote memory
// access, which makes connections and controls flow by itself. Its methods, and
// the function that Register returns, are called one at a time.
type Library interface {
	Traits() Traits
	// Connect makes the peer with the given Traits.Card addressable.
	Connect(peer int, card []byte) error
	Register(mem []byte, access mempool.Access) (keys mempool.Registration, end func() error, err error)
	// Post starts ops. It moves those that must wait to the front, and counts them.
	Post(ops []*Op) (left int)
	// Poll fills done with ops that have ended, well or badly. active says that
	// the library did something, such as serving a peer's read.
	Poll(done []*Op) (n int, active bool, err error)
	// Explain describes the failure of an op.
	Explain(op *Op) error
	// Arm reports whether it is safe to sleep on Traits.FD.
	Arm() bool
	// Stop abandons the ops that are unfinished, which are among all.
	Stop(all []Op) error
	// Close follows Stop and the end of every registration.
	Close() error
}

// Traits describe a [Library] once it is open.
type Traits struct {
	Name        string
	Description string // lines of "name: value", for a bug report
	Card        []byte
	Can         machine.Capability
	MaxTransfer int
	MaxReceives int
	TagMask     uint64 // the bits of a tag that are carried
	Pins        bool
	OverSockets bool // it uses no adapter
	FD          int  // or -1, if the library can only be polled
	// ConnectTimeout bounds the time for which Post may refuse all work for a peer.
	ConnectTimeout time.Duration
}

// A library has timers of its own, and work that is refused, that no descriptor
// tells of. So a sleep is bounded, and the bound doubles while nothing happens.
const (
	shortestNap = 500 * time.Microsecond
	longestNap  = 128 * time.Millisecond
)

type device struct {
	env      machine.Env
	traits   Traits
	info     machine.Info
	events   machine.Events
	cards    [][]byte
	tag      uint64
	registry Registry

	mu      sync.Mutex // lets Register run beside the rest
	library Library

	memory           []byte
	ops              []Op
	fresh            int // ops from here on have never been used, nor their pages touched
	free, held, done []*Op

	peers   map[int]*peer
	arrived []*peer // connected, and not yet announced

	watcher *Watcher
	timer   *time.Timer
	nap     time.Duration

	calls, posts, completions uint64
}

type peer struct {
	rank    int
	err     error     // from connecting
	pending int       // work, whether the library has taken it or not
	stuck   time.Time // since when it has taken none
	lost    bool
}

// ListenIP returns the address for a library's sockets: by default, loopback.
func ListenIP(env machine.Env) netip.Addr {
	return cmp.Or(env.ListenIP, netip.AddrFrom4([4]byte{127, 0, 0, 1}))
}

// NewDevice returns the device around an open library, which it closes.
func NewDevice(env machine.Env, library Library) (machine.Device, error) {
	t := library.Traits()
	tokens := max(cmp.Or(env.Tuning.Tokens, 256), 2)
	receives := min(cmp.Or(env.Tuning.MaxReceives, max(env.Tuning.Receives, 512)), t.MaxReceives)
	d := &device{
		env: env, traits: t, library: library, peers: map[int]*peer{},
		done: make([]*Op, cmp.Or(env.Tuning.PollBatch, 32)),
		info: machine.Info{
			Name: t.Name, MaxPacket: min(t.MaxTransfer, 64<<10), MaxTransfer: min(t.MaxTransfer, 1<<30),
			PeerDepth: min(tokens, 64), TotalDepth: tokens, MaxReceives: receives, Registers: true, Pins: t.Pins,
			Defaults: machine.Tuning{PacketBytes: 8 << 10, RendezvousBytes: 32 << 10, Tokens: tokens, Receives: min(64, receives), MaxReceives: receives},
			SendCost: time.Microsecond, PollCost: 200 * time.Nanosecond,
		},
	}
	mac := hmac.New(sha256.New, env.Secret)
	mac.Write([]byte("fabric tag"))
	d.tag = binary.LittleEndian.Uint64(mac.Sum(nil))&t.TagMask&^rankMask | uint64(env.Rank)

	var err error
	if d.ops, d.memory, err = mapOps(tokens + receives); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

func (d *device) Info() machine.Info { return d.info }

// Card leads with the capabilities, so that both ends can agree on them.
func (d *device) Card() []byte { return append([]byte{byte(d.traits.Can)}, d.traits.Card...) }

func (d *device) Start(cards [][]byte, events machine.Events) (err error) {
	d.cards, d.events = cards, events
	d.timer = time.AfterFunc(shortestNap, events.Wake)
	if d.traits.FD >= 0 {
		d.watcher, err = Watch(d.traits.FD, func() bool {
			events.Wake()
			return false
		})
	}
	return err
}

func (d *device) Reaches(rank int) bool { return len(d.cards[rank]) > 1 }

func (d *device) Connect(rank int) {
	if d.peers[rank] != nil {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	p := &peer{rank: rank, err: d.library.Connect(rank, d.cards[rank][1:])}
	d.peers[rank], d.arrived = p, append(d.arrived, p)
}

func (d *device) Register(mem []byte, access mempool.Access) (mempool.Registration, error) {
	return d.registry.Add(mem, func() (mempool.Registration, func() error, error) {
		d.mu.Lock()
		defer d.mu.Unlock()
		keys, end, err := d.library.Register(mem, access)
		return keys, func() error {
			d.mu.Lock()
			defer d.mu.Unlock()
			return end()
		}, err
	})
}

var kinds = [...]int32{
	machine.OpSend: opSend, machine.OpReceive: opReceive, machine.OpRead: opRead,
	machine.OpWrite: opWrite, machine.OpFetchAdd: opFetchAdd, machine.OpCompareSwap: opCompareSwap,
}

func (d *device) Post(w *machine.Work) machine.Status {
	var op *Op
	if n := len(d.free); n > 0 {
		op, d.free = d.free[n-1], d.free[:n-1]
	} else if d.fresh < len(d.ops) {
		op = &d.ops[d.fresh]
		d.fresh++
	} else {
		return machine.Busy
	}
	op.id, op.kind, op.peer, op.tag, op.Status = w.ID, kinds[w.Op], int32(w.Peer), d.tag, 0
	op.data, op.size, op.local = Address(w.Data), uint64(len(w.Data)), w.Local
	op.addr, op.operand, op.compare = w.Addr, w.Operand, w.Compare
	copy(op.key[:], w.Key)
	d.held = append(d.held, op)
	d.posts++
	if w.Op != machine.OpReceive {
		d.peers[w.Peer].pending++
	}
	return machine.Pending
}

func (d *device) Flush() {
	if len(d.held) == 0 {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.calls++
	d.held = d.held[:d.library.Post(d.held)]
}

func (d *device) Poll() bool {
	d.mu.Lock()
	d.calls++
	n, active, err := d.library.Poll(d.done)
	d.mu.Unlock()

	d.completions += uint64(n)
	for _, op := range d.done[:n] {
		d.complete(op)
	}
	if lost := (*machine.PeerError)(nil); errors.As(err, &lost) {
		d.lose(lost.Peer, lost.Err)
	} else if err != nil {
		d.events.Failed(-1, err)
	}
	active = active || n > 0 || len(d.arrived) > 0
	for _, p := range d.arrived {
		if p.err != nil {
			d.lose(p.rank, p.err)
		} else {
			d.events.Connected(p.rank, d.traits.Can&machine.Capability(d.cards[p.rank][0]))
		}
	}
	d.arrived = d.arrived[:0]
	if d.retry(); active {
		d.nap = 0
	}
	return active
}

func (d *device) complete(op *Op) {
	d.free = append(d.free, op)
	rank := int(op.peer)
	if op.kind == opReceive {
		rank = int(op.tag & rankMask)
	}
	switch {
	case op.Status != 0 && op.kind == opReceive:
		d.events.Failed(-1, fmt.Errorf("receive: %w", d.explain(op)))
	case op.Status != 0:
		d.lose(rank, d.explain(op))
	case op.kind != opReceive:
		p := d.peers[rank]
		p.pending, p.stuck = p.pending-1, time.Time{}
		d.events.Done(op.id)
	case rank >= len(d.cards) || !d.Reaches(rank):
		d.events.Failed(-1, fmt.Errorf("a packet from process %d, which is not in the job", rank))
	default:
		d.Connect(rank)
		d.events.Filled(op.id, rank, int(op.size))
	}
}

func (d *device) explain(op *Op) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.library.Explain(op)
}

// retry posts again what the library would not take. If it has none of a peer's
// work and still takes none, it is trying to connect, and would try for ever.
func (d *device) retry() {
	if d.Flush(); len(d.held) == 0 || d.held[0].kind == opReceive {
		return
	}
	p, refused := d.peers[int(d.held[0].peer)], 0
	for _, op := range d.held {
		if int(op.peer) == p.rank {
			refused++
		}
	}
	switch {
	case refused < p.pending:
	case p.stuck.IsZero():
		p.stuck = time.Now()
	case time.Since(p.stuck) > d.traits.ConnectTimeout:
		d.lose(p.rank, fmt.Errorf("no connection after %v: the peer is dead, or the fabric does not lead to it", d.traits.ConnectTimeout))
	}
}

func (d *device) lose(rank int, err error) {
	if p := d.peers[rank]; !p.lost {
		p.lost = true
		d.events.Failed(rank, err)
	}
}

func (d *device) Arm() bool {
	if len(d.arrived) > 0 {
		return false
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.calls++
	if !d.library.Arm() {
		return false
	}
	if d.watcher != nil {
		d.watcher.Arm()
	}
	if d.nap = min(max(2*d.nap, shortestNap), longestNap); d.watcher == nil || len(d.held) > 0 {
		d.nap = shortestNap
	}
	d.timer.Reset(d.nap)
	return true
}

func (d *device) Counters() []machine.Counter {
	return []machine.Counter{
		{Name: "connections", Value: uint64(len(d.peers))},
		{Name: "operations", Value: d.posts},
		{Name: "completions", Value: d.completions},
		{Name: "cgo-calls", Value: d.calls},
		{Name: "registrations", Value: d.registry.Made()},
	}
}

func (d *device) Close() error {
	if d.library == nil {
		return nil
	}
	d.watcher.Close()
	if d.timer != nil {
		d.timer.Stop()
	}
	err := errors.Join(d.library.Stop(d.ops[:d.fresh]), d.registry.Close(), d.library.Close(), Unmap(d.memory))
	d.library = nil
	return err
}
