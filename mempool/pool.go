// Package mempool supplies message buffers from size bins outside the Go heap.
//
// A [Pool] maps slabs, which devices register once and processes of one host can
// share. Each goroutine that allocates has its own [Cache], and takes no lock
// while that has a buffer of the right bin. A [Buffer] is counted, and goes back
// to the cache it came from when the last holder puts it.
package mempool

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Config describes a [Pool]. Zero fields take defaults.
type Config struct {
	Heap      bool // use the Go heap, which the race detector sees
	Shared    bool // back the pool by a file that other processes can map, where the system has one
	SlabBytes int  // the most that is carved into small buffers at once; 1 MiB
	IdleBytes int  // free memory that each cache, and the pool itself, may keep; 32 MiB, and in the pool more for a while
	Checked   bool // poison freed buffers
}

// Stats describes a pool's memory.
type Stats struct {
	Bytes, PeakBytes uint64 // in slabs
	IdleBytes        uint64 // in slabs that no cache holds
	Slabs, Released  uint64 // made, and given back to the system
	Oversize         uint64 // buffers larger than any bin
	Registrations    uint64
}

// A Pool is a source of slabs. It is safe for concurrent use.
type Pool struct {
	cfg     Config
	lingers bool          // slabs beyond cfg.IdleBytes stay for a while
	trims   atomic.Uint32 // calls of Trim, which caches notice
	memory  memory

	// sweeping is held from choosing idle slabs until they are gone, so that Trim and
	// Close do not return while the timer's are still registered. It comes before mu.
	sweeping sync.Mutex

	mu           sync.Mutex // never held while memory is mapped, registered or released
	slabs        map[*slab]struct{}
	idle         []*slab       // oldest first
	taken        uint64        // bytes that caches have, or are about to
	peakTaken    uint64        // since a slab last expired
	expiry       *time.Timer   // nil unless it is pending
	linger       time.Duration // how long a slab may be idle
	expiredAt    time.Time     // zero unless slabs have expired, and none has been needed since
	expiredBytes int           // the largest of those
	stats        Stats
}

// memory is where slabs come from. offset is -1 for memory that is not in a file.
// It is safe for concurrent use.
type memory interface {
	acquire(size int) (mem []byte, offset int64, err error)
	release(mem []byte, offset int64)
	file() *os.File
}

// New returns an empty pool.
func New(cfg Config) *Pool {
	p := &Pool{cfg: cfg, lingers: cfg.IdleBytes == 0, linger: shortestLinger, memory: heap{}, slabs: map[*slab]struct{}{}}
	p.cfg.SlabBytes = cmp.Or(cfg.SlabBytes, 1<<20)
	p.cfg.IdleBytes = cmp.Or(cfg.IdleBytes, 32<<20)
	if !cfg.Heap {
		p.memory = systemMemory(cfg.Shared)
	}
	return p
}

// File returns the file that backs a shared pool, or nil. It has no name, it
// never shrinks, and the pool closes it.
func (p *Pool) File() *os.File { return p.memory.file() }

// Stats returns the pool's counters.
func (p *Pool) Stats() Stats {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stats
}

// Trim gives idle slabs back to the system. Each cache follows soon, if it
// is in use.
func (p *Pool) Trim() {
	p.trims.Add(1)
	p.sweep(func() []*slab { return p.shed(0) })
}

// Close releases all memory. No buffer or cache may be used afterwards.
func (p *Pool) Close() error {
	p.sweep(func() []*slab {
		if p.expiry != nil {
			p.expiry.Stop()
		}
		p.shed(0)
		return slices.Collect(maps.Keys(p.slabs))
	})
	if f := p.memory.file(); f != nil {
		if err := f.Close(); !errors.Is(err, os.ErrClosed) {
			return err
		}
	}
	return nil
}

// Dedicated returns size zeroed bytes that share no page and no registration
// with any other buffer, so that peers may be allowed to write them. Any cache
// takes the buffer back.
func (p *Pool) Dedicated(size int) (*Buffer, error) {
	if size < 0 || size > maxBytes {
		return nil, fmt.Errorf("mempool: no buffer can have %d bytes", size)
	}
	s, err := p.acquire(dedicated, max(size, 1), 1)
	if err != nil {
		return nil, err
	}
	return s.buffers[0].issue(size), nil
}

// take returns a slab of count buffers of a bin for c, or an idle one that will do.
func (p *Pool) take(c *Cache, bin, size, count int) *slab {
	if bin == oversize && p.lingers {
		size = roundOversize(size)
	}
	s, unwanted := p.reuse(c, bin, size, count)
	if s == nil {
		p.release(unwanted)
		var err error
		if s, err = p.acquire(bin, size, count); err != nil {
			p.mu.Lock()
			p.taken -= uint64(size * count)
			p.mu.Unlock()
			panic(err) // as make does
		}
	}
	s.owner = c
	return s
}

// acquire makes a slab, if need be at the cost of the idle ones.
func (p *Pool) acquire(bin, size, count int) (*slab, error) {
	mem, offset, err := p.memory.acquire(size * count)
	if err != nil {
		p.Trim()
		mem, offset, err = p.memory.acquire(size * count)
	}
	if err != nil {
		return nil, fmt.Errorf("mempool: cannot get %d more bytes with %d in use: %w", size*count, p.Stats().Bytes, err)
	}
	if bin != dedicated && offset < 0 && !p.cfg.Heap {
		adviseHuge(mem)
	}
	s := &slab{pool: p, bin: bin, mem: mem, offset: offset, buffers: make([]Buffer, count)}
	for i := range s.buffers {
		b := &s.buffers[i]
		b.slab, b.at, b.data = s, i*size, mem[i*size:(i+1)*size:(i+1)*size]
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.slabs[s] = struct{}{}
	p.stats.Slabs++
	p.stats.Bytes += uint64(len(mem))
	p.stats.PeakBytes = max(p.stats.PeakBytes, p.stats.Bytes)
	return s, nil
}

// sweep releases the slabs that choose returns, which runs under the lock.
func (p *Pool) sweep(choose func() []*slab) {
	p.sweeping.Lock()
	defer p.sweeping.Unlock()
	p.mu.Lock()
	unwanted := choose()
	p.mu.Unlock()
	p.release(unwanted)
}

// release gives slabs that are neither idle nor in use back to the system.
func (p *Pool) release(slabs []*slab) {
	for _, s := range slabs {
		s.deregister()
		p.memory.release(s.mem, s.offset)
		p.mu.Lock()
		delete(p.slabs, s)
		p.stats.Released++
		p.stats.Bytes -= uint64(len(s.mem))
		p.mu.Unlock()
	}
}
