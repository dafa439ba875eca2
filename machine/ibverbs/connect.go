//go:build ibverbs

package ibverbs

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/transport/fabric"
	"github.com/charmgo-hpc/charmgo/internal/transport/rdma"
	"github.com/charmgo-hpc/charmgo/machine"
	"github.com/charmgo-hpc/charmgo/machine/ibverbs/internal/verbs"
)

// A conn is the reliable queue pair to one peer.
type conn struct {
	peer int
	qp   *verbs.QP
	lost bool

	// Request number n, for done <= n < next, is the work ids[n % len(ids)].
	ids        []uint64
	done, next uint64

	address rdma.Address
	path    rdma.Path
	ah      verbs.AH
	psn     uint32
	shake   rdma.Handshake
	inOrder bool          // writes to this end land in order
	owed    bool          // it is in greeter.owed
	waited  time.Duration // the pauses between hellos; time that this process stood still does not count
	repeat  time.Time     // when to send the next hello
}

func (c *conn) outstanding() int { return int(c.next - c.done) }

func (c *conn) close() error {
	if c.qp == nil {
		return nil
	}
	return errors.Join(c.qp.Close(), c.ah.Close())
}

// A greeter carries the handshakes. Its memory has slots to receive into, then as
// many to send from; a slot's number is its work request's id.
type greeter struct {
	qp      *verbs.QP
	memory  []byte
	lkey    uint32
	free    []int   // slots to send from
	owed    []*conn // waiting for such a slot
	waiting []*conn // not yet established
	timeout time.Duration
	timer   *time.Timer
	due     atomic.Bool // the timer has fired
}

const (
	slotBytes   = 128 // holds a global route header and a hello
	firstRepeat = 20 * time.Millisecond
)

// helloSlots is a number for which a burst of connections seldom loses a hello.
func helloSlots(processes int) int { return min(max(processes, 16), 256) }

func (g *greeter) slot(i int) []byte { return g.memory[i*slotBytes:][:slotBytes] }

func (g *greeter) listen(slot int) error {
	return g.qp.PostReceive(verbs.Receive{ID: uint64(slot), Addr: fabric.Address(g.slot(slot)), Length: slotBytes, LKey: g.lkey})
}

func (g *greeter) close() error {
	if g.timer != nil {
		g.timer.Stop()
	}
	if g.qp == nil {
		return nil
	}
	return g.qp.Close()
}

func (d *device) openGreeter(slots int) (err error) {
	g := &d.greeter
	if g.qp, err = d.adapter.CreateDatagram(slots, slots); err != nil {
		return explainQueue(err)
	}
	if g.memory, err = fabric.Map(2 * slots * slotBytes); err != nil {
		return err
	}
	keys, err := d.Register(g.memory, 0)
	if err != nil {
		return err
	}
	g.lkey = uint32(keys.Local)
	for i := range slots {
		g.free = append(g.free, slots+i)
		if err := g.listen(i); err != nil {
			return err
		}
	}
	return nil
}

func (d *device) Connect(peer int) {
	if d.conns[peer] == nil && !d.broken {
		d.greet(d.begin(peer))
	}
}

// begin makes the queue pair for a peer, whichever side is starting.
func (d *device) begin(peer int) *conn {
	c := &conn{peer: peer, psn: rand.Uint32N(1 << 24), waited: firstRepeat, repeat: time.Now().Add(firstRepeat)}
	d.conns[peer] = c
	if err := d.create(c); err != nil {
		d.lose(c, err)
		return c
	}
	d.byQPNWrites.Lock()
	d.byQPN[c.qp.Number] = c
	d.byQPNWrites.Unlock()
	if d.greeter.waiting = append(d.greeter.waiting, c); len(d.greeter.waiting) == 1 {
		d.setTimer()
	}
	return c
}

func (d *device) create(c *conn) (err error) {
	if c.address, c.path, err = d.pathTo(c.peer); err != nil {
		return err
	}
	if c.ah, err = d.adapter.CreateAH(c.path.Route); err != nil {
		return fmt.Errorf("no route to the peer's port: %w", err)
	}
	for {
		if c.qp, err = d.queues.CreateReliable(d.info.PeerDepth, d.inlineBytes); err == nil {
			c.ids = make([]uint64, d.info.PeerDepth)
			return nil
		}
		if d.inlineBytes == 0 {
			return errors.Join(explainQueue(err), c.ah.Close())
		}
		d.inlineBytes /= 2
	}
}

