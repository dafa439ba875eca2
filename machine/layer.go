// Package machine carries messages between the processes of a job, over any
// [Device]. Every transfer protocol is written here, once:
//
//	eager ring   a small message from a busy peer is written into memory that the receiver polls
//	packets      anything up to a threshold is cut up, sent, and put together again
//	lending      a peer that maps the sender's pool reads a large message where it lies
//	streaming    a byte stream carries it straight into its final buffer
//	rendezvous   the receiver reads it remotely, or the sender writes it
//
// Messages arrive once each, whole, in any order. A [Layer] also offers remote
// memory: see [Layer.Expose]. It has no goroutine: it moves while a [Port] polls.
package machine

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/charmgo-hpc/charmgo/internal/base/poolhook"
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/mempool"
)

// Config describes a [Layer]. A job of one process needs only Size and Pool.
type Config struct {
	Env
	Devices  []Device                            // best first; the layer closes them, also if Open fails
	Exchange func(card []byte) ([][]byte, error) // gathers every process's card, by rank
	Fail     func(error)                         // called once, on a goroutine of its own, when the layer cannot go on
}

// A PeerError is the loss of a peer, as opposed to a fault in this process.
type PeerError struct {
	Peer   int
	Device string
	Err    error
}

func (e *PeerError) Error() string {
	return fmt.Sprintf("lost process %d over %s: %v", e.Peer, e.Device, e.Err)
}

func (e *PeerError) Unwrap() error { return e.Err }

// A Layer is one process's end of the network. It is safe for concurrent use.
type Layer struct {
	cfg      Config
	handlers *[kinds]handler
	links    []*link
	routes   []uint8                // for each peer, the index of its link
	conns    []atomic.Pointer[conn] // nil until first use
	wake     chan struct{}
	stopped  atomic.Bool // Stop was called, or the layer has failed

	// Memory is registered and released without mu, also by the pool's timer.
	closing       sync.RWMutex // keeps that apart from Close; closed is set under both locks
	registrations atomic.Uint64

	_  [64]byte // keeps the lock off the cache line of the fields above
	mu spinLock // guards the fields below, the links, the connections and the devices

	port         *Port   // the port that is polling, or polled last; its sink gets the messages
	rings        []*conn // connections whose incoming ring each poll looks at
	backlog      []*conn // connections with something to send, for runDeferred
	aside        queue   // large messages, for registerSetAside
	polls        uint32  // calls of Port.Poll so far; it wraps
	polling      bool    // a port is inside poll
	willRegister bool    // see runBeforeRegistering
	unflushed    bool    // some link needs a flush
	closed       bool
	count        counters

	cache         *mempool.Cache // for the layer's own buffers
	writableCache *mempool.Cache // for buffers that peers write; that right is registered for a whole slab
	loans         mempool.Loans  // the messages that peers have lent to this process
	tasks         table[task]
	local         []localMessage // whole messages that the next poll delivers
	active        []*conn        // every connection so far
	ringReview    ringReview
	maxMessage    uint64 // the largest size that a peer may announce
	memory        remoteMemory
}

// A card is what a process tells all the others at start: how to reach it over
// each device, by the device's name.
type card struct {
	Checksum bool
	Devices  map[string][]byte
}

