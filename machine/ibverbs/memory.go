//go:build ibverbs

package ibverbs

import (
	"encoding/binary"

	"github.com/charmgo-hpc/charmgo/internal/transport/fabric"
	"github.com/charmgo-hpc/charmgo/machine/ibverbs/internal/verbs"
	"github.com/charmgo-hpc/charmgo/mempool"
)

// A remote key is the adapter's 4 bytes, and one that is 1 if the memory's ordering is
// relaxed. A process with several adapters puts their keys end to end.
const keyBytes = 5

func relaxed(key []byte) bool { return key[4] == 1 }

func (d *device) Register(mem []byte, access mempool.Access) (mempool.Registration, error) {
	rights := verbs.LocalWrite
	if access&mempool.RemoteRead != 0 {
		rights |= verbs.RemoteRead
	}
	if access&mempool.RemoteWrite != 0 {
		rights |= verbs.RemoteWrite
	}
	if access&mempool.RemoteAtomic != 0 && d.adapter.Limits.Atomics {
		rights |= verbs.RemoteAtomic
	}
	key := make([]byte, keyBytes)
	// A ring's records are found by polling, and its counts overwrite each other.
	if ring := access&(mempool.RemoteRead|mempool.RemoteWrite) == mempool.RemoteWrite; !ring && !d.cfg.StrictOrder {
		rights |= verbs.Relaxed
		key[4] = 1
	}
	return d.registry.Add(mem, func() (mempool.Registration, func() error, error) {
		mr, err := d.queues.Register(fabric.Address(mem), len(mem), rights)
		binary.LittleEndian.PutUint32(key, mr.RKey)
		return mempool.Registration{Local: uint64(mr.LKey), Remote: key}, func() error { return d.queues.Deregister(mr) }, err
	})
}