func (d *device) setTimer() {
	g := &d.greeter
	if g.timer != nil {
		g.timer.Reset(firstRepeat)
		return
	}
	g.timer = time.AfterFunc(firstRepeat, func() {
		g.due.Store(true)
		d.events.Wake()
	})
}

// repeatHellos greets the peers that have not answered, less often as time goes by.
func (d *device) repeatHellos() {
	g, now := &d.greeter, time.Now()
	g.due.Store(false)
	g.waiting = slices.DeleteFunc(g.waiting, func(c *conn) bool { return c.lost || c.shake.Established })
	for _, c := range g.waiting {
		if now.Before(c.repeat) {
			continue
		}
		if c.waited > g.timeout {
			d.lose(c, fmt.Errorf("no answer to the handshake in %v (+ibv-connect-timeout): the peer is dead, or the fabric does not connect the two ports", g.timeout))
			continue
		}
		pause := min(c.waited, time.Second)
		c.waited, c.repeat = c.waited+pause, now.Add(pause)
		d.greet(c)
	}
	if len(g.waiting) > 0 {
		d.setTimer()
	}
}

// greet sends c's hello, as soon as there is a slot to send it from.
func (d *device) greet(c *conn) {
	g := &d.greeter
	switch {
	case c.lost || c.owed:
		return
	case len(g.free) == 0:
		c.owed, g.owed = true, append(g.owed, c)
		return
	}
	slot := g.free[len(g.free)-1]
	g.free = g.free[:len(g.free)-1]
	hello := c.shake.Hello(d.env.Rank, c.qp.Number, c.psn)
	hello.InOrder = c.inOrder
	size := copy(g.slot(slot), hello.Seal(d.env.Secret, c.address))
	r := verbs.Request{
		ID: uint64(slot), Opcode: verbs.Send, Flags: verbs.Signaled,
		Addr: fabric.Address(g.slot(slot)), Length: uint32(size), LKey: g.lkey,
	}
	d.quiet = false
	if err := g.qp.PostDatagram(r, c.ah, c.address.QPN); err != nil {
		d.fail(err)
	}
}

func (d *device) completeHello(wc *verbs.Completion) {
	g, slot := &d.greeter, int(wc.ID)
	if err := wc.Err(); err != nil {
		d.fail(fmt.Errorf("handshake: %w", err))
		return
	}
	if !wc.Received() {
		g.free = append(g.free, slot)
		for len(g.owed) > 0 && len(g.free) > 0 {
			c := g.owed[0]
			c.owed, g.owed = false, g.owed[1:]
			d.greet(c)
		}
		return
	}
	datagram := g.slot(slot)[verbs.GRHBytes:min(max(wc.Length, verbs.GRHBytes), slotBytes)]
	hello, ok := rdma.OpenHello(d.env.Secret, d.local.Address, datagram)
	if err := g.listen(slot); err != nil {
		d.fail(err)
	}
	if ok && hello.From < uint32(len(d.cards)) {
		d.answer(hello)
	}
}

func (d *device) answer(hello rdma.Hello) {
	c := d.conns[int(hello.From)]
	if c == nil {
		c = d.begin(int(hello.From))
	}
	if c.lost {
		return
	}
	known := c.shake.Established
	connect, answer := c.shake.Receive(hello)
	if connect {
		if err := c.qp.Connect(c.path, c.psn, hello.QPN, hello.PSN); err != nil {
			d.lose(c, err)
			return
		}
		c.inOrder = d.queues.WritesInOrder(c.qp)
	}
	if answer {
		d.greet(c)
	}
	if known || !c.shake.Established {
		return
	}
	can := machine.CanRead | machine.CanWrite | machine.CanSignal
	if c.inOrder && hello.InOrder {
		can |= machine.CanPoll
	}
	if d.local.CoherentAtomics && c.address.CoherentAtomics {
		can |= machine.CanAtomics
	}
	d.events.Connected(c.peer, can)
}
