package sim

import (
	"time"

	"github.com/charmgo-hpc/charmgo/internal/base/ring"
	"github.com/charmgo-hpc/charmgo/internal/sched"
	"github.com/charmgo-hpc/charmgo/machine"
	"github.com/charmgo-hpc/charmgo/mempool"
)

// network is one virtual process's sched.Network.
type network struct {
	sim   *simulation
	first int     // its first PE
	ports []*port // by lane, and then the watcher's
}

func (n *network) NewPort(cache *mempool.Cache, sink machine.Sink) sched.Port {
	p := &port{net: n, pe: n.first + len(n.ports)%n.sim.PPN, cache: cache, sink: sink}
	n.ports = append(n.ports, p)
	if user, ok := sink.(ring.LineUser); ok {
		user.UseLinePort(p)
	}
	return p
}

// A virtual PE never blocks, so it does not call these.
func (*network) Arm() bool             { return false }
func (*network) Wake() <-chan struct{} { return nil }

// These are about what shared memory costs. They pace flushes and polls.
func (*network) SendCost(int) time.Duration { return stepCost }
func (*network) PollCost() time.Duration    { return stepCost / 4 }

// port is a sched.Port and a ring.LinePort. Short packets arrive in a real ring, as over
// shared memory, and the rest on a list.
type port struct {
	net     *network
	pe      int // the watcher's passes for that of lane 0
	cache   *mempool.Cache
	sink    machine.Sink
	arrived []arrival
	ring    *packetRing // nil until the first packet
}

type packetRing struct {
	writer ring.Writer
	reader ring.Reader

	expectedAt uint64
}

type arrival struct {
	lane   int
	batch  *mempool.Buffer
	packet bool // the sink is lent the bytes, and not given the buffer
}

func (p *port) Send(peer, lane int, data []byte) {
	chance := p.net.sim.chance
	p.post(peer, arrival{lane, p.join(data, nil), chance.happens(chance.packet)})
}

func (p *port) SendLine(peer, lane int, message *ring.Line, size int) {
	p.post(peer, arrival{lane, p.join(message[:size], nil), true})
}

func (p *port) SendParts(peer, lane int, head, tail []byte) {
	p.SendBuffer(peer, lane, p.join(head, tail))
}

func (p *port) SendBuffer(peer, lane int, b *mempool.Buffer) { p.post(peer, arrival{lane, b, false}) }

func (p *port) join(head, tail []byte) *mempool.Buffer {
	b := p.cache.Get(len(head) + len(tail))
	copy(b.Bytes(), head)
	copy(b.Bytes()[len(head):], tail)
	return b
}

// post picks which PE of a process will poll a batch, and when it arrives.
func (p *port) post(peer int, a arrival) {
	s := p.net.sim
	lane := a.lane % sched.MaxPEsPerNode
	if lane >= s.PPN || s.chance.happens(s.chance.otherPoll) {
		lane = s.chance.IntN(s.PPN)
	}
	to := peer*s.PPN + lane
	if to != p.pe && s.OnSend != nil {
		s.OnSend(p.pe, to, a.batch.Bytes())
	}
	s.inTransit++
	s.events.Push(int64(s.time()+s.chance.delay(p.pe, to)), event{s.pes[to], a})
}

func (p *port) arrive(a arrival) {
	if a.packet && p.putInRing(uint32(a.lane), a.batch.Bytes()) {
		p.cache.Put(a.batch)
	} else {
		p.arrived = append(p.arrived, a)
	}
}

func (p *port) putInRing(label uint32, data []byte) bool {
	if len(data) > ring.Fits(ring.MinSize) {
		return false
	}
	if p.ring == nil {
		r := ring.Over(make([]byte, ring.Bytes(ring.MinSize)), ring.MinSize, false)
		p.ring = &packetRing{writer: ring.Writer{Ring: r}, reader: ring.Reader{Ring: r}}
	}
	var line ring.Line
	if len(data) <= len(line) {
		copy(line[:], data)
		if p.ring.writer.PutLine(label, &line, len(data)) {
			return true
		}
	}
	return p.ring.writer.Put(label, data)
}

func (p *port) Poll() bool { return p.takeFrom(p) }

// Advance takes what waits for any PE of the process.
func (p *port) Advance() (found bool) {
	for _, other := range p.net.ports {
		found = p.takeFrom(other) || found
	}
	return found
}

// takeFrom gives p's sink what has arrived at a port of its process.
func (p *port) takeFrom(at *port) (found bool) {
	for at.ring != nil && at.ring.reader.Ready() {
		label, body, _, _ := at.ring.reader.Peek()
		p.sink.Packet(int(label), body)
		at.ring.reader.Skip(len(body))
		at.ring.freeRoom()
		found = true
	}
	for _, a := range at.arrived {
		if a.packet {
			p.sink.Packet(a.lane, a.batch.Bytes())
			p.cache.Put(a.batch)
		} else {
			p.sink.Buffer(a.lane, a.batch)
		}
		found = true
	}
	at.arrived = at.arrived[:0]
	return found
}

func (r *packetRing) freeRoom() {
	if r.reader.Owes() {
		r.reader.Publish()
	}
}

// Await has nothing to do, since a port has one ring for all its peers.
func (*port) Await(int) {}

func (p *port) Expect(lane int) ring.Expected {
	if p.ring == nil {
		return ring.Expected{}
	}
	p.ring.expectedAt = p.ring.reader.Pos
	return p.ring.reader.Expect(p.ring.reader.Pos, uint32(lane))
}

func (p *port) TakeLine(arrived ring.Expected, message *ring.Line) int {
	if p.ring.expectedAt != p.ring.reader.Pos { // the watcher has read on
		return 0
	}
	size := p.ring.reader.TakeLine(arrived, message)
	p.ring.freeRoom()
	return size
}

func (p *port) Throttle(int) bool {
	s := p.net.sim
	s.maybeWatch()
	return s.chance.happens(s.chance.congested)
}
