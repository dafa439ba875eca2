// Package foreign knows nothing of chares.
package foreign

import (
	"sync"
	"time"
)

type Handle struct{ close func() }

type Message interface{ Reset() }

type Note struct{ state chan int }

func (*Note) Reset() {}

func Pause() {
	time.Sleep(1)
	time.Sleep(2)
}

var (
	mu    sync.Mutex
	cache = map[int]int{}
)

func Cache(n int) {
	mu.Lock()
	defer mu.Unlock()
	cache[n] = n
}
