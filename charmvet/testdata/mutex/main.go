package main

import (
	"sync"

	"github.com/charmgo-hpc/charmgo/chare"
)

type Cell struct {
	sync.RWMutex
	mu, other sync.Mutex
	f         chare.Future[int]
}

var global sync.Mutex

func (cell *Cell) Plain(c *chare.Ctx) {
	cell.mu.Lock()
	cell.f.Get(c) // want mutex `^Cell.mu is held across a wait in chare.Future.Get, .*; unlock it before the wait$`
	cell.mu.Unlock()
	cell.f.Get(c)
}

func (cell *Cell) Deferred(c *chare.Ctx) {
	global.Lock()
	defer global.Unlock()
	cell.other.Lock()
	cell.other.Unlock()
	cell.get(c) // want mutex `^global is held .*through Cell.get`
}

func (cell *Cell) Embedded(c *chare.Ctx, early bool) {
	cell.RLock()
	if early {
		cell.RUnlock()
		return
	}
	for range 3 {
		chare.Barrier(c) // want mutex `Cell.RWMutex`
	}
	cell.RUnlock()
}

func (cell *Cell) Tried(c *chare.Ctx) {
	if !cell.mu.TryLock() {
		cell.f.Get(c)
		return
	}
	cell.f.Get(c) // want mutex `Cell.mu`
	cell.mu.Unlock()
}

func (cell *Cell) get(c *chare.Ctx) { cell.f.Get(c) }
func (cell *Cell) lock()            { cell.mu.Lock() }
func (cell *Cell) unlock()          { cell.mu.Unlock() }

func (cell *Cell) with(f func()) {
	cell.mu.Lock()
	defer cell.mu.Unlock()
	f()
}

func (cell *Cell) Helpers(c *chare.Ctx) {
	cell.lock()
	cell.get(c) // want mutex `Cell.mu`
	cell.unlock()
	cell.get(c)
	cell.with(func() {
		cell.get(c) // want mutex `Cell.mu`
	})
	cell.with(func() {})
	cell.get(c)
}

func (cell *Cell) yield(c *chare.Ctx) {
	cell.mu.Unlock()
	cell.f.Get(c)
	cell.mu.Lock()
}

func (cell *Cell) guard() func() {
	cell.mu.Lock()
	return cell.mu.Unlock
}

func (cell *Cell) Fine(c *chare.Ctx, locking bool) {
	cell.mu.Lock()
	cell.yield(c)
	cell.mu.Unlock()

	release := cell.guard()
	release()
	cell.get(c)

	if locking {
		global.Lock()
	}
	if locking {
		global.Unlock()
	}
	cell.get(c)

	func() {
		global.Lock()
		defer global.Unlock()
	}()
	chare.Go(c, func() int {
		global.Lock()
		defer global.Unlock()
		return 0
	}).Get(c)
}

func main() {}
