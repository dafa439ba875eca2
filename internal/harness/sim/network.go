package sim

import (
	"time"

	"github.com/charmgo-hpc/charmgo/internal/sched"
	"github.com/charmgo-hpc/charmgo/machine"
	"github.com/charmgo-hpc/charmgo/mempool"
)

// network is one virtual process's sched.Network.
type network struct {
	sim   *simulation
	first int     // PE
	ports []*port // by lane
}

func (n *network) NewPort(cache *mempool.Cache, sink machine.Sink) sched.Port {
	p := &port{sim: n.sim, pe: n.first + len(n.ports), cache: cache, sink: sink}
	n.ports = append(n.ports, p)
	return p
}

// A virtual PE neither sleeps nor batches, so these are never acted on.
func (*network) Arm() bool                  { return false }
func (*network) Wake() <-chan struct{}      { return nil }
func (*network) SendCost(int) time.Duration { return 0 }
func (*network) PollCost() time.Duration    { return 0 }

type port struct {
	sim     *simulation
	pe      int
	cache   *mempool.Cache
	sink    machine.Sink
	arrived []arrival
}

type arrival struct {
	lane    int
	message *mempool.Buffer
}

func (p *port) Send(peer, lane int, data []byte) { p.SendParts(peer, lane, data, nil) }

func (p *port) SendParts(peer, lane int, head, tail []byte) {
	b := p.cache.Get(len(head) + len(tail))
	copy(b.Bytes()[copy(b.Bytes(), head):], tail)
	p.SendBuffer(peer, lane, b)
}

func (p *port) SendBuffer(peer, lane int, b *mempool.Buffer) {
	s := p.sim
	to, delay := peer*s.PPN+lane%sched.MaxPEsPerNode, time.Duration(0)
	if to != p.pe && s.OnSend != nil {
		s.OnSend(p.pe, to, b.Bytes())
	}
	if to != p.pe || !s.Steady {
		delay = s.weather.delay(to)
	}
	s.events.Push(int64(s.now+s.spent+delay), event{s.pes[to], lane, b})
}

func (p *port) Poll() bool {
	for _, a := range p.arrived {
		p.sink.Buffer(a.lane, a.message)
	}
	found := len(p.arrived) > 0
	p.arrived = p.arrived[:0]
	return found
}

func (p *port) Advance() bool   { return p.Poll() }
func (*port) Throttle(int) bool { return false }
