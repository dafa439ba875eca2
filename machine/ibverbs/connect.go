//go:build ibverbs

package ibverbs

import (
	"errors"
	"math/rand/v2"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/transport/rdma"
	"github.com/charmgo-hpc/charmgo/machine"
	"github.com/charmgo-hpc/charmgo/machine/ibverbs/internal/verbs"
)

// A conn is the connection to one peer. It outlasts its queue pairs.
type conn struct {
	rdma.Peer
	qp    *verbs.QP // nil while it is closed
	inbox *inbox    // where qp receives, if the adapter has no shared queue

	// Request number n, for done <= n < next, is the work ids[n % len(ids)], or none if that is 0.
	ids        []uint64
	done, next uint64
	lazyTail   bool // the last request asked for no completion

	address   rdma.Address
	path      rdma.Path
	ah        verbs.AH   // zero until the peer's link address is known
	resolving bool       // a goroutine is making ah
	hello     rdma.Hello // the latest to be sent
	needsSlot bool       // it is in handshaker.needSlot
}

func (c *conn) outstanding() int { return int(c.next - c.done) }

func (d *device) Connect(peer int) {
	if !d.broken {
		d.want(d.conn(peer))
	}
}

// conn returns the state for peer, without connecting.
func (d *device) conn(peer int) *conn {
	c := d.conns[peer]
	if c != nil {
		return c
	}
	c = &conn{Peer: rdma.Peer{Rank: peer, Mine: rdma.Hello{From: uint32(d.env.Rank)}}}
	d.conns[peer] = c
	var err error
	c.address, c.path, err = d.pathTo(peer)
	if err != nil {
		d.lose(c, err)
	}
	return c
}

// want has c opened, unless it is open.
func (d *device) want(c *conn) {
	if c.Mine.Phase != rdma.Established && !c.Lost {
		d.board.Want(&c.Peer)
		d.keepTicking()
		if d.armed.Load() && d.board.Due() {
			d.events.Wake()
		}
	}
}

// tend moves the handshakes on, and reports whether one has ended in a connection.
func (d *device) tend() (established bool) {
	before := d.counts.opened
	d.board.Tend()
	d.keepTicking()
	d.Flush()
	return d.counts.opened != before
}

func (d *device) keepTicking() {
	if d.ticking || !d.board.Ticking() {
		return
	}
	d.ticking = true
	if d.ticker != nil {
		d.ticker.Reset(rdma.TickTime)
		return
	}
	d.ticker = time.AfterFunc(rdma.TickTime, func() {
		d.tickDue.Store(true)
		d.events.Wake()
	})
}

// A driver is a device as its switchboard sees it.
type driver struct{ *device }

func (d driver) Create(p *rdma.Peer) {
	c := d.conns[p.Rank]
	if err := d.createQueuePair(c); err != nil {
		d.lose(c, err)
		return
	}
	c.ids = make([]uint64, d.info.PeerDepth)
	c.Mine.QPN = c.qp.Number
	c.Mine.PSN = rand.Uint32N(1 << 24)
	d.byQPNWrites.Lock()
	d.byQPN[c.qp.Number] = c
	d.byQPNWrites.Unlock()
	d.counts.mostPairs = max(d.counts.mostPairs, uint64(len(d.byQPN)))
	if d.shape.Receives > 0 {
		d.openInbox(c)
	}
}

// createQueuePair asks for less inline data until the adapter agrees, since no call
// reports its limit.
func (d *device) createQueuePair(c *conn) (err error) {
	for {
		c.qp, err = d.queues.CreateReliable(d.shape)
		if err == nil || d.shape.InlineBytes == 0 {
			return explainQueue(err)
		}
		d.shape.InlineBytes = d.shape.InlineBytes * 3 / 4
	}
}

func (d driver) Connect(p *rdma.Peer) bool {
	c := d.conns[p.Rank]
	if !d.hasRoute(c) { // the move to RTR would wait for the same neighbour
		return false
	}
	d.noteRoute(c, d.queues.Connect(c.qp, c.path, c.Mine.PSN, c.Theirs.QPN, c.Theirs.PSN))
	if c.Fault != nil {
		return false
	}
	c.Mine.InOrder = d.queues.WritesInOrder(c.qp)
	return true
}

func (d driver) Established(p *rdma.Peer) {
	d.counts.opened++
	if p.Mine.Epoch > 0 {
		d.noteReopening()
		return
	}
	can := machine.CanRead | machine.CanWrite | machine.CanSignal
	if p.Mine.InOrder && p.Theirs.InOrder {
		can |= machine.CanPoll
	}
	if d.local.CoherentAtomics && d.conns[p.Rank].address.CoherentAtomics {
		can |= machine.CanAtomics
	}
	d.events.Connected(p.Rank, can)
}

func (d *device) noteReopening() {
	const worthAWarning = 10_000 // some seconds of a process's time
	d.counts.reopened++
	if d.counts.reopened == worthAWarning {
		d.env.Log.Warn().Int("limit", d.pairLimit).
			Msg("this process talks to more peers than it may have queue pairs, and spends time reconnecting; raise +ibv-queue-pairs")
	}
}

func (d driver) Drain(p *rdma.Peer) bool {
	c := d.conns[p.Rank]
	if c.outstanding() > 0 && c.lazyTail && d.room(c) > 0 {
		// A write of no bytes needs no key, and its completion stands for the lazy work.
		d.enqueue(c, verbs.Request{Opcode: verbs.Write}, 0, false)
	}
	return c.outstanding() == 0
}

func (d driver) Destroy(p *rdma.Peer) {
	c := d.conns[p.Rank]
	d.byQPNWrites.Lock()
	delete(d.byQPN, c.qp.Number)
	d.byQPNWrites.Unlock()
	if c.inbox != nil {
		d.closeInbox(c)
	}
	if err := d.queues.Destroy(c.qp); err != nil {
		d.fail(err)
	}
	c.qp = nil
	c.ids = nil
}

func (d driver) Send(p *rdma.Peer, hello rdma.Hello) {
	c := d.conns[p.Rank]
	c.hello = hello
	if d.hasRoute(c) {
		d.sendHello(c)
	}
}

func (d driver) GiveUp(p *rdma.Peer, err error) { d.giveUp(d.conns[p.Rank], err) }

// giveUp ends the tries to connect. A job can do without an extra adapter's connection,
// unless that has work.
func (d *device) giveUp(c *conn, err error) {
	if !d.extra || c.outstanding() > 0 {
		d.lose(c, err)
		return
	}
	c.Lost = true
	d.env.Log.Warn().Err(err).Stringer("port", d.choice.Port).Int("peer", c.Rank).Msg("large transfers to this peer do without this adapter")
}

func (d *device) closeConn(c *conn) (err error) {
	if c.qp != nil {
		err = d.queues.Destroy(c.qp)
	}
	if c.ah != (verbs.AH{}) {
		err = errors.Join(err, c.ah.Close())
	}
	return err
}
