package main

import (
	"encoding/json"
	"flag"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/charmgo-hpc/charmgo/chare"
)

type stats struct{ n int }

func (s *stats) add()     { s.n++ }
func (s *stats) get() int { return s.n }

var (
	count  int
	total  stats
	shared = &stats{}
	byName = map[string]int{}
	perPE  = make([]int, 8)
	size   = flag.Int("size", 1, "")
	hits   atomic.Int64
	once   sync.Once
	mu     sync.Mutex
)

type Cell struct{ n int }

func bump() {
	count++ // want global `the entry Cell.Write writes`
}

func (*Cell) Write(c *chare.Ctx, n int) {
	count = n                // want global `^the entry Cell.Write writes the package variable count, .*; keep it in the chare`
	total.n++                // want global `total`
	total.add()              // want global `total`
	shared.n = n             // want global `shared`
	byName[""] = n           // want global `byName`
	delete(byName, "")       // want global `byName`
	perPE[c.PE()] = n        // want global `perPE`
	perPE = append(perPE, n) // want global `perPE`
	bump()
	chare.Share(c, 0, &count)                           // want global `count`
	slices.Sort(perPE)                                  // want global `perPE`
	json.Unmarshal(nil, &total)                         // want global `total`
	chare.ParallelFor(c, n, func(int, int) { count++ }) // want global `count`
	mu.Lock()
	count++ // want global `count`
	mu.Unlock()
}

func (cell *Cell) Read(_ *chare.Ctx, n int) {
	cell.n = count + *size + byName[""] + total.get()
	own := total
	own.add()
	count := n
	count++
	copy(make([]int, count), perPE)
	slices.Sort(slices.Clone(perPE))
	json.Unmarshal(nil, &own)
	hits.Add(1)
	once.Do(func() { perPE = make([]int, 16) })
}

func main() {
	chare.Entry((*Cell).Write).Threaded()
	chare.Entry((*Cell).Read).When(func(*Cell, int) bool {
		count++ // want global `the guard`
		return true
	})
	count = 1
	chare.Main(func(*chare.Ctx) error {
		count = 2
		return nil
	})
}
