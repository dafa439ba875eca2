package shm

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/charmgo-hpc/charmgo/internal/base/memfile"
	"github.com/charmgo-hpc/charmgo/internal/base/ring"
	"github.com/charmgo-hpc/charmgo/internal/launch/lobby"
	"github.com/charmgo-hpc/charmgo/machine"
	"github.com/charmgo-hpc/charmgo/mempool"
)

// A card is a hash of what two processes must have in common, then a socket name.
const hostBytes = 16

func socketName(card []byte) string { return string(card[min(hostBytes, len(card)):]) }

type device struct {
	env       machine.Env
	card      []byte
	cards     [][]byte
	listener  net.Listener
	lobby     *lobby.Lobby[*peer]
	events    machine.Events
	file      *os.File
	queue     *queue
	peers     []*peer // by rank; nil until connected
	stuck     []*peer // those whose queue had no room for a packet
	batch     int     // the most packets to take in one poll
	broken    bool    // the queue is corrupt, and is read no more
	listening sync.WaitGroup

	// For Counters.
	full, copies       uint64
	wakeups, strangers atomic.Uint64
}

// Open makes this process's queue. Peers read large messages in place if
// env.Pool is shared.
func Open(env machine.Env) (_ machine.Device, err error) {
	d := &device{env: env, peers: make([]*peer, env.Size), batch: cmp.Or(env.Tuning.PollBatch, 32)}
	defer func() {
		if err != nil {
			d.Close()
		}
	}()
	name := "@charmgo-" + rand.Text()
	d.card = append(hostID(env), name...)
	d.file, err = memfile.New("charmgo-queue", int64(queueBytes(env.Size)))
	if err != nil {
		return nil, err
	}
	d.queue, err = mapQueue(d.file, env.Size)
	if err != nil {
		return nil, err
	}
	copy(d.queue.mem[nameAt:], name)
	ring.Word(d.queue.mem, addressAt).Store(ring.Address(d.queue.mem))
	d.listener, err = net.Listen("unix", name)
	if err != nil {
		return nil, err
	}
	return d, nil
}

// hostID is equal for processes that can reach each other's socket and may share
// memory. It includes the IP address because machines cloned from one snapshot have
// the same boot id. A part that cannot be read is left out.
func hostID(env machine.Env) []byte {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	network, _ := os.Readlink("/proc/self/ns/net")
	host, _ := os.Hostname()
	sum := sha256.Sum256(fmt.Appendln(boot, network, host, env.ListenIP, os.Geteuid()))
	return sum[:hostBytes]
}

func (d *device) Info() machine.Info {
	return machine.Info{
		Name:        "shm",
		MaxPacket:   ring.Fits(ringSize),
		MaxTransfer: 1 << 30,
		Defaults: machine.Tuning{
			PacketBytes: 8<<10 + 128, RendezvousBytes: 8<<10 + 64,
			RingPeers: 16, RingBytes: 64 << 10, RingMessage: 8<<10 + 64,
		},
		SendCost: 50 * time.Nanosecond,
		PollCost: 10 * time.Nanosecond,
	}
}

func (d *device) Card() []byte { return d.card }

func (d *device) Reaches(peer int) bool { return bytes.HasPrefix(d.cards[peer], d.card[:hostBytes]) }
func (d *device) Connect(peer int)      { d.lobby.Dial(peer, socketName(d.cards[peer])) }
func (d *device) Flush()                {}
func (d *device) Nudge(peer int)        { d.peers[peer].nudge() }

func (d *device) Register([]byte, mempool.Access) (mempool.Registration, error) {
	return mempool.Registration{}, nil
}

func (d *device) Start(cards [][]byte, events machine.Events) error {
	d.cards = cards
	d.events = events
	d.lobby = lobby.Open(lobby.Config[*peer]{
		Rank: d.env.Rank, Size: d.env.Size, Secret: d.env.Secret, Listener: d.listener,
		Greet: d.greet, Arrived: events.Wake, Failed: events.Failed,
		Stranger: func(_ net.Addr, err error) {
			d.strangers.Add(1)
			d.env.Log.Debug().Err(err).Msg("shm: dropped a stranger's connection")
		},
	})
	return nil
}

