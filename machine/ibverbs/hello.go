//go:build ibverbs

package ibverbs

import (
	"fmt"

	"github.com/charmgo-hpc/charmgo/internal/transport/fabric"
	"github.com/charmgo-hpc/charmgo/internal/transport/rdma"
	"github.com/charmgo-hpc/charmgo/machine/ibverbs/internal/verbs"
)

// A handshaker sends and receives the hellos that open and close connections, as
// datagrams. Its memory has slots to receive into, then as many to send from; a slot's
// number is its work request's id. A last slot takes the bytes that are read back.
type handshaker struct {
	qp       *verbs.QP
	memory   []byte
	lkey     uint32
	free     []int   // slots to send from
	needSlot []*conn // those whose hello waits for such a slot
}

const (
	slotBytes = 128
	_         = uint(slotBytes - verbs.GRHBytes - rdma.HelloSize)
)

// helloSlots is a number for which a burst of connections seldom loses a hello.
func helloSlots(processes int) int { return min(max(processes, 16), 256) }

func (h *handshaker) slot(i int) []byte { return h.memory[i*slotBytes:][:slotBytes] }

func (h *handshaker) scratch() uint64 { return fabric.Address(h.memory[len(h.memory)-slotBytes:]) }

func (d *device) openHandshaker(slots int) (err error) {
	h := &d.handshaker
	h.qp, err = d.queues.CreateDatagram(slots, slots, d.choice.PKey.Index)
	if err != nil {
		return explainQueue(err)
	}
	h.memory, err = fabric.Map((2*slots + 1) * slotBytes)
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
		if err := d.listen(i); err != nil {
			return err
		}
	}
	return nil
}

func (d *device) listen(slot int) error {
	h := &d.handshaker
	r := verbs.Receive{QP: h.qp.Handle(), ID: uint64(slot), Addr: fabric.Address(h.slot(slot)), Length: slotBytes, LKey: h.lkey}
	_, err := d.adapter.Poll([]verbs.Receive{r}, nil)
	return err
}

// sendHello sends c.hello, as soon as there is a slot to send it from.
func (d *device) sendHello(c *conn) {
	h := &d.handshaker
	switch {
	case c.needsSlot:
		return
	case len(h.free) == 0:
		c.needsSlot = true
		h.needSlot = append(h.needSlot, c)
		return
	}
	slot := h.free[len(h.free)-1]
	h.free = h.free[:len(h.free)-1]
	size := copy(h.slot(slot), c.hello.Seal(d.env.Secret, c.address))
	r := verbs.Request{
		QP: h.qp.Handle(), ID: uint64(slot), Opcode: verbs.Send, Flags: verbs.Signaled,
		Addr: fabric.Address(h.slot(slot)), Length: uint32(size), LKey: h.lkey,
	}
	d.quiet = false
	if err := d.queues.PostDatagram(r, c.ah, c.address.QPN); err != nil {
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
	if err := d.listen(slot); err != nil {
		d.fail(err)
	}
	if ok && hello.From < uint32(len(d.cards)) {
		d.board.Hear(&d.conn(int(hello.From)).Peer, hello)
	}
}
