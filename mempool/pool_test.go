package mempool

import (
	"bytes"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/charmgo-hpc/charmgo/internal/base/ring"
)

func newPool(t *testing.T, cfg Config) *Pool {
	p := New(cfg)
	t.Cleanup(func() {
		if err := p.Close(); err != nil || p.Stats().Bytes != 0 {
			t.Errorf("Close: %v, and %d bytes are left", err, p.Stats().Bytes)
		}
	})
	return p
}

func mustPanic(t *testing.T, want string, f func()) {
	t.Helper()
	defer func() {
		if got := fmt.Sprint(recover()); !strings.Contains(got, want) {
			t.Errorf("panic %q, want %q", got, want)
		}
	}()
	f()
}

func TestEachSizeGetsTheSmallestBinThatHoldsIt(t *testing.T) {
	for bin := range bins {
		if most := binBytes(bin); binOf(most) != bin || binOf(most+1) != bin+1 || most%alignment != 0 {
			t.Errorf("bin %d holds %d bytes, which go to bin %d, and one more to bin %d", bin, most, binOf(most), binOf(most+1))
		}
	}
}

// Whatever caches get, put and trim, live buffers never overlap, and all memory comes back.
func TestRandomUse(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := New(Config{
			Heap: rapid.Bool().Draw(t, "heap"), Shared: rapid.Bool().Draw(t, "shared"), Checked: true,
			SlabBytes: 32 << 10, IdleBytes: rapid.SampledFrom([]int{0, 1, 50_000, 1 << 20}).Draw(t, "idle"),
		})
		defer p.Close()
		caches := []*Cache{p.NewCache(), p.NewCache(), p.NewCache()}
		var live []*Buffer
		marks := map[*Buffer]byte{}
		put := func(c *Cache, i int) {
			b := live[i]
			if bytes.Count(b.Bytes(), []byte{marks[b]}) != len(b.Bytes()) {
				t.Fatalf("a live buffer of %d bytes was changed", len(b.Bytes()))
			}
			c.Put(b)
			live = slices.Delete(live, i, i+1)
		}
		for step := range rapid.IntRange(1, 60).Draw(t, "steps") {
			c := rapid.SampledFrom(caches).Draw(t, "cache")
			switch action := rapid.IntRange(0, 9).Draw(t, "action"); {
			case action < 4 || len(live) == 0:
				size := rapid.IntRange(0, 40_000).Draw(t, "size")
				b := c.Get(size)
				if len(b.Bytes()) != size || ring.Address(b.Bytes())%64 != 0 {
					t.Fatalf("Get(%d) gave %d bytes at %#x", size, len(b.Bytes()), ring.Address(b.Bytes()))
				}
				b.skip(rapid.SampledFrom([]int{0, size / 3, size}).Draw(t, "skipped"))
				live, marks[b] = append(live, b), byte(step)
				copy(b.Bytes(), bytes.Repeat([]byte{byte(step)}, size))
			case action < 8:
				put(c, rapid.IntRange(0, len(live)-1).Draw(t, "which"))
			case action == 8:
				live[0].Retain()
				live = append(live, live[0])
			default:
				c.Trim()
				p.Trim()
			}
		}
		for len(live) > 0 {
			put(caches[0], 0)
		}
		for _, c := range slices.Concat(caches, caches) { // the first round sends guests home
			c.Trim()
		}
		if p.Trim(); p.Stats().Bytes != 0 {
			t.Fatalf("%+v after everything was freed", p.Stats())
		}
	})
}

func TestABufferReturnsToItsOwner(t *testing.T) {
	p := newPool(t, Config{Heap: true})
	owner := p.NewCache()
	handed := make(chan *Buffer, 16)
	var running sync.WaitGroup
	for range 3 {
		running.Go(func() {
			other := p.NewCache()
			for b := range handed {
				b.Bytes()[0]++
				other.Put(b)
			}
		})
	}
	for range 20_000 {
		b := owner.Get(1000)
		b.Bytes()[0] = 1
		handed <- b
	}
	close(handed)
	running.Wait()
	if got := p.Stats().PeakBytes; got > 64<<10 {
		t.Errorf("20 buffers of 1,000 bytes in use at once took %d bytes", got)
	}
}

func TestACacheReusesTheBufferThatItLastRead(t *testing.T) {
	p := newPool(t, Config{})
	a, b := p.NewCache(), p.NewCache()
	sent := a.Get(5000)
	b.Put(b.Get(5000))
	if b.Put(sent); b.Get(5000) != sent {
		t.Error("the buffer was not used again")
	}
}

func TestIdleMemoryIsCapped(t *testing.T) {
	const idle = 1 << 20
	for _, size := range []int{100, 300_000} {
		for _, elsewhere := range []bool{false, true} {
			p := newPool(t, Config{Shared: true, IdleBytes: idle, SlabBytes: 64 << 10})
			owner := p.NewCache()
			var live []*Buffer
			for p.Stats().Bytes < 16*idle {
				live = append(live, owner.Get(size))
			}
			freer := owner
			if elsewhere {
				freer = p.NewCache()
			}
			for _, b := range live {
				freer.Put(b)
			}
			owner.Put(owner.Get(5000))
			if got := p.Stats().Bytes; got > 3*idle {
				t.Errorf("size %d, put elsewhere %v: %d bytes are kept, with a cap of %d", size, elsewhere, got, idle)
			}
		}
	}
}

