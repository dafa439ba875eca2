package testnet

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/charmgo-hpc/charmgo/internal/base/ring"
	"github.com/charmgo-hpc/charmgo/machine"
	"github.com/charmgo-hpc/charmgo/mempool"
)

// Fabric returns an opener of adapters that behave as strictly as RDMA hardware:
// they use posted receives, check keys and rights, leave lazy work unreported, and
// raise no event for a plain write. Their limits are small.
func Fabric(can machine.Capability) Opener {
	f := &fabric{}
	return func(env machine.Env) (machine.Device, error) {
		f.mu.Lock()
		defer f.mu.Unlock()
		a := &adapter{fabric: f, rank: env.Rank, can: can, keys: map[uint64]window{}, paths: map[int]*path{}}
		f.adapters = append(f.adapters, a)
		a.card = binary.LittleEndian.AppendUint32(nil, uint32(len(f.adapters)-1))
		return a, nil
	}
}

const fabricName = "fabric"

type fabric struct {
	mu       sync.Mutex
	adapters []*adapter
}

type window struct {
	mem    []byte
	access mempool.Access
}

// A path is a queue pair.
type path struct {
	to     *adapter
	queued []machine.Work
	silent []uint64 // lazy work that is complete
}

type adapter struct {
	*fabric
	rank     int
	can      machine.Capability
	card     []byte
	cards    [][]byte
	events   machine.Events
	keys     map[uint64]window
	lastKey  uint64
	paths    map[int]*path
	held     []machine.Work
	receives []machine.Work
	pending  []func(machine.Events)
	armed    bool
	closed   bool
}

func (a *adapter) Info() machine.Info {
	return machine.Info{
		Name: fabricName, MaxPacket: 8192, MaxTransfer: 50_000, PeerDepth: 24, TotalDepth: 64, MaxReceives: 128,
		Registers: true, Pins: true, Defaults: machine.Tuning{Receives: 16},
	}
}

func (a *adapter) Card() []byte                { return a.card }
func (a *adapter) Reaches(int) bool            { return true }
func (a *adapter) Counters() []machine.Counter { return nil }

func (a *adapter) Start(cards [][]byte, events machine.Events) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.cards, a.events = cards, events
	return nil
}

func (a *adapter) raise(event func(machine.Events)) {
	if a.pending = append(a.pending, event); a.armed {
		a.armed = false
		a.events.Wake()
	}
}

func (a *adapter) Connect(peer int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.paths[peer] == nil {
		other := a.adapters[binary.LittleEndian.Uint32(a.cards[peer])]
		a.join(other)
		other.join(a)
	}
}

func (a *adapter) join(other *adapter) {
	a.paths[other.rank] = &path{to: other}
	a.raise(func(e machine.Events) { e.Connected(other.rank, a.can) })
}

func (a *adapter) Register(mem []byte, access mempool.Access) (mempool.Registration, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.lastKey++
	key := a.lastKey
	a.keys[key] = window{mem, access}
	return mempool.Registration{Local: key, Remote: binary.LittleEndian.AppendUint64(nil, key), Release: func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		delete(a.keys, key)
	}}, nil
}

func (a *adapter) Post(w *machine.Work) machine.Status {
	held := *w
	held.Key = slices.Clone(w.Key)
	a.held = append(a.held, held)
	return machine.Pending
}

func (a *adapter) Flush() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, w := range a.held {
		if w.Op == machine.OpReceive {
			a.receives = append(a.receives, w)
		} else {
			a.paths[w.Peer].queued = append(a.paths[w.Peer].queued, w)
		}
	}
	a.held = a.held[:0]
	for _, p := range a.paths {
		a.run(p)
		p.to.run(p.to.paths[a.rank]) // it may have been waiting for a receive
	}
}

