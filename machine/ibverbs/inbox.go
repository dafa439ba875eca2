//go:build ibverbs

package ibverbs

import (
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/transport/fabric"
	"github.com/charmgo-hpc/charmgo/machine/ibverbs/internal/verbs"
)

// An inbox is the memory of one queue pair's receives, on an adapter that has no
// shared queue. A receive's id is its number there.
type inbox struct {
	memory []byte
	lkey   uint32
}

func (d *device) inboxSlot(in *inbox, id uint64) []byte {
	stride := (d.info.MaxPacket + 63) &^ 63
	return in.memory[int(id)*stride:][:d.info.MaxPacket]
}

// openInbox gives c an inbox, and posts all of it before the peer can send.
func (d *device) openInbox(c *conn) {
	if len(d.spareInboxes) == 0 {
		if err := d.addInbox(); err != nil {
			d.lose(c, err)
			return
		}
	}
	last := len(d.spareInboxes) - 1
	c.inbox = d.spareInboxes[last]
	d.spareInboxes = d.spareInboxes[:last]
	for id := range d.shape.Receives {
		d.repost(c, uint64(id))
	}
	d.refillAndPoll(nil)
}

func (d *device) addInbox() error {
	memory, err := fabric.Map(d.shape.Receives * ((d.info.MaxPacket + 63) &^ 63))
	if err != nil {
		return err
	}
	in := &inbox{memory: memory}
	d.inboxes = append(d.inboxes, in)
	keys, err := d.Register(memory, 0)
	if err != nil {
		return err
	}
	in.lkey = uint32(keys.Local)
	d.spareInboxes = append(d.spareInboxes, in)
	return nil
}

func (d *device) closeInbox(c *conn) {
	d.refill = slices.DeleteFunc(d.refill, func(r verbs.Receive) bool { return r.QP == c.qp.Handle() })
	d.spareInboxes = append(d.spareInboxes, c.inbox)
	c.inbox = nil
}

// repost has the next poll post a receive of c's inbox.
func (d *device) repost(c *conn, id uint64) {
	slot := d.inboxSlot(c.inbox, id)
	d.refill = append(d.refill, verbs.Receive{QP: c.qp.Handle(), ID: id, Addr: fabric.Address(slot), Length: uint32(len(slot)), LKey: c.inbox.lkey})
}

func (d *device) completeInInbox(c *conn, wc *verbs.Completion) {
	if wc.Written() {
		d.events.Signaled(0, c.Rank)
	} else {
		d.events.Packet(c.Rank, d.inboxSlot(c.inbox, wc.ID)[:wc.Length])
	}
	d.repost(c, wc.ID)
}
