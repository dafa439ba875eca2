//go:build ibverbs

package ibverbs

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/transport/fabric"
	"github.com/charmgo-hpc/charmgo/internal/transport/rdma"
	"github.com/charmgo-hpc/charmgo/machine"
	"github.com/charmgo-hpc/charmgo/machine/ibverbs/internal/verbs"
)

// queues is the part of an adapter in which adapters differ, so that tests can play others.
type queues interface {
	CreateQueues(completions, receives int) error
	CreateDatagram(sends, receives, pkeyIndex int) (*verbs.QP, error)
	CreateReliable(verbs.Shape) (*verbs.QP, error)
	CreateAH(rdma.Route) (verbs.AH, error)
	Connect(q *verbs.QP, path rdma.Path, psn, remoteQPN, remotePSN uint32) error
	Destroy(*verbs.QP) error
	WritesInOrder(*verbs.QP) bool
	Register(addr uint64, n int, access verbs.Access) (verbs.MR, error)
	Deregister(verbs.MR) error
	Post([]verbs.Request) error
	PostDatagram(r verbs.Request, to verbs.AH, qpn uint32) error
	Poll(refill []verbs.Receive, out []verbs.Completion) (int, error)
}

// A device is one port of one adapter.
type device struct {
	plan
	env        machine.Env
	cfg        Config
	extra      bool // it carries only stripes of large reads and writes
	probing    bool // it is open only to see whether it reaches another adapter
	choice     rdma.Choice
	passedOver []error // for Describe
	local      rdma.Local
	adapter    *verbs.Adapter
	queues     queues
	events     machine.Events
	registry   fabric.Registry
	counts     counts

	cards       [][]byte
	conns       map[int]*conn
	byQPN       map[uint32]*conn
	byQPNWrites sync.Mutex // also held to read byQPN outside the layer's calls
	handshaker  handshaker
	resolver    resolver
	board       *rdma.Switchboard
	ticker      *time.Timer
	ticking     bool        // ticker is set, or tickDue
	tickDue     atomic.Bool // ticker has fired

	held        []verbs.Request // for Flush to post
	outstanding int             // requests, held or posted, whose completion has not been seen
	refill      []verbs.Receive // to be posted with a later poll
	posted      int             // receives in the shared queue
	batch       []verbs.Completion
	taken       int // completions in batch that are yet to be reported

	inboxes, spareInboxes []*inbox

	notices     *fabric.Watcher // of the completion channel
	asyncEvents *fabric.Watcher // of asynchronous events
	armed       atomic.Bool     // a Wake will follow the next completion
	quiet       bool            // the completion queue was empty after arming, and nothing was sent since
	broken      bool
}

type counts struct {
	cgoCalls, requests, inline, signaled, receives, completions, emptyPolls, sleeps uint64
	opened, reopened, mostPairs, routeRetries                                       uint64
}

func (o opening) openDevice(env machine.Env, choice rdma.Choice) (*device, error) {
	adapter, err := verbs.Open(choice.Port.Device, choice.Port.Number)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", choice.Port, err)
	}
	d := &device{
		env: env, cfg: o.cfg, choice: choice, adapter: adapter, queues: o.wrap(adapter),
		conns: map[int]*conn{}, byQPN: map[uint32]*conn{}, resolver: resolver{turns: make(chan struct{}, mostResolutions)},
	}
	if err := d.prepare(); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", choice.Port, err), d.Close())
	}
	env.Log.Debug().Str("port", d.describePort()).Strs("cpus", env.LocalCPUs).Int("tokens", d.info.TotalDepth).Int("receives", d.info.MaxReceives).Msg("opened ibverbs")
	return d, nil
}

func (d *device) prepare() error {
	limits, port, gid := d.adapter.Limits, d.choice.Port, d.choice.GID
	tuning := d.cfg.tuning(port.TrafficClass)
	mtu, err := tuning.PortMTU(limits.MTUCode)
	if err != nil {
		return err
	}
	d.plan = makePlan(limits, d.env, d.cfg.QueuePairs, rdma.Memlock())
	d.shape.PKeyIndex = d.choice.PKey.Index
	d.board = rdma.NewSwitchboard(driver{d}, d.pairLimit, cmp.Or(d.cfg.ConnectTimeout, time.Minute))
	d.batch = make([]verbs.Completion, min(cmp.Or(d.env.Tuning.PollBatch, d.info.Defaults.PollBatch), verbs.MaxBatch))
	if err := d.queues.CreateQueues(d.completions, d.info.MaxReceives); err != nil {
		return explainQueue(err)
	}
	if err := d.openHandshaker(helloSlots(d.env.Size)); err != nil {
		return err
	}
	d.local = rdma.Local{
		Address: rdma.Address{
			GID: gid.Raw, GIDType: gid.Type, QPN: d.handshaker.qp.Number, LID: port.LID, MTU: mtu, PKey: d.choice.PKey.Value,
			Link: port.Link, Global: limits.NeedsGRH, Reads: uint8(min(limits.ResponderReads, maxReads)),
			CoherentAtomics: limits.CoherentAtomics,
		},
		Tuning: tuning, Port: port.Number, GIDIndex: gid.Index, InitiatorReads: limits.InitiatorReads,
	}
	rand.Read(d.local.Nonce[:])
	return nil
}

func (d *device) Info() machine.Info { return d.info }

func (d *device) Card() []byte { return d.local.Marshal() }

func (d *device) Start(cards [][]byte, events machine.Events) error {
	d.cards = cards
	d.events = events
	for peer, card := range cards {
		if _, _, err := d.pathTo(peer); card != nil && err != nil {
			d.env.Log.Warn().Err(err).Stringer("port", d.choice.Port).Int("peer", peer).Msg("ibverbs cannot reach every process")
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
	card := d.cards[peer] // with the addresses of the peer's further adapters at its end
	address, err := rdma.ParseAddress(card[:min(len(card), rdma.AddressSize)])
	if err != nil {
		return address, rdma.Path{}, err
	}
	path, err := d.local.PathTo(address)
	return address, path, err
}

func (d *device) Counters() []machine.Counter {
	return []machine.Counter{
		{Name: "queue-pairs", Value: d.counts.mostPairs},
		{Name: "queue-pairs-closed", Value: d.board.Closes},
		{Name: "queue-pairs-reopened", Value: d.counts.reopened},
		{Name: "route-retries", Value: d.counts.routeRetries},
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
	if d.ticker != nil {
		d.ticker.Stop()
	}
	d.resolver.close()
	var errs []error
	if d.handshaker.qp != nil {
		errs = append(errs, d.queues.Destroy(d.handshaker.qp))
	}
	for _, c := range d.conns {
		errs = append(errs, d.closeConn(c))
	}
	errs = append(errs, d.registry.Close(), fabric.Unmap(d.handshaker.memory), d.adapter.Close())
	for _, in := range d.inboxes {
		errs = append(errs, fabric.Unmap(in.memory))
	}
	d.adapter = nil
	d.broken = true
	return errors.Join(errs...)
}

// fail reports a fault of the device as a whole.
func (d *device) fail(err error) {
	if !d.broken {
		d.broken = true
		d.events.Failed(-1, fmt.Errorf("%s: %w", d.choice.Port, err))
	}
}

// lose reports a fault of one connection.
func (d *device) lose(c *conn, err error) {
	if !c.Lost {
		c.Lost = true
		d.events.Failed(c.Rank, fmt.Errorf("%s: %w", d.choice.Port, err))
	}
}
