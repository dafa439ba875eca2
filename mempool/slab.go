package mempool

import (
	"sync"
	"sync/atomic"
	"time"
)

// Access is what peers may do to registered memory.
type Access uint8

// The rights. The local device may always read and write.
const (
	RemoteRead Access = 1 << iota
	RemoteWrite
	RemoteAtomic
)

// A Registrar is a device that must be told of memory before it uses it.
type Registrar interface {
	// Register covers mem, which is not empty, and neither moves nor goes away
	// until Release.
	Register(mem []byte, access Access) (Registration, error)
}

// A Registration is a device's name for some memory.
type Registration struct {
	Local   uint64 // for the device's own use
	Remote  []byte // for its peers
	Release func() // may be nil
}

// A slab is one piece of memory, cut into buffers of one size.
type slab struct {
	pool    *Pool
	bin     int
	mem     []byte
	offset  int64
	buffers []Buffer
	owner   *Cache // the one that took it last
	free    int    // scratch for the owner's Trim

	idleSince time.Time

	registering sync.Mutex // so that two who want the same registration make one
	registered  atomic.Pointer[registered]
	refused     atomic.Bool // the last attempt to register it failed
}

func (s *slab) bufferBytes() int { return len(s.mem) / len(s.buffers) }

type registered struct {
	Registration
	by     Registrar
	access Access
	next   *registered
}

// Registration returns r's registration of the slab that holds b, making it on
// first use. It lasts as long as the slab does. If it lets peers write, the slab
// goes to no other cache. A buffer that is [Buffer.Lent] cannot be registered.
func (b *Buffer) Registration(r Registrar, access Access) (*Registration, error) {
	s := b.slab
	if reg := s.find(r, access); reg != nil {
		return reg, nil
	}
	s.registering.Lock()
	defer s.registering.Unlock()
	if reg := s.find(r, access); reg != nil {
		return reg, nil
	}
	reg, err := r.Register(s.mem, access)
	s.refused.Store(err != nil)
	if err != nil {
		return nil, err
	}
	e := &registered{Registration: reg, by: r, access: access, next: s.registered.Load()}
	s.registered.Store(e)
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	s.pool.stats.Registrations++
	return &e.Registration, nil
}

func (s *slab) find(r Registrar, access Access) *Registration {
	for e := s.registered.Load(); e != nil; e = e.next {
		if e.by == r && e.access&access == access {
			return &e.Registration
		}
	}
	return nil
}

func (s *slab) writable() bool {
	for e := s.registered.Load(); e != nil; e = e.next {
		if e.access&^RemoteRead != 0 {
			return true
		}
	}
	return false
}

func (s *slab) deregister() {
	for e := s.registered.Swap(nil); e != nil; e = e.next {
		if e.Release != nil {
			e.Release()
		}
	}
}
