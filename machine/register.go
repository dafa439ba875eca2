package machine

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/charmgo-hpc/charmgo/mempool"
)

// unlockedRegistration is the size of a message from which other ports may work while
// its buffer is registered. That takes about half a millisecond for each MiB of new memory.
const unlockedRegistration = 1 << 20

var errClosed = errors.New("the layer is closed")

// Register registers mem with the device, if need be at the cost of the pool's idle slabs,
// unless that would pass the limit on locked memory. It does not need the layer's lock.
func (k *link) Register(mem []byte, access mempool.Access) (mempool.Registration, error) {
	return k.register(mem, access, true)
}

func (k *link) register(mem []byte, access mempool.Access, mayTrim bool) (mempool.Registration, error) {
	reg, err := k.registerWithinLimit(mem, access)
	if mayTrim && k.wantsRoom(err, len(mem)) {
		k.l.cfg.Pool.Trim()
		reg, err = k.registerWithinLimit(mem, access)
	}
	if err != nil {
		return reg, err
	}
	if len(reg.Remote) > MaxKey {
		reg.Release()
		return mempool.Registration{}, fmt.Errorf("a remote key of %d bytes", len(reg.Remote))
	}
	if k.info.Registers || len(reg.Remote) > 0 {
		k.l.registrations.Add(1)
	}
	return reg, nil
}

// wantsRoom reports whether a registration that ended with err might succeed if others went.
func (k *link) wantsRoom(err error, size int) bool {
	return errors.Is(err, syscall.ENOMEM) && (k.lockLimit == 0 || int64(size) < k.lockLimit)
}

func (k *link) registerWithinLimit(mem []byte, access mempool.Access) (mempool.Registration, error) {
	l, size := k.l, int64(len(mem))
	l.closing.RLock()
	defer l.closing.RUnlock()
	if l.closed {
		return mempool.Registration{}, errClosed
	}
	if !k.countLocked(size) {
		return mempool.Registration{}, syscall.ENOMEM
	}
	reg, err := k.dev.Register(mem, access)
	if err != nil {
		k.lockedBytes.Add(-size)
		return reg, err
	}
	release := reg.Release
	reg.Release = func() {
		l.closing.RLock()
		defer l.closing.RUnlock()
		if release != nil {
			release()
		}
		k.lockedBytes.Add(-size)
	}
	return reg, nil
}

// countLocked adds to the locked bytes, unless that would pass their limit.
func (k *link) countLocked(size int64) bool {
	for {
		locked := k.lockedBytes.Load()
		if k.lockLimit > 0 && locked+size > k.lockLimit {
			return false
		}
		if k.lockedBytes.CompareAndSwap(locked, locked+size) {
			return true
		}
	}
}

// registerOrTrim registers b's slab, if need be at the cost of those that the layer's caches
// keep. It returns nil if the data must go in packets instead.
func (k *link) registerOrTrim(b *mempool.Buffer, access mempool.Access) *mempool.Registration {
	reg, err := b.Registration(k, access)
	if k.wantsRoom(err, len(b.Bytes())) {
		k.l.cache.Trim()
		k.l.writableCache.Trim()
		reg, err = b.Registration(k, access)
	}
	if err != nil {
		k.noteRefusal(err)
	}
	return reg
}

// setAside reports whether t is a large message that now waits for registerSetAside. That
// queues it again, for the same step.
func (c *conn) setAside(t *task, access mempool.Access) bool {
	if len(t.data) < unlockedRegistration || !c.link.info.Registers || t.rights != 0 {
		return false
	}
	t.rights = access
	c.l.aside.pushBack(t)
	if !c.l.polling && !c.l.willRegister {
		c.l.wakeOne()
	}
	return true
}

// runBeforeRegistering is runDeferred for a caller that goes on to registerSetAside, so
// that no other port is woken for that.
func (l *Layer) runBeforeRegistering() {
	l.willRegister = true
	l.runDeferred()
	l.willRegister = false
}

// registerSetAside releases the lock while it registers each buffer.
func (l *Layer) registerSetAside() {
	for l.aside.head != nil && !l.closed {
		t := l.aside.head
		l.aside.head = t.next
		l.unlock()
		_, _ = t.buf.Registration(t.conn.link, t.rights) // the task's step deals with a refusal
		l.lock()
		if t.step == stepGrant {
			t.conn.pushControl(t)
		} else {
			t.conn.push(t)
		}
		l.runBeforeRegistering()
	}
}

// noteRefusal counts a registration that failed. The first time, it warns that
// large transfers will be slow.
func (k *link) noteRefusal(err error) {
	k.l.count.registrationsRefused++
	if k.l.count.registrationsRefused == 1 {
		k.l.cfg.Log.Warn().Err(err).Str("device", k.info.Name).Int64("memlock", lockLimit()).
			Msg("memory cannot be registered, so some large transfers go in packets; see ulimit -l")
	}
}
