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
	"os"
	"slices"
	"sync"
	"sync/atomic"
)

// Config describes a [Pool]. Zero fields take defaults.
type Config struct {
	Heap      bool // use the Go heap, which the race detector sees
	Shared    bool // back the pool by a file that other processes can map, where the system has one
	SlabBytes int  // the most that is carved into small buffers at once; 1 MiB
	IdleBytes int  // free memory that each cache, and the pool itself, may keep; 32 MiB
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
	cfg   Config
	trims atomic.Uint32 // calls of Trim, which caches notice

	mu     sync.Mutex
	memory memory
	slabs  map[*slab]struct{}
	idle   []*slab // oldest first
	stats  Stats
}

// memory is where slabs come from. offset is -1 for memory that is not in a file.
type memory interface {
	acquire(size int) (mem []byte, offset int64, err error)
	release(mem []byte, offset int64)
	file() *os.File
}

// New returns an empty pool.
func New(cfg Config) *Pool {
	cfg.SlabBytes = cmp.Or(cfg.SlabBytes, 1<<20)
	cfg.IdleBytes = cmp.Or(cfg.IdleBytes, 32<<20)
	p := &Pool{cfg: cfg, memory: heap{}, slabs: map[*slab]struct{}{}}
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
	p.mu.Lock()
	defer p.mu.Unlock()
	p.shed(0)
}

// Close releases all memory. No buffer or cache may be used afterwards.
func (p *Pool) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for s := range p.slabs {
		p.release(s)
	}
	p.idle, p.stats.IdleBytes = nil, 0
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
	p.mu.Lock()
	defer p.mu.Unlock()
	s, err := p.acquire(dedicated, max(size, 1), 1)
	if err != nil {
		return nil, err
	}
	return s.buffers[0].issue(size), nil
}

// take returns a slab of at least count buffers of a bin, or if there is an idle
// one of that bin, that.
func (p *Pool) take(bin, size, count int) *slab {
	p.mu.Lock()
	defer p.mu.Unlock()
	if bin == oversize {
		p.stats.Oversize++
	}
	for i, s := range slices.Backward(p.idle) {
		if has := cap(s.buffers[0].data); s.bin == bin && has >= size && has/2 <= size {
			p.idle = slices.Delete(p.idle, i, i+1)
			p.stats.IdleBytes -= uint64(len(s.mem))
			return s
		}
	}
	s, err := p.acquire(bin, size, count)
	if err != nil {
		p.shed(0)
		if s, err = p.acquire(bin, size, count); err != nil {
			panic(err) // as make does
		}
	}
	return s
}

// give takes back a slab whose buffers are all free.
func (p *Pool) give(s *slab) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.bin == dedicated || len(s.mem) > p.cfg.IdleBytes {
		p.release(s)
		return
	}
	if s.writable() {
		s.deregister()
	}
	p.idle = append(p.idle, s)
	p.stats.IdleBytes += uint64(len(s.mem))
	p.shed(p.cfg.IdleBytes)
}

func (p *Pool) shed(keepBytes int) {
	n := 0
	for ; p.stats.IdleBytes > uint64(keepBytes); n++ {
		p.stats.IdleBytes -= uint64(len(p.idle[n].mem))
		p.release(p.idle[n])
	}
	p.idle = slices.Delete(p.idle, 0, n)
}

func (p *Pool) acquire(bin, size, count int) (*slab, error) {
	mem, offset, err := p.memory.acquire(size * count)
	if err != nil {
		return nil, fmt.Errorf("mempool: cannot get %d more bytes with %d in use: %w", size*count, p.stats.Bytes, err)
	}
	if bin != dedicated && offset < 0 && !p.cfg.Heap {
		adviseHuge(mem)
	}
	s := &slab{pool: p, bin: bin, mem: mem, offset: offset, buffers: make([]Buffer, count)}
	for i := range s.buffers {
		b := &s.buffers[i]
		b.slab, b.at, b.data = s, i*size, mem[i*size:(i+1)*size:(i+1)*size]
	}
	p.slabs[s] = struct{}{}
	p.stats.Slabs++
	p.stats.Bytes += uint64(len(mem))
	p.stats.PeakBytes = max(p.stats.PeakBytes, p.stats.Bytes)
	return s, nil
}

func (p *Pool) release(s *slab) {
	s.deregister()
	p.memory.release(s.mem, s.offset)
	delete(p.slabs, s)
	p.stats.Released++
	p.stats.Bytes -= uint64(len(s.mem))
}
