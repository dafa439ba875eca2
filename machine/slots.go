package machine

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/charmgo-hpc/charmgo/mempool"
)

// A slot is registered memory for one packet.
type slot struct {
	mem    []byte
	local  uint64 // Work.Local
	id     uint64 // Work.ID, as a receive
	posted bool   // the device has it as a receive
}

// receiveID is the id of the first receive. Other work has a table's ids, all lower.
const receiveID = 1 << idBits

// slots is a pool of slots that only grows.
type slots struct {
	all  []*slot
	free []*slot
	full bool // it cannot grow: memory was refused, or it has its share of the limit
}

func (p *slots) put(s *slot) { p.free = append(p.free, s) }

func (p *slots) take() *slot {
	s := p.free[len(p.free)-1]
	p.free = p.free[:len(p.free)-1]
	return s
}

// canSpare reports whether lazy work, which may keep its slot for long, may have one.
func (p *slots) canSpare() bool { return !p.full && len(p.free) > 0 || len(p.free) > len(p.all)/2 }

// grow adds up to count slots, and fewer if memory is short.
func (k *link) grow(p *slots, count int) error {
	stride := (k.tune.PacketBytes + 63) &^ 63
	if k.lockLimit > 0 { // sends and receives get a quarter each; the rest is for large messages, rings and regions
		if most := max(int(k.lockLimit/4)/stride, 1) - len(p.all); most <= count {
			count = most
			p.full = true
		}
	}
	for ; count > 0; count /= 2 {
		b, reg, err := k.dedicated(count*stride, 0)
		if err != nil {
			p.full = true
			if count == 1 || !errors.Is(err, syscall.ENOMEM) {
				return err
			}
			continue
		}
		for i := range count {
			s := &slot{mem: b.Bytes()[i*stride:][:k.tune.PacketBytes], local: reg.Local, id: receiveID + uint64(len(p.all))}
			p.all = append(p.all, s)
			p.free = append(p.free, s)
		}
		break
	}
	return nil
}

// reserve gets the memory without which the device cannot run. Everything later
// can do without more.
func (k *link) reserve() error {
	err := k.grow(&k.sends, min(k.tune.Tokens, 8))
	if err == nil && k.tune.Receives > 0 {
		err = k.grow(&k.receives, k.tune.Receives)
	}
	if errors.Is(err, syscall.ENOMEM) {
		limit := "unlimited"
		if n := lockLimit(); n > 0 {
			limit = fmt.Sprintf("%d KiB", n>>10)
		}
		return fmt.Errorf("cannot lock memory for packets: the limit is %s, and they need at least %d KiB beside the device's own queues; raise it with ulimit -l: %w",
			limit, 2*(k.tune.PacketBytes+4095)/4096*4, err)
	}
	return err
}

func (k *link) takeSendSlot() *slot {
	p := &k.sends
	if len(p.free) == 0 && !p.full {
		k.growOrLog(p, min(len(p.all), k.tune.Tokens-len(p.all)))
	}
	if len(p.free) == 0 {
		k.l.count.tokenWaits++
		return nil
	}
	return p.take()
}

func (k *link) growOrLog(p *slots, count int) {
	if err := k.grow(p, count); err != nil {
		k.l.cfg.Log.Debug().Err(err).Str("device", k.info.Name).Msg("a packet pool cannot grow")
	}
}

// reclaimReceive notes that the device has used a receive. Its memory is not posted
// again before the poll is over.
func (k *link) reclaimReceive(id uint64) *slot {
	i := id - receiveID
	if i >= uint64(len(k.receives.all)) || !k.receives.all[i].posted {
		k.Failed(-1, errNoWork)
		return nil
	}
	s := k.receives.all[i]
	s.posted = false
	k.receives.put(s)
	k.burst++
	return s
}

// repostReceives posts used receives again, a batch at a time. The pool doubles when a
// burst of packets has gone right through it.
func (k *link) repostReceives() {
	p := &k.receives
	if len(p.free) < max(min(len(p.all)/8, 32), 1) {
		return
	}
	if k.burst >= len(p.all) && len(p.all) < k.tune.MaxReceives && !p.full {
		k.burst = 0
		k.l.count.receiveGrowths++
		k.growOrLog(p, min(len(p.all), k.tune.MaxReceives-len(p.all)))
	}
	k.l.count.receiveRefills++
	k.markUnflushed()
	for len(p.free) > 0 {
		s := p.take()
		s.posted = true
		k.work = Work{Op: OpReceive, Peer: -1, ID: s.id, Data: s.mem, Local: s.local}
		k.dev.Post(&k.work)
	}
}

// dedicated returns new memory, registered if the device or the access needs that.
func (k *link) dedicated(size int, access mempool.Access) (*mempool.Buffer, *mempool.Registration, error) {
	b, err := k.l.cfg.Pool.Dedicated(size)
	if err != nil {
		return nil, nil, err
	}
	if access == 0 && !k.info.Registers {
		return b, &mempool.Registration{}, nil
	}
	reg, err := b.Registration(k, access)
	if err != nil {
		k.l.cache.Put(b)
		return nil, nil, err
	}
	return b, reg, nil
}
