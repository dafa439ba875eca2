package mempool

import (
	"fmt"
	"math"
	"math/bits"
	"sync/atomic"
)

// Bins double from 64 bytes to 8 MiB. From 4 KiB up each has some headroom, so
// that a power of two and its headers do not need the next bin.
const (
	alignment = 64
	bins      = 18
	roomyBin  = 6
	guestBin  = 4 // from 1 KiB
	headroom  = 256
	maxBytes  = math.MaxInt / 2

	oversize  = bins     // a slab of one buffer that fits no bin
	dedicated = bins + 1 // a slab from Pool.Dedicated

	poison = 0xdb
)

func binOf(size int) int {
	if size > alignment<<roomyBin {
		size -= headroom
	}
	return bits.Len(uint(max(size, 1)-1) / alignment)
}

func binBytes(bin int) int {
	if bin >= roomyBin {
		return alignment<<bin + headroom
	}
	return alignment << bin
}

// A Cache hands out buffers to one goroutine at a time.
type Cache struct {
	pool      *Pool
	free      [bins]*Buffer
	guests    [bins]*Buffer // of other caches: writing where this processor has just read is faster
	used      uint32        // a bit for each bin that has been refilled
	grown     [bins]uint8   // slabs double in size, so that a quiet cache stays small
	idleBytes int
	trimAbove int
	trims     uint32
	gets      uint8 // when it wraps the cache is tidied, even if it lacks nothing
	apart     bool  // see poolhook.KeepApart

	_             [64]byte // other goroutines write what follows
	returned      stack
	returnedBytes atomic.Int64
}

// NewCache returns an empty cache.
func (p *Pool) NewCache() *Cache { return &Cache{pool: p, trimAbove: p.cfg.IdleBytes} }

// Get returns a buffer of size bytes of any content, aligned to 64, with one
// count. Like make, it panics if the system has no memory.
func (c *Cache) Get(size int) *Buffer {
	if size < 0 || size > maxBytes {
		panic(fmt.Sprintf("mempool: no buffer can have %d bytes", size))
	}
	bin := binOf(size)
	if bin >= bins {
		return c.pool.take(c, oversize, size, 1).buffers[0].issue(size)
	}
	if b := c.guests[bin]; b != nil {
		c.guests[bin] = nil
		return b.issue(size)
	}
	if c.gets++; c.free[bin] == nil || c.gets == 0 {
		c.refill(bin)
	}
	b := c.free[bin]
	c.free[bin] = b.next
	c.idleBytes -= cap(b.data)
	return b.issue(size)
}

// Put drops one count of b, which may come from any cache.
func (c *Cache) Put(b *Buffer) {
	if left := b.counts.Add(-1); left > 0 {
		return
	} else if left < 0 {
		panic("mempool: Put of a free buffer")
	}
	s := b.slab
	if s == nil {
		b.loans.returned.push(b)
		return
	}
	if b.front != 0 {
		b.unskip()
	}
	if s.pool.cfg.Checked && len(b.data) > 0 {
		b.data[0] = poison
		for n := 1; n < len(b.data); n *= 2 {
			copy(b.data[n:], b.data[:n])
		}
	}
	switch {
	case s.bin >= bins:
		s.pool.give(s)
	case s.owner == c:
		c.keep(b)
		if c.idleBytes > c.trimAbove {
			c.shed(c.pool.cfg.IdleBytes / 2)
		}
	case s.bin >= guestBin && c.used>>s.bin&1 != 0 && c.guests[s.bin] == nil && s.pool == c.pool && !s.writable():
		c.guests[s.bin] = b
	default:
		sendHome(b)
	}
}

func sendHome(b *Buffer) {
	s := b.slab
	owner := s.owner
	if len(s.buffers) == 1 {
		if owner.returnedBytes.Load() > int64(s.pool.cfg.IdleBytes) {
			s.pool.give(s) // the owner is not collecting
			return
		}
		owner.returnedBytes.Add(int64(len(s.mem)))
	}
	owner.returned.push(b)
}

// Trim returns other caches' buffers, and hands the pool every slab of which no
// buffer is in use.
func (c *Cache) Trim() {
	for bin, b := range c.guests {
		if c.guests[bin] = nil; b != nil {
			sendHome(b)
		}
	}
	c.collect()
	c.shed(0)
	c.grown = [bins]uint8{}
}

func (c *Cache) keep(b *Buffer) {
	b.next, c.free[b.slab.bin] = c.free[b.slab.bin], b
	c.idleBytes += cap(b.data)
}

// collect takes back what other caches have put.
func (c *Cache) collect() {
	for b := c.returned.takeAll(); b != nil; {
		next := b.next
		if len(b.slab.buffers) == 1 {
			c.returnedBytes.Add(-int64(len(b.slab.mem)))
		}
		c.keep(b)
		b = next
	}
}

func (c *Cache) refill(bin int) {
	c.collect()
	if trims := c.pool.trims.Load(); trims != c.trims {
		c.trims = trims
		c.Trim()
	} else if c.idleBytes > c.trimAbove {
		c.shed(c.pool.cfg.IdleBytes / 2)
	}
	if c.used |= 1 << bin; c.free[bin] != nil {
		return
	}
	first := 16 << 10
	if c.pool.cfg.Heap {
		first = 512
	}
	slabBytes := c.pool.cfg.SlabBytes
	if first<<c.grown[bin] < slabBytes {
		slabBytes = first << c.grown[bin]
		c.grown[bin]++
	}
	s := c.pool.take(c, bin, binBytes(bin), max(slabBytes/binBytes(bin), 1))
	for i := len(s.buffers) - 1; i >= 0; i-- {
		c.keep(&s.buffers[i])
	}
}

// shed hands over wholly free slabs, of large bins first, until no more than
// keepBytes are idle.
func (c *Cache) shed(keepBytes int) {
	for bin := bins - 1; bin >= 0 && c.idleBytes > keepBytes; bin-- {
		c.shedBin(bin, keepBytes)
	}
	// Slabs that are partly in use cannot go, and must not make every Put search.
	c.trimAbove = max(c.pool.cfg.IdleBytes, c.idleBytes+c.idleBytes/2)
}

func (c *Cache) shedBin(bin, keepBytes int) {
	const leaving = -1
	var gone []*slab
	for b := c.free[bin]; b != nil; b = b.next {
		b.slab.free = 0
	}
	for b := c.free[bin]; b != nil && c.idleBytes > keepBytes; b = b.next {
		s := b.slab
		if s.free++; s.free == len(s.buffers) {
			s.free = leaving
			c.idleBytes -= len(s.buffers) * cap(b.data)
			gone = append(gone, s)
		}
	}
	for link := &c.free[bin]; *link != nil; {
		if b := *link; b.slab.free == leaving {
			*link = b.next
		} else {
			link = &b.next
		}
	}
	for _, s := range gone {
		c.pool.give(s)
	}
}
