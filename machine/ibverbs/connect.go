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

	address   rdma.Address
	path      rdma.Path
	ah        verbs.AH
	psn       uint32 // this end's first packet sequence number
	handshake rdma.Handshake
	inOrder   bool          // the bytes of a write to this end land in order
	needsSlot bool          // it is in handshaker.needSlot
	waited    time.Duration // the sum of the pauses between hellos; unlike a clock, it stops while the process does
	repeat    time.Time     // when to send the next hello
}

func (c *conn) outstanding() int { return int(c.next - c.done) }

func (c *conn) close() error {
	if c.qp == nil {
		return nil
	}
	return errors.Join(c.qp.Close(), c.ah.Close())
}

// A handshaker sends and receives the hellos that set up connections, as datagrams.
// Its memory has slots to receive into, then as many to send from; a slot's number
// is its work request's id.
type handshaker struct {
	qp       *verbs.QP
	memory   []byte
	lkey     uint32
	free     []int   // slots to send from
	needSlot []*conn // those whose hello waits for such a slot
	waiting  []*conn // those not yet established
	timeout  time.Duration
	timer    *time.Timer
	due      atomic.Bool // the timer has fired
}

const (
	slotBytes   = 128 // holds a global route header and a hello
	firstRepeat = 20 * time.Millisecond
)

// helloSlots is a number for which a burst of connections seldom loses a hello.
func helloSlots(processes int) int { return min(max(processes, 16), 256) }

func (h *handshaker) slot(i int) []byte { return h.memory[i*slotBytes:][:slotBytes] }

func (h *handshaker) listen(slot int) error {
	return h.qp.PostReceive(verbs.Receive{ID: uint64(slot), Addr: fabric.Address(h.slot(slot)), Length: slotBytes, LKey: h.lkey})
}

func (h *handshaker) close() error {
	if h.timer != nil {
		h.timer.Stop()
	}
	if h.qp == nil {
		return nil
	}
	return h.qp.Close()
}

func (d *device) openHandshaker(slots int) (err error) {
	h := &d.handshaker
	h.qp, err = d.adapter.CreateDatagram(slots, slots)
	if err != nil {
		return explainQueue(err)
	}
	h.memory, err = fabric.Map(2 * slots * slotBytes)
	if err != nil {
		return err
	}
	keys, err := d.Register(h.memory, 0)
	if err != nil {
		return err
	}
	h.lkey = uint32(keys.Local)
	for i := range slots {
		h.free = append(h.free, slots+i)
		if err := h.listen(i); err != nil {
			return err
		}
	}
	return nil
}

func (d *device) Connect(peer int) {
	if d.conns[peer] == nil && !d.broken {
		d.sendHello(d.newConn(peer))
	}
}

// newConn makes the queue pair for a peer, whichever side is starting.
func (d *device) newConn(peer int) *conn {
	c := &conn{peer: peer, psn: rand.Uint32N(1 << 24), waited: firstRepeat, repeat: time.Now().Add(firstRepeat)}
	d.conns[peer] = c
	if err := d.create(c); err != nil {
		d.lose(c, err)
		return c
	}
	d.byQPNWrites.Lock()
	d.byQPN[c.qp.Number] = c
	d.byQPNWrites.Unlock()
	d.handshaker.waiting = append(d.handshaker.waiting, c)
	if len(d.handshaker.waiting) == 1 {
		d.setTimer()
	}
	return c
}

func (d *device) create(c *conn) (err error) {
	c.address, c.path, err = d.pathTo(c.peer)
	if err != nil {
		return err
	}
	c.ah, err = d.adapter.CreateAH(c.path.Route)
	if err != nil {
		return fmt.Errorf("no route to the peer's port: %w", err)
	}
	for {
		c.qp, err = d.queues.CreateReliable(d.info.PeerDepth, d.inlineBytes)
		if err == nil {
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
	h := &d.handshaker
	if h.timer != nil {
		h.timer.Reset(firstRepeat)
		return
	}
	h.timer = time.AfterFunc(firstRepeat, func() {
		h.due.Store(true)
		d.events.Wake()
	})
}

// repeatHellos sends again to the peers that have not answered, less often as time goes by.
func (d *device) repeatHellos() {
	h, now := &d.handshaker, time.Now()
	h.due.Store(false)
	h.waiting = slices.DeleteFunc(h.waiting, func(c *conn) bool { return c.lost || c.handshake.Established })
	for _, c := range h.waiting {
		if now.Before(c.repeat) {
			continue
		}
		if c.waited > h.timeout {
			d.lose(c, fmt.Errorf("no answer to the handshake in %v (+ibv-connect-timeout): the peer is dead, or the fabric does not connect the two ports", h.timeout))
			continue
		}
		pause := min(c.waited, time.Second)
		c.waited = c.waited + pause
		c.repeat = now.Add(pause)
		d.sendHello(c)
	}
	if len(h.waiting) > 0 {
		d.setTimer()
	}
}

// sendHello sends c's hello, as soon as there is a slot to send it from.
func (d *device) sendHello(c *conn) {
	h := &d.handshaker
	switch {
	case c.lost || c.needsSlot:
		return
	case len(h.free) == 0:
		c.needsSlot = true
		h.needSlot = append(h.needSlot, c)
		return
	}
	slot := h.free[len(h.free)-1]
	h.free = h.free[:len(h.free)-1]
	hello := c.handshake.Hello(d.env.Rank, c.qp.Number, c.psn)
	hello.InOrder = c.inOrder
	size := copy(h.slot(slot), hello.Seal(d.env.Secret, c.address))
	r := verbs.Request{
		ID: uint64(slot), Opcode: verbs.Send, Flags: verbs.Signaled,
		Addr: fabric.Address(h.slot(slot)), Length: uint32(size), LKey: h.lkey,
	}
	d.quiet = false
	if err := h.qp.PostDatagram(r, c.ah, c.address.QPN); err != nil {
		d.fail(err)
	}
}

func (d *device) completeHello(wc *verbs.Completion) {
	h, slot := &d.handshaker, int(wc.ID)
	if err := wc.Err(); err != nil {
		d.fail(fmt.Errorf("handshake: %w", err))
		return
	}
	if !wc.Received() {
		h.free = append(h.free, slot)
		for len(h.needSlot) > 0 && len(h.free) > 0 {
			c := h.needSlot[0]
			c.needsSlot = false
			h.needSlot = h.needSlot[1:]
			d.sendHello(c)
		}
		return
	}
	datagram := h.slot(slot)[verbs.GRHBytes:min(max(wc.Length, verbs.GRHBytes), slotBytes)]
	hello, ok := rdma.OpenHello(d.env.Secret, d.local.Address, datagram)
	if err := h.listen(slot); err != nil {
		d.fail(err)
	}
	if ok && hello.From < uint32(len(d.cards)) {
		d.onHello(hello)
	}
}

// onHello takes a peer's hello: it connects the queue pair, answers, and reports
// the connection, each when the handshake calls for it.
func (d *device) onHello(hello rdma.Hello) {
	c := d.conns[int(hello.From)]
	if c == nil {
		c = d.newConn(int(hello.From))
	}
	if c.lost {
		return
	}
	known := c.handshake.Established
	connect, answer := c.handshake.Receive(hello)
	if connect {
		if err := c.qp.Connect(c.path, c.psn, hello.QPN, hello.PSN); err != nil {
			d.lose(c, err)
			return
		}
		c.inOrder = d.queues.WritesInOrder(c.qp)
	}
	if answer {
		d.sendHello(c)
	}
	if known || !c.handshake.Established {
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