// Open starts the devices and returns the layer above them.
func Open(cfg Config) (*Layer, error) {
	l := &Layer{
		cfg:           cfg,
		handlers:      newHandlers(),
		routes:        make([]uint8, cfg.Size),
		conns:         make([]atomic.Pointer[conn], cfg.Size),
		wake:          make(chan struct{}, 1),
		mu:            spinLock{freed: make(chan struct{}, 1)},
		cache:         cfg.Pool.NewCache(),
		writableCache: cfg.Pool.NewCache(),
		maxMessage:    maxMessageBytes,
	}
	poolhook.KeepApart(raw.PointerTo(l.writableCache))
	if err := l.start(); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

func (l *Layer) start() error {
	mine := card{Checksum: l.cfg.Tuning.Checksum, Devices: map[string][]byte{}}
	for _, dev := range l.cfg.Devices {
		k, err := newLink(l, dev)
		if err != nil {
			return err
		}
		l.links = append(l.links, k)
		mine.Devices[k.info.Name] = dev.Card()
	}
	if l.cfg.Size == 1 && len(l.links) == 0 {
		return nil
	}
	cards, err := l.exchange(mine)
	if err != nil {
		return err
	}
	for _, k := range l.links {
		theirs := make([][]byte, len(cards))
		for peer, c := range cards {
			theirs[peer] = c.Devices[k.info.Name]
		}
		if err := k.dev.Start(theirs, k); err != nil {
			return fmt.Errorf("%s: %w", k.info.Name, err)
		}
	}
	for peer, c := range cards {
		if peer != l.cfg.Rank && !l.route(peer, c) {
			return fmt.Errorf("no transport leads from process %d to process %d: it may be on another host, which +transport auto or tcp reaches", l.cfg.Rank, peer)
		}
	}
	for _, k := range l.links {
		if !k.used {
			continue
		}
		if err := k.reserve(); err != nil {
			return fmt.Errorf("%s: %w", k.info.Name, err)
		}
		k.repostReceives()
	}
	l.flush()
	return nil
}

func (l *Layer) exchange(mine card) ([]card, error) {
	encoded, err := msgpack.Marshal(mine)
	if err != nil {
		return nil, err
	}
	all, err := l.cfg.Exchange(encoded)
	if err != nil {
		return nil, err
	}
	if len(all) != l.cfg.Size {
		return nil, fmt.Errorf("%d cards for %d processes", len(all), l.cfg.Size)
	}
	cards := make([]card, len(all))
	for peer, encoded := range all {
		if err := msgpack.Unmarshal(encoded, &cards[peer]); err != nil {
			return nil, fmt.Errorf("the card of process %d: %w", peer, err)
		}
		if cards[peer].Checksum != mine.Checksum {
			return nil, fmt.Errorf("only one of processes %d and %d has +checksum", l.cfg.Rank, peer)
		}
	}
	return cards, nil
}

// route picks the first link that reaches peer, and reports whether there is one.
func (l *Layer) route(peer int, c card) bool {
	for i, k := range l.links {
		if c.Devices[k.info.Name] != nil && k.dev.Reaches(peer) {
			l.routes[peer] = uint8(i)
			k.used = true
			return true
		}
	}
	return false
}

func (l *Layer) lock() { l.mu.lock() }

// unlock first flushes the devices, so that posts made under one hold of the lock
// start as one batch.
func (l *Layer) unlock() {
	if l.unflushed {
		l.flush()
	}
	l.mu.unlock()
}

func (l *Layer) flush() {
	l.unflushed = false
	for _, k := range l.links {
		if k.unflushed {
			k.unflushed = false
			k.dev.Flush()
		}
	}
}

// Arm prepares for sleep on [Layer.Wake]. It returns false if there is something
// to poll already. One wake-up follows, for one sleeper.
func (l *Layer) Arm() bool {
	l.lock()
	defer l.unlock()
	if l.closed {
		return true
	}
	quiet := l.pausePolledRings()
	l.runDeferred()
	l.flush()
	for _, k := range l.links {
		if k.used && !k.dev.Arm() {
			return false
		}
	}
	for _, c := range l.rings {
		quiet = quiet && !c.in.Ready()
	}
	return quiet && l.aside.head == nil && len(l.local) == 0 && len(l.memory.finished) == 0
}

// Wake returns the channel that ends a sleep. It may also do so for no reason.
func (l *Layer) Wake() <-chan struct{} { return l.wake }

func (l *Layer) wakeOne() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// Transport returns the name of the device that serves peer, or "self".
func (l *Layer) Transport(peer int) string {
	if peer == l.cfg.Rank {
		return "self"
	}
	return l.links[l.routes[peer]].info.Name
}

// Capabilities returns what the connection to peer can do. It has none until a
// message has passed.
func (l *Layer) Capabilities(peer int) Capability {
	l.lock()
	defer l.unlock()
	if c := l.conns[peer].Load(); c != nil {
		return c.can
	}
	return 0
}

// SendCost returns roughly the processor time of a small send to peer.
func (l *Layer) SendCost(peer int) time.Duration {
	if peer == l.cfg.Rank {
		return 0
	}
	return l.links[l.routes[peer]].info.SendCost
}

// PollCost returns roughly the processor time of a poll that finds nothing.
func (l *Layer) PollCost() (cost time.Duration) {
	for _, k := range l.links {
		if k.used {
			cost += k.info.PollCost
		}
	}
	return cost
}

// Stop says that the job is ending, so that the loss of a peer is no error.
func (l *Layer) Stop() { l.stopped.Store(true) }

// Close closes the devices and drops whatever is unsent. Later sends and polls do
// nothing. The pool stays open, but lent buffers and mapped regions are gone.
func (l *Layer) Close() error {
	l.Stop()
	l.lock()
	defer l.mu.unlock()
	if l.closed {
		return nil
	}
	l.closing.Lock()
	defer l.closing.Unlock()
	l.closed = true
	l.unflushed = false
	l.rings = nil
	l.backlog = nil
	for _, c := range l.active {
		c.kill()
	}
	var errs []error
	for _, dev := range l.cfg.Devices {
		errs = append(errs, dev.Close())
	}
	l.memory.unpinAll()
	return errors.Join(errs...)
}

// fail reports the layer's first error, unless it has been stopped. It may be
// called with or without the lock.
func (l *Layer) fail(err error) {
	if l.stopped.Swap(true) {
		return
	}
	if l.cfg.Fail == nil {
		panic(err)
	}
	go l.cfg.Fail(err)
}