func (a *adapter) run(p *path) {
	for len(p.queued) > 0 && !a.closed {
		w := p.queued[0]
		if (w.Op == machine.OpSend || w.Op == machine.OpWriteSignal) && len(p.to.receives) == 0 && !p.to.closed {
			return
		}
		p.queued = p.queued[1:]
		if err := a.execute(w, p.to); err != nil {
			a.raise(func(e machine.Events) { e.Failed(w.Peer, err) })
		} else if p.silent = append(p.silent, w.ID); !w.Lazy {
			for _, id := range p.silent {
				a.raise(func(e machine.Events) { e.Done(id) })
			}
			p.silent = nil
		}
	}
}

func (a *adapter) find(key, addr uint64, size int, need mempool.Access) ([]byte, error) {
	w, ok := a.keys[key]
	at := addr - ring.Address(w.mem)
	if !ok || w.access&need != need || at > uint64(len(w.mem)) || uint64(size) > uint64(len(w.mem))-at {
		return nil, fmt.Errorf("key %d gives no access %d to %d bytes at %#x", key, need, size, addr)
	}
	return w.mem[at:][:size], nil
}

var rights = [...]mempool.Access{
	machine.OpRead: mempool.RemoteRead, machine.OpWrite: mempool.RemoteWrite, machine.OpWriteSignal: mempool.RemoteWrite,
	machine.OpFetchAdd: mempool.RemoteAtomic, machine.OpCompareSwap: mempool.RemoteAtomic,
}

func (a *adapter) execute(w machine.Work, to *adapter) error {
	if to.closed {
		return errors.New("retries exceeded")
	}
	if _, err := a.find(w.Local, ring.Address(w.Data), len(w.Data), 0); err != nil {
		return err
	}
	var receive machine.Work
	if w.Op == machine.OpSend || w.Op == machine.OpWriteSignal {
		receive, to.receives = to.receives[0], to.receives[1:]
	}
	if w.Op == machine.OpSend {
		size := copy(receive.Data, w.Data)
		to.raise(func(e machine.Events) { e.Filled(receive.ID, a.rank, size) })
		return nil
	}
	mem, err := to.find(binary.LittleEndian.Uint64(w.Key), w.Addr, len(w.Data), rights[w.Op])
	if err != nil {
		return err
	}
	switch w.Op {
	case machine.OpRead:
		copy(w.Data, mem)
	case machine.OpFetchAdd:
		binary.NativeEndian.PutUint64(w.Data, ring.Word(mem, 0).Add(w.Operand)-w.Operand)
	case machine.OpCompareSwap:
		old := ring.Word(mem, 0).Load()
		for old == w.Compare && !ring.Word(mem, 0).CompareAndSwap(old, w.Operand) {
			old = ring.Word(mem, 0).Load()
		}
		binary.NativeEndian.PutUint64(w.Data, old)
	default:
		storeInOrder(mem, w.Data)
	}
	if w.Op == machine.OpWriteSignal {
		to.raise(func(e machine.Events) { e.Signaled(receive.ID, a.rank) })
	}
	return nil
}

func storeInOrder(dst, src []byte) {
	const longestRecord = 4096
	if len(src) > longestRecord || (ring.Address(dst)|uint64(len(src)))%8 != 0 {
		copy(dst, src)
		return
	}
	for at := 0; at < len(src); at += 8 {
		ring.Word(dst, at).Store(loadWord(src[at:]))
	}
}

// loadWord reads an aligned word whole, as an adapter does. A ring's credit may be raised while its
// last write is still queued.
func loadWord(src []byte) uint64 {
	if ring.Address(src)%8 == 0 {
		return ring.Word(src, 0).Load()
	}
	return binary.NativeEndian.Uint64(src)
}

func (a *adapter) Poll() bool {
	a.mu.Lock()
	batch := a.pending[:min(len(a.pending), 32)]
	a.pending = a.pending[len(batch):]
	a.mu.Unlock()
	for _, event := range batch {
		event(a.events)
	}
	return len(batch) > 0
}

func (a *adapter) Arm() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.armed = true
	return len(a.pending) == 0
}

func (a *adapter) Close() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.closed, a.armed = true, false
	for _, p := range a.paths {
		p.to.run(p.to.paths[a.rank])
	}
	return nil
}
