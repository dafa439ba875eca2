package mempool

import (
	"cmp"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/charmgo-hpc/charmgo/internal/base/memfile"
)

// shared maps slabs from one sparse file, and punches a hole for each it releases.
type shared struct {
	f *os.File

	mu    sync.Mutex
	size  int64
	holes []extent // in order, and none touches the next
}

type extent struct{ offset, size int64 }

func sharedMemory() memory {
	f, err := memfile.New("charmgo-pool", 0)
	if err != nil {
		return nil
	}
	return &shared{f: f}
}

func (m *shared) file() *os.File { return m.f }

func pages(size int) int64 {
	page := int64(os.Getpagesize())
	return (int64(size) + page - 1) / page * page
}

func (m *shared) acquire(size int) ([]byte, int64, error) {
	// A sparse file would promise any size, and the process be killed on using it.
	if size > 1<<30 {
		probe, _, err := anonymous{}.acquire(size)
		if err != nil {
			return nil, 0, err
		}
		anonymous{}.release(probe, -1)
	}
	e, ok := m.occupy(pages(size))
	if !ok {
		return anonymous{}.acquire(size) // a limit on file size costs sharing, not the job
	}
	mem, err := unix.Mmap(int(m.f.Fd()), e.offset, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		m.vacate(e)
		return nil, 0, err
	}
	return mem, e.offset, nil
}

// occupy finds a place in the file, unless that would have to grow and cannot.
func (m *shared) occupy(need int64) (e extent, ok bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	fits := func(e extent) bool { return e.size >= need }
	if !slices.ContainsFunc(m.holes, fits) {
		more := max(need, m.size, 16<<20)
		if err := m.f.Truncate(m.size + more); err != nil {
			return extent{}, false
		}
		m.addHole(extent{m.size, more})
		m.size += more
	}
	i := slices.IndexFunc(m.holes, fits)
	hole := &m.holes[i]
	e = extent{hole.offset, need}
	if *hole = (extent{e.offset + need, hole.size - need}); hole.size == 0 {
		m.holes = slices.Delete(m.holes, i, i+1)
	}
	return e, true
}

func (m *shared) release(mem []byte, offset int64) {
	anonymous{}.release(mem, offset)
	if offset < 0 {
		return
	}
	e := extent{offset, pages(len(mem))}
	// An extent that keeps its bytes is not used again: a new slab is zero.
	if unix.Fallocate(int(m.f.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, e.offset, e.size) == nil {
		m.vacate(e)
	}
}

func (m *shared) vacate(e extent) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.addHole(e)
}

func (m *shared) addHole(e extent) {
	i, _ := slices.BinarySearchFunc(m.holes, e, func(a, b extent) int { return cmp.Compare(a.offset, b.offset) })
	m.holes = slices.Insert(m.holes, i, e)
	for _, j := range []int{i, i - 1} {
		if j >= 0 && j+1 < len(m.holes) && m.holes[j].offset+m.holes[j].size == m.holes[j+1].offset {
			m.holes[j].size += m.holes[j+1].size
			m.holes = slices.Delete(m.holes, j+1, j+2)
		}
	}
}
