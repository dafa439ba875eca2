//go:build ibverbs

package ibverbs

import (
	"cmp"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/transport/fabric"
	"github.com/charmgo-hpc/charmgo/internal/transport/rdma"
	"github.com/charmgo-hpc/charmgo/machine"
	"github.com/charmgo-hpc/charmgo/machine/ibverbs/internal/verbs"
	"github.com/charmgo-hpc/charmgo/mempool"
)

// Config overrides what [Open] would choose. Its zero value overrides nothing.
type Config struct {
	Device         string
	Port           int
	GIDIndex       *int
	MTU            int // in bytes
	ServiceLevel   int
	TrafficClass   int
	AckTimeout     int           // each of 7 tries waits 4.096 µs × 2^AckTimeout
	ConnectTimeout time.Duration // for a peer's answer to the handshake
}

// queues is the part of an adapter that has limits, so that tests can assert them.
type queues interface {
	CreateQueues(completions, receives int) error
	CreateReliable(sends, inlineBytes int) (*verbs.QP, error)
	WritesInOrder(*verbs.QP) bool
	Register(addr uint64, n int, access verbs.Access) (verbs.MR, error)
	Deregister(verbs.MR) error
	Post([]verbs.Request) error
	Poll(refill []verbs.Receive, out []verbs.Completion) (int, error)
}

type device struct {
	env      machine.Env
	info     machine.Info
	port     rdma.Port
	local    rdma.Local
	adapter  *verbs.Adapter
	queues   queues
	events   machine.Events
	registry fabric.Registry
	counts   counts

	cards       [][]byte
	conns       map[int]*conn
	byQPN       map[uint32]*conn
	byQPNWrites sync.Mutex // also held to read byQPN outside the layer's calls
	handshaker  handshaker
	inlineBytes int // to ask of the next queue pair

	held        []verbs.Request // for Flush to post
	outstanding int             // requests, held or posted, whose completion has not been seen
	refill      []verbs.Receive // to be posted with a later poll
	posted      int             // receives in the shared queue
	batch       []verbs.Completion
	taken       int // completions in batch that are yet to be reported

	notices     *fabric.Watcher // of the completion channel
	asyncEvents *fabric.Watcher // of asynchronous events
	armed       atomic.Bool     // a Wake will follow the next completion
	quiet       bool            // the completion queue was empty after arming, and nothing was sent since
	broken      bool
}

type counts struct {
	cgoCalls, requests, inline, signaled, receives, completions, emptyPolls, sleeps uint64
}

// Open opens the best port that cfg allows. Its error says what to fix.
func Open(env machine.Env, cfg Config) (machine.Device, error) {
	return open(env, cfg, func(a *verbs.Adapter) queues { return a })
}

func open(env machine.Env, cfg Config, wrap func(*verbs.Adapter) queues) (machine.Device, error) {
	tuning := rdma.Tuning{MTU: cfg.MTU, ServiceLevel: cfg.ServiceLevel, TrafficClass: cfg.TrafficClass, Timeout: cfg.AckTimeout}
	if err := tuning.Check(); err != nil {
		return nil, err
	}
	choice, err := choose(cfg)
	if err != nil {
		return nil, err
	}
	adapter, err := verbs.Open(choice.Port.Device, choice.Port.Number)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", choice.Port, err)
	}
	d := &device{
		env: env, port: choice.Port, adapter: adapter, queues: wrap(adapter),
		conns: map[int]*conn{}, byQPN: map[uint32]*conn{}, inlineBytes: wantedInlineBytes,
	}
	d.handshaker.timeout = cmp.Or(cfg.ConnectTimeout, time.Minute)
	if err := d.prepare(choice.GID, tuning); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", d.port, err), d.Close())
	}
	env.Log.Debug().Stringer("port", d.port).Stringer("gid", choice.GID).Uint16("mtu", d.local.MTU).
		Int("tokens", d.info.TotalDepth).Int("receives", d.info.MaxReceives).Msg("opened ibverbs")
	return d, nil
}

func choose(cfg Config) (rdma.Choice, error) {
	ports, known := rdma.Scan(os.DirFS("/")), verbs.Names()
	for i, p := range ports {
		if p.Inaccessible == nil && !slices.Contains(known, p.Device) {
			ports[i].Inaccessible = errors.New("libibverbs has no provider for it")
		}
	}
	wish := rdma.Wish{Device: cfg.Device, Port: cfg.Port, GIDIndex: rdma.AnyGID}
	if cfg.GIDIndex != nil {
		wish.GIDIndex = *cfg.GIDIndex
	}
	choice, err := rdma.Choose(ports, wish)
	if errors.Is(err, rdma.ErrNoDevice) {
		err = fmt.Errorf("%w: %w", machine.ErrNoDevice, err)
	}
	return choice, err
}

