//go:build unix

// Elsewhere slabs are on the heap, where these sizes would be real memory.

package mempool

import (
	"errors"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"
)

const mib = 1 << 20

// use has buffers of those sizes registered and in use at once.
func use(t *testing.T, c *Cache, r Registrar, sizes ...int) {
	t.Helper()
	var live []*Buffer
	for _, size := range sizes {
		b := c.Get(size)
		if _, err := b.Registration(r, RemoteRead); err != nil || len(b.Bytes()) != size {
			t.Fatalf("%d bytes for %d: %v", len(b.Bytes()), size, err)
		}
		live = append(live, b)
	}
	for _, b := range live {
		c.Put(b)
	}
}

func TestRepeatedLargeBuffersAreRegisteredOnce(t *testing.T) {
	many := func(n, size int) (sizes []int) {
		for range n {
			sizes = append(sizes, size)
		}
		return sizes
	}
	for name, rounds := range map[string][][]int{
		"one":                  {{64 * mib}},
		"several at once":      {many(4, 64*mib)},
		"several below 32 MiB": {many(5, 20*mib)},
		"many of a bin":        {many(40, 4*mib)},
		"similar sizes":        {{64 * mib}, {64*mib + 1000}, {61 * mib}, {40 * mib}},
		"sizes far apart":      {{200 * mib}, {40 * mib}, {9 * mib}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p, r := newPool(t, Config{Shared: true}), &registrar{}
				c := p.NewCache()
				var first Stats
				for turn := range 10 { // which outlast shortestLinger
					for _, sizes := range rounds {
						use(t, c, r, sizes...)
					}
					if turn == 0 {
						first = p.Stats()
					}
					time.Sleep(shortestLinger - time.Millisecond)
				}
				if s := p.Stats(); s.Slabs != first.Slabs || s.Registrations != first.Registrations {
					t.Errorf("%+v after ten turns, and %+v after one", s, first)
				}
			})
		})
	}
}

func TestLargeBuffersGoBackWhenTheirUseStops(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, r := newPool(t, Config{}), &registrar{}
		c := p.NewCache()
		use(t, c, r, 64*mib, 64*mib, 64*mib)
		for range 3 {
			time.Sleep(shortestLinger / 2)
			use(t, c, r, 64*mib)
		}
		if s := p.Stats(); s.Slabs != 3 || s.Released != 2 {
			t.Errorf("%+v; want the one of three that is still used", s)
		}
		time.Sleep(shortestLinger)
		synctest.Wait()
		if s := p.Stats(); s.Bytes != 0 || r.live != 0 {
			t.Errorf("%+v and %d registrations, in a pool that nobody calls", s, r.live)
		}
	})
}

func TestBuffersLearnToOutlastASlowRhythm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, r := newPool(t, Config{}), &registrar{}
		c := p.NewCache()
		for range 10 {
			use(t, c, r, 64*mib)
			time.Sleep(40 * time.Second)
		}
		if r.made != 2 {
			t.Errorf("%d registrations, want 2", r.made)
		}
		for _, wait := range []time.Duration{longestLinger, shortestLinger} { // a long pause starts afresh
			time.Sleep(wait)
			synctest.Wait()
			if r.live != 0 {
				t.Errorf("the buffer is still there after %v", wait)
			}
			use(t, c, r, 64*mib)
		}
	})
}

func TestLingeringMemoryIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, r := newPool(t, Config{}), &registrar{}
		c := p.NewCache()
		use(t, c, r, 1000*mib)
		time.Sleep(2 * shortestLinger) // an old peak allows nothing

		// Each size leaves slabs that no other can use.
		const atOnce = 324 * mib
		for _, size := range []int{324 * mib, 108 * mib, 36 * mib, 12 * mib} {
			var sizes []int
			for range atOnce / size {
				sizes = append(sizes, size)
			}
			use(t, c, r, sizes...)
			if got := p.Stats().Bytes; got > 32*mib+2*(atOnce+atOnce/16) {
				t.Errorf("%d MiB are kept, with %d in use at once", got/mib, atOnce/mib)
			}
		}
	})
}

func TestSizesThatVarySettleOnOneSlab(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, r := newPool(t, Config{}), &registrar{}
		c, random := p.NewCache(), rand.New(rand.NewPCG(1, 2))
		for i := range 1000 {
			use(t, c, r, 56*mib+random.IntN(1+i*8*mib/1000))
		}
		if s := p.Stats(); s.Slabs > 5 || s.PeakBytes > 65*mib {
			t.Errorf("%+v, for sizes from 56 to 64 MiB", s)
		}
	})
}

func TestASlabThatWasRefusedIsNotUsedForLess(t *testing.T) {
	p := newPool(t, Config{})
	c := p.NewCache()
	b := c.Get(100 * mib)
	if _, err := b.Registration(&registrar{err: errors.ErrUnsupported}, RemoteRead); err == nil {
		t.Fatal("no error")
	}
	c.Put(b)
	if got := cap(c.Get(60 * mib).Bytes()); got > 61*mib {
		t.Errorf("60 MiB would need %d to be registered", got/mib)
	}
}

// A prober calls the pool, as another goroutine would, and so hangs if its lock is held.
type prober struct {
	memory
	pool   *Pool
	probes int
}

func (p *prober) probe() {
	p.pool.Stats()
	p.probes++
}

func (p *prober) acquire(size int) ([]byte, int64, error) {
	p.probe()
	return p.memory.acquire(size)
}

func (p *prober) release(mem []byte, offset int64) {
	p.probe()
	p.memory.release(mem, offset)
}

func (p *prober) Register([]byte, Access) (Registration, error) {
	p.probe()
	return Registration{Release: p.probe}, nil
}

func TestThePoolIsNotLockedWhileTheSystemWorks(t *testing.T) {
	for _, idle := range []int{0, mib} {
		p := newPool(t, Config{IdleBytes: idle})
		system := &prober{memory: p.memory, pool: p}
		p.memory = system
		c := p.NewCache()
		use(t, c, system, 40*mib)
		use(t, c, system, 64*mib)
		if p.Trim(); system.probes != 8 {
			t.Errorf("%d calls to map, register, deregister and unmap two slabs", system.probes)
		}
	}
}