func TestOversize(t *testing.T) {
	p := newPool(t, Config{IdleBytes: 32 << 20})
	c := p.NewCache()
	for range 3 {
		c.Put(c.Get(9 << 20))
	}
	c.Put(c.Get(100 << 20))
	if s := p.Stats(); s.Oversize != 4 || s.Slabs != 2 || s.Bytes != 9<<20 {
		t.Errorf("%+v; want 9 MiB mapped once and kept, and 100 MiB given back", s)
	}
}

func TestMisuse(t *testing.T) {
	c := newPool(t, Config{Checked: true}).NewCache()
	b := c.Get(4)
	data := b.Bytes()
	if c.Put(b); data[3] != poison {
		t.Error("a freed buffer is not poisoned")
	}
	mustPanic(t, "Put of a free buffer", func() { c.Put(b) })
	mustPanic(t, "Retain of a free buffer", b.Retain)
	mustPanic(t, "-1 bytes", func() { c.Get(-1) })
}

type registrar struct {
	made, live int
	err        error
}

func (r *registrar) Register(mem []byte, _ Access) (Registration, error) {
	if r.err != nil {
		return Registration{}, r.err
	}
	r.made++
	r.live++
	return Registration{Local: ring.Address(mem), Release: func() { r.live-- }}, nil
}

func TestASlabIsRegisteredOnce(t *testing.T) {
	p := newPool(t, Config{})
	c, r := p.NewCache(), &registrar{err: errors.ErrUnsupported}
	a, b := c.Get(100), c.Get(100)
	if _, err := a.Registration(r, RemoteRead); !errors.Is(err, r.err) {
		t.Errorf("got %v, want the registrar's error", err)
	}
	r.err = nil
	first, _ := a.Registration(r, RemoteRead)
	if second, _ := b.Registration(r, 0); first != second || r.made != 1 {
		t.Errorf("two buffers of a slab took %d registrations", r.made)
	}
	c.Put(a)
	c.Put(b)
	if c.Trim(); r.live != 1 {
		t.Error("an idle slab lost its registration")
	}
	if p.Trim(); r.live != 0 {
		t.Error("a released slab kept its registration")
	}
}

func TestASlabThatPeersMayWriteStaysWithItsCache(t *testing.T) {
	for _, size := range []int{100, 9 << 20} {
		p, r := newPool(t, Config{}), &registrar{}
		c := p.NewCache()
		for range 2 {
			b := c.Get(size)
			if _, err := b.Registration(r, RemoteWrite); err != nil {
				t.Fatal(err)
			}
			c.Put(b)
			c.Trim()
			if p.NewCache().Get(size).slab.writable() {
				t.Errorf("%d bytes: a slab that peers may write went to another cache", size)
			}
		}
		if r.made != 1 {
			t.Errorf("%d bytes: %d registrations, want 1", size, r.made)
		}
	}
}

func TestDedicatedMemoryIsZero(t *testing.T) {
	p := newPool(t, Config{Shared: true})
	for range 3 {
		b, err := p.Dedicated(10_000)
		if err != nil || !bytes.Equal(b.Bytes(), make([]byte, 10_000)) {
			t.Fatalf("not zero: %v", err)
		}
		copy(b.Bytes(), "used")
		p.NewCache().Put(b)
	}
	if _, err := p.Dedicated(-1); err == nil {
		t.Error("a negative size was accepted")
	}
}

func TestOffsetIsThePlaceInTheFile(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("pools are shared on Linux only")
	}
	p := newPool(t, Config{Shared: true})
	c := p.NewCache()
	for _, size := range []int{10, 10, 70_000, 40 << 20, 10} {
		b, mark := c.Get(size), fmt.Appendf(nil, "%9d", size)
		copy(b.Bytes(), mark)
		offset, ok := b.Offset()
		got := make([]byte, len(mark))
		if _, err := p.File().ReadAt(got, int64(offset)); !ok || err != nil || !bytes.Equal(got, mark) {
			t.Errorf("the file has %q at %d, want %q: %v", got, offset, mark, err)
		}
	}
}

func TestLoans(t *testing.T) {
	c := newPool(t, Config{}).NewCache()
	var loans Loans
	b := loans.Wrap([]byte("lent"), 7)
	b.Retain()
	if c.Put(b); loans.Due() || !b.Lent() {
		t.Fatal("a loan is due while it has a count")
	}
	c.Put(b)
	var tags []uint64
	if loans.Collect(func(tag uint64) { tags = append(tags, tag) }); !slices.Equal(tags, []uint64{7}) || loans.Due() {
		t.Errorf("collected %v", tags)
	}
}

func TestBudgets(t *testing.T) {
	p := newPool(t, Config{})
	c := p.NewCache()
	if p.Stats().Bytes != 0 {
		t.Error("an unused cache has memory")
	}
	if n := testing.AllocsPerRun(100, func() { c.Put(c.Get(100)); c.Put(c.Get(1 << 20)) }); n != 0 {
		t.Errorf("Get and Put allocate %v times", n)
	}
}

func BenchmarkGetPut(b *testing.B) {
	p := New(Config{})
	defer p.Close()
	c := p.NewCache()
	for b.Loop() {
		c.Put(c.Get(100))
	}
}