func (d *device) prepare(gid rdma.GID, tuning rdma.Tuning) error {
	limits := d.adapter.Limits
	mtu, err := tuning.PortMTU(limits.MTUCode)
	if err != nil {
		return err
	}
	hellos := helloSlots(d.env.Size)
	d.info = describe(limits, d.env.Tuning, 2*hellos, rdma.Memlock())
	d.batch = make([]verbs.Completion, min(cmp.Or(d.env.Tuning.PollBatch, d.info.Defaults.PollBatch), verbs.MaxBatch))
	if err := d.queues.CreateQueues(d.info.TotalDepth+d.info.MaxReceives+2*hellos, d.info.MaxReceives); err != nil {
		return explainQueue(err)
	}
	if err := d.openHandshaker(hellos); err != nil {
		return err
	}
	d.local = rdma.Local{
		Address: rdma.Address{
			GID: gid.Raw, GIDType: gid.Type, QPN: d.handshaker.qp.Number, LID: d.port.LID, MTU: mtu,
			Link: d.port.Link, Global: limits.NeedsGRH, Reads: uint8(min(limits.ResponderReads, maxReads)),
			CoherentAtomics: limits.CoherentAtomics,
		},
		Tuning: tuning, Port: d.port.Number, GIDIndex: gid.Index, InitiatorReads: limits.InitiatorReads,
	}
	rand.Read(d.local.Nonce[:])
	_, err = d.local.PathTo(d.local.Address)
	return err
}

func (d *device) Info() machine.Info { return d.info }

func (d *device) Card() []byte { return d.local.Marshal() }

func (d *device) Start(cards [][]byte, events machine.Events) error {
	d.cards = cards
	d.events = events
	for peer, card := range cards {
		if _, _, err := d.pathTo(peer); card != nil && err != nil {
			d.env.Log.Warn().Err(err).Int("peer", peer).Msg("ibverbs cannot reach every process")
			break
		}
	}
	return d.watch()
}

func (d *device) Reaches(peer int) bool {
	_, _, err := d.pathTo(peer)
	return err == nil
}

func (d *device) pathTo(peer int) (rdma.Address, rdma.Path, error) {
	address, err := rdma.ParseAddress(d.cards[peer])
	if err != nil {
		return address, rdma.Path{}, err
	}
	path, err := d.local.PathTo(address)
	return address, path, err
}

func (d *device) Register(mem []byte, access mempool.Access) (mempool.Registration, error) {
	rights := verbs.LocalWrite
	if access&mempool.RemoteRead != 0 {
		rights |= verbs.RemoteRead
	}
	if access&mempool.RemoteWrite != 0 {
		rights |= verbs.RemoteWrite
	}
	if access&mempool.RemoteAtomic != 0 && d.adapter.Limits.Atomics {
		rights |= verbs.RemoteAtomic
	}
	return d.registry.Add(mem, func() (mempool.Registration, func() error, error) {
		mr, err := d.queues.Register(fabric.Address(mem), len(mem), rights)
		keys := mempool.Registration{Local: uint64(mr.LKey), Remote: binary.LittleEndian.AppendUint32(nil, mr.RKey)}
		return keys, func() error { return d.queues.Deregister(mr) }, err
	})
}

func (d *device) Counters() []machine.Counter {
	return []machine.Counter{
		{Name: "queue-pairs", Value: uint64(len(d.byQPN))},
		{Name: "work-requests", Value: d.counts.requests},
		{Name: "inline-requests", Value: d.counts.inline},
		{Name: "signaled-requests", Value: d.counts.signaled},
		{Name: "receives-posted", Value: d.counts.receives},
		{Name: "completions", Value: d.counts.completions},
		{Name: "cgo-calls", Value: d.counts.cgoCalls},
		{Name: "empty-polls", Value: d.counts.emptyPolls},
		{Name: "sleeps", Value: d.counts.sleeps},
		{Name: "registrations", Value: d.registry.Made()},
	}
}

func (d *device) Close() error {
	if d.adapter == nil {
		return nil
	}
	d.notices.Close()
	d.asyncEvents.Close()
	errs := []error{d.handshaker.close()}
	for _, c := range d.conns {
		errs = append(errs, c.close())
	}
	errs = append(errs, d.registry.Close(), fabric.Unmap(d.handshaker.memory), d.adapter.Close())
	d.adapter = nil
	d.broken = true
	return errors.Join(errs...)
}

// fail reports a fault of the device as a whole.
func (d *device) fail(err error) {
	if !d.broken {
		d.broken = true
		d.events.Failed(-1, fmt.Errorf("%s: %w", d.port, err))
	}
}

// lose reports a fault of one connection.
func (d *device) lose(c *conn, err error) {
	if !c.lost {
		c.lost = true
		d.events.Failed(c.peer, fmt.Errorf("%s: %w", d.port, err))
	}
}
