package fabric

import (
	"errors"
	"runtime"
	"sync"
	"syscall"

	"github.com/charmgo-hpc/charmgo/internal/transport/rdma"
	"github.com/charmgo-hpc/charmgo/mempool"
)

// Registry keeps a device's live registrations, so that it can end them when it
// closes. The zero value is ready, and is safe for concurrent use.
type Registry struct {
	mu    sync.Mutex
	live  map[*registration]struct{}
	bytes int64
	made  uint64
	err   error
}

type registration struct {
	pinner runtime.Pinner
	bytes  int64
	end    func() error
}

// Add pins mem and calls register, which returns the memory's keys and a function
// that undoes it. An ENOMEM from register is explained in terms of the memlock limit.
func (r *Registry) Add(mem []byte, register func() (mempool.Registration, func() error, error)) (mempool.Registration, error) {
	e := &registration{bytes: int64(len(mem))}
	Pin(&e.pinner, mem)
	keys, end, err := register()

	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil {
		e.pinner.Unpin()
		if errors.Is(err, syscall.ENOMEM) {
			err = rdma.MemlockError(rdma.Memlock(), r.bytes+e.bytes, err)
		}
		return mempool.Registration{}, err
	}
	if r.live == nil {
		r.live = map[*registration]struct{}{}
	}
	e.end = end
	r.live[e] = struct{}{}
	r.bytes += e.bytes
	r.made++
	keys.Release = func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.release(e)
	}
	return keys, nil
}

func (r *Registry) release(e *registration) {
	if _, ok := r.live[e]; !ok {
		return
	}
	delete(r.live, e)
	r.bytes -= e.bytes
	if err := e.end(); r.err == nil {
		r.err = err
	}
	e.pinner.Unpin()
}

// Made counts the registrations so far.
func (r *Registry) Made() uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.made
}

// Close ends the registrations that are left, and returns the first failure to end any.
func (r *Registry) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for e := range r.live {
		r.release(e)
	}
	return r.err
}
