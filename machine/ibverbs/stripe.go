//go:build ibverbs

package ibverbs

import (
	"errors"
	"slices"
	"sync"

	"github.com/charmgo-hpc/charmgo/internal/transport/rdma"
	"github.com/charmgo-hpc/charmgo/machine"
	"github.com/charmgo-hpc/charmgo/mempool"
)

const (
	smallestStripe = 64 << 10 // below it, a second request and completion cost more than they save
	idlePollEvery  = 32       // an extra adapter with no work can have only hellos
)

// striped is a process's several adapters as one device. The first carries everything,
// and the extra ones take their share of large reads and writes. Each talks to the
// peer's adapter in the same place.
type striped struct {
	*device
	extras   []*device
	stripes  map[uint64]int // of each striped work, those not yet done
	chosen   []int          // scratch for Post
	polls    uint32
	requests uint64

	mu         sync.Mutex
	localKeys  map[uint64][]uint64 // the extra adapters' keys, by the first's
	spareBytes int64               // that the extra adapters may still register
}

func newStriped(devices []*device) *striped {
	return &striped{
		device: devices[0], extras: devices[1:], stripes: map[uint64]int{}, localKeys: map[uint64][]uint64{},
		spareBytes: rdma.Memlock() / 4, // each registration counts against the limit anew
	}
}

func (s *striped) Info() machine.Info {
	info := s.device.Info()
	for _, d := range s.extras {
		info.MaxTransfer = min(info.MaxTransfer, d.info.MaxTransfer)
	}
	return info
}

func (s *striped) Card() []byte {
	card := s.device.Card()
	for _, d := range s.extras {
		card = append(card, d.Card()...)
	}
	return card
}

func (s *striped) Start(cards [][]byte, events machine.Events) error {
	err := s.device.Start(cards, firstEvents{events, s})
	for _, d := range s.extras {
		cards = slices.Clone(cards)
		for peer, card := range cards {
			cards[peer] = nil
			if len(card) > rdma.AddressSize {
				cards[peer] = card[rdma.AddressSize:]
			}
		}
		err = errors.Join(err, d.Start(cards, extraEvents{firstEvents{events, s}}))
	}
	return err
}

// Register leaves out the extra adapters where no large transfer can follow, or they cannot have the memory.
func (s *striped) Register(mem []byte, access mempool.Access) (mempool.Registration, error) {
	first, err := s.device.Register(mem, access)
	bytes := int64(len(mem) * len(s.extras))
	if err != nil || access&mempool.RemoteRead == 0 || len(mem) < 2*smallestStripe || !s.reserve(bytes) {
		return first, err
	}
	all := first
	var locals []uint64
	releases := []func(){first.Release}
	for _, d := range s.extras {
		reg, err := d.Register(mem, access)
		if err != nil {
			s.env.Log.Debug().Err(err).Stringer("port", d.choice.Port).Msg("some large transfers do without this adapter")
			break
		}
		locals = append(locals, reg.Local)
		all.Remote = append(all.Remote, reg.Remote...)
		releases = append(releases, reg.Release)
	}
	s.mu.Lock()
	s.localKeys[first.Local] = locals
	s.mu.Unlock()
	all.Release = func() {
		s.mu.Lock()
		delete(s.localKeys, first.Local)
		s.spareBytes += bytes
		s.mu.Unlock()
		for _, release := range releases {
			release()
		}
	}
	return all, nil
}

func (s *striped) reserve(bytes int64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if bytes > s.spareBytes {
		return false
	}
	s.spareBytes -= bytes
	return true
}

func (s *striped) Post(w *machine.Work) machine.Status {
	if len(w.Data) < 2*smallestStripe || w.Op != machine.OpRead && w.Op != machine.OpWrite || !s.takes(w.Peer) {
		return s.device.Post(w)
	}
	s.mu.Lock()
	locals := s.localKeys[w.Local]
	s.mu.Unlock()
	// An adapter that is still connecting, or is full, joins in a later transfer.
	s.chosen = s.chosen[:0]
	for i := range min(len(locals), len(w.Key)/keyBytes-1) {
		if len(w.Data) >= (len(s.chosen)+2)*smallestStripe && s.extras[i].takes(w.Peer) {
			s.chosen = append(s.chosen, i)
		}
	}
	if len(s.chosen) == 0 {
		return s.device.Post(w)
	}
	s.requests++
	s.stripes[w.ID] = len(s.chosen) + 1
	size := len(w.Data) / (len(s.chosen) + 1) &^ 4095
	stripe := *w
	stripe.Lazy = false
	for n, i := range s.chosen {
		stripe.Data = w.Data[n*size:][:size]
		stripe.Local = locals[i]
		stripe.Key = w.Key[(i+1)*keyBytes:]
		s.extras[i].Post(&stripe)
		stripe.Addr += uint64(size)
	}
	stripe.Data = w.Data[len(s.chosen)*size:]
	stripe.Local = w.Local
	stripe.Key = w.Key
	return s.device.Post(&stripe)
}

// takes reports whether a read or a write to peer would start now. If there is no
// connection, it asks for one.
func (d *device) takes(peer int) bool {
	if d.broken || d.conns[peer] == nil && !d.Reaches(peer) {
		return false
	}
	c := d.conn(peer)
	d.want(c)
	return !c.Lost && c.Mine.Phase == rdma.Established && d.room(c) >= mostRequests
}

func (s *striped) Flush() {
	s.device.Flush()
	for _, d := range s.extras {
		d.Flush()
	}
}

func (s *striped) Poll() bool {
	busy := s.device.Poll()
	for _, d := range s.extras {
		if s.polls%idlePollEvery == 0 || d.outstanding > 0 || d.ticking {
			busy = d.Poll() || busy
		}
	}
	s.polls++
	return busy
}

func (s *striped) Arm() bool {
	s.polls = 0 // any adapter may be what ends the sleep
	quiet := s.device.Arm()
	for _, d := range s.extras {
		quiet = quiet && d.Arm()
	}
	return quiet
}

func (s *striped) Counters() []machine.Counter {
	sums := s.device.Counters()
	for _, d := range s.extras {
		for i, c := range d.Counters() {
			sums[i].Value += c.Value
		}
	}
	return append(sums, machine.Counter{Name: "striped-requests", Value: s.requests})
}

func (s *striped) Describe() string {
	text := s.device.Describe()
	for _, d := range s.extras {
		text += "also for large transfers: " + d.describePort() + "\n"
	}
	return text
}

func (s *striped) Close() error {
	err := s.device.Close()
	for _, d := range s.extras {
		err = errors.Join(err, d.Close())
	}
	return err
}

type firstEvents struct {
	machine.Events
	s *striped
}

// Done completes a work with its last stripe.
func (e firstEvents) Done(id uint64) {
	if left := e.s.stripes[id]; left > 1 {
		e.s.stripes[id] = left - 1
		return
	}
	delete(e.s.stripes, id)
	e.Events.Done(id)
}

type extraEvents struct{ firstEvents }

func (extraEvents) Connected(int, machine.Capability) {}
