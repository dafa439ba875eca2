package mempool

import (
	"math/bits"
	"slices"
	"time"
)

// Mapping and registering a slab costs more than a message's way through it. So unless the
// user has set a limit, free slabs beyond the default one linger until they have been idle for
// a while. The pool then holds at most that limit and twice what it has lately had in use.
const (
	shortestLinger = 5 * time.Second
	longestLinger  = time.Minute
)

// roundOversize leaves 16 sizes to each doubling, so that messages of similar sizes share
// a slab. A power of two and its headers need only a page more.
func roundOversize(size int) int {
	const room = 4096
	size -= room
	step := 1 << (bits.Len(uint(size)) - 5)
	return (size+step-1)/step*step + room
}

// reuse returns the idle slab that suits best. If none does, it returns those that must
// go to make room for a new one.
func (p *Pool) reuse(c *Cache, bin, size, count int) (s *slab, unwanted []*slab) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if bin == oversize {
		p.stats.Oversize++
	}
	best, outgrown := p.search(c, bin, size)
	if best >= 0 {
		s = p.removeIdle(best)
		p.countTaken(len(s.mem))
		return s, nil
	}
	p.countTaken(size * count)
	if size*count >= max(p.cfg.SlabBytes, p.expiredBytes/2) && !p.expiredAt.IsZero() {
		p.adaptLinger()
	}
	if outgrown >= 0 {
		unwanted = append(unwanted, p.removeIdle(outgrown))
	}
	return nil, append(unwanted, p.shed(uint64(p.cfg.IdleBytes)+2*p.peakTaken-p.taken)...)
}

// search returns the place of the smallest idle slab whose buffers will do for size, and of one
// whose messages a new slab of that size could carry. Either may be -1.
func (p *Pool) search(c *Cache, bin, size int) (best, outgrown int) {
	best, outgrown = -1, -1
	for i, s := range slices.Backward(p.idle) {
		if s.bin != bin || s.owner != c && (c.apart || s.writable()) {
			continue
		}
		switch has := s.bufferBytes(); {
		case has == size:
			return i, -1
		case has < size:
			if has > size/2 {
				outgrown = i
			}
		case has/2 > size || s.refused.Load(): // a smaller one might be registered
		case best < 0 || has < p.idle[best].bufferBytes():
			best = i
		}
	}
	return best, outgrown
}

// adaptLinger follows the first need of a slab like those that expired. The next ones
// outlast such a pause, unless it was too long to wait out.
func (p *Pool) adaptLinger() {
	pause := p.linger + time.Since(p.expiredAt)
	p.expiredAt = time.Time{}
	p.linger = min(2*pause, longestLinger)
	if pause >= longestLinger {
		p.linger = shortestLinger
	}
}

func (p *Pool) countTaken(bytes int) {
	p.taken += uint64(bytes)
	p.peakTaken = max(p.peakTaken, p.taken)
}

func (p *Pool) removeIdle(i int) *slab {
	s := p.idle[i]
	p.idle = slices.Delete(p.idle, i, i+1)
	p.stats.IdleBytes -= uint64(len(s.mem))
	return s
}

// give takes back a slab whose buffers are all free.
func (p *Pool) give(s *slab) {
	if s.bin == dedicated {
		p.release([]*slab{s})
		return
	}
	p.release(p.addIdle(s))
}

// addIdle returns the slabs that are now too many.
func (p *Pool) addIdle(s *slab) (unwanted []*slab) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.taken -= uint64(len(s.mem))
	if !p.lingers && len(s.mem) > p.cfg.IdleBytes {
		return []*slab{s}
	}
	s.idleSince = time.Now()
	p.idle = append(p.idle, s)
	p.stats.IdleBytes += uint64(len(s.mem))
	if !p.lingers {
		return p.shed(uint64(p.cfg.IdleBytes))
	}
	p.scheduleExpiry()
	return nil
}

func (p *Pool) hasSurplus() bool { return p.stats.IdleBytes > uint64(p.cfg.IdleBytes) }

// scheduleExpiry uses a timer, since a process that has gone idle does not call its pool.
func (p *Pool) scheduleExpiry() {
	if p.expiry == nil && p.hasSurplus() {
		p.expiry = time.AfterFunc(p.linger-time.Since(p.idle[0].idleSince), func() { p.sweep(p.expire) })
	}
}

// expire removes the slabs of the surplus that have been idle for too long.
func (p *Pool) expire() (unwanted []*slab) {
	unwanted = p.shedWhile(func(s *slab) bool { return p.hasSurplus() && time.Since(s.idleSince) >= p.linger })
	if len(unwanted) > 0 {
		p.peakTaken = p.taken
		p.expiredAt = time.Now()
		p.expiredBytes = len(slices.MaxFunc(unwanted, func(a, b *slab) int { return len(a.mem) - len(b.mem) }).mem)
	}
	p.expiry = nil
	p.scheduleExpiry()
	return unwanted
}

// shed removes the oldest idle slabs, until no more than keepBytes are left.
func (p *Pool) shed(keepBytes uint64) (unwanted []*slab) {
	return p.shedWhile(func(*slab) bool { return p.stats.IdleBytes > keepBytes })
}

func (p *Pool) shedWhile(goes func(*slab) bool) (unwanted []*slab) {
	for _, s := range p.idle {
		if !goes(s) {
			break
		}
		p.stats.IdleBytes -= uint64(len(s.mem))
		unwanted = append(unwanted, s)
	}
	p.idle = slices.Delete(p.idle, 0, len(unwanted))
	return unwanted
}