func (d *device) Map(peer int, offset, size uint64, writable bool) ([]byte, error) {
	p := d.peers[peer]
	if p == nil || p.pool == nil {
		return nil, errors.New("the peer's pool is not shared")
	}
	return p.view(offset, size, writable)
}

func (d *device) Post(w *machine.Work) machine.Status {
	p := d.peers[w.Peer]
	if w.Op != machine.OpSend {
		d.copies++
		if err := p.copy(w); err != nil {
			d.events.Failed(w.Peer, err)
			return machine.Pending
		}
		return machine.Done
	}
	if !p.put(d.env.Rank, w.Data) {
		if p.stuck == 0 {
			d.stuck = append(d.stuck, p)
			d.full++
		}
		p.stuck = len(w.Data)
		return machine.Busy
	}
	p.nudge()
	return machine.Done
}

func (d *device) Poll() (busy bool) {
	if d.lobby.Waiting() {
		busy = true
		for _, p := range d.lobby.Take() {
			d.admit(p)
		}
	}
	return d.queue.Ready() && d.receive() || busy
}

// next returns the packet that is Ready. ok is false if the queue is corrupt, or if
// the sender has connected but Poll has not admitted it yet.
func (d *device) next() (from int, packet []byte, ok bool) {
	rank, packet, _, valid := d.queue.Peek()
	if !d.broken && (!valid || int(rank) >= d.env.Size) {
		d.broken = true
		d.events.Failed(-1, errors.New("the queue holds a record of a false length or sender"))
	}
	return int(rank), packet, !d.broken && d.peers[rank] != nil
}

func (d *device) receive() bool {
	q, count := d.queue, 0
	for ; count < d.batch && q.Ready(); count++ {
		from, packet, ok := d.next()
		if !ok {
			break
		}
		d.events.Packet(from, packet)
		q.Skip(len(packet))
	}
	if q.Owes() {
		q.Publish()
		q.wakeWaiters(d.env.Size, func(rank int) {
			if p := d.peers[rank]; p != nil {
				p.nudge()
			}
		})
	}
	return count > 0
}

// admit starts to use a peer that has been greeted, unless it is connected already.
func (d *device) admit(p *peer) {
	if d.peers[p.rank] != nil {
		p.Close()
		return
	}
	d.peers[p.rank] = p
	d.listening.Go(func() {
		err := p.listen(func() {
			d.wakeups.Add(1)
			d.events.Wake()
		})
		if !errors.Is(err, net.ErrClosed) {
			d.events.Failed(p.rank, fmt.Errorf("pid %d has ended", p.pid))
		}
	})
	p.nudge() // it may have asked for room before it was known here
	d.events.Connected(p.rank, p.can)
}

// Arm asks for wake-ups first, and then looks for packets and room. A peer first
// sends or makes room, and then looks for requests, so one of the two sees the other.
func (d *device) Arm() bool {
	d.queue.asleep.Store(1)
	quiet := !d.lobby.Waiting()
	d.stuck = slices.DeleteFunc(d.stuck, func(p *peer) bool {
		p.waitForRoom(d.env.Rank)
		if _, _, ok := p.room(p.stuck); ok {
			p.stuck = 0
			quiet = false
		}
		return p.stuck == 0
	})
	if d.queue.Ready() {
		_, _, ok := d.next()
		quiet = quiet && !ok
	}
	return quiet
}

func (d *device) Counters() []machine.Counter {
	return []machine.Counter{
		{Name: "queue-full", Value: d.full}, {Name: "kernel-copies", Value: d.copies},
		{Name: "wakeups", Value: d.wakeups.Load()}, {Name: "strangers", Value: d.strangers.Load()},
	}
}

func (d *device) Close() error {
	var errs []error
	if d.lobby != nil {
		d.lobby.Close()
	} else if d.listener != nil {
		d.listener.Close()
	}
	for _, p := range d.peers {
		if p != nil {
			errs = append(errs, p.Close())
		}
	}
	d.listening.Wait()
	if d.queue != nil {
		errs = append(errs, unix.Munmap(d.queue.mem))
	}
	if d.file != nil {
		errs = append(errs, d.file.Close())
	}
	return errors.Join(errs...)
}
