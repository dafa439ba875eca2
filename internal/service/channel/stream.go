package channel

import (
	"github.com/charmgo-hpc/charmgo/internal/base/deque"
	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/data/codec"
	"github.com/charmgo-hpc/charmgo/internal/data/registry"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/saved"
)

// stream is the state of one end.
type stream struct {
	Peer           ident.Ref
	Tag            int64
	Sent, Received uint64 // the next number each way
	saved.ChannelClosing

	ready   deque.Deque[value]           `chare:"-"` // those from Received on, up to the first that has not come
	Early   map[uint64]value             // the rest, by number
	waiters deque.Deque[*object.Context] `chare:"-"` // in the order they asked
	backlog *backlog                     `chare:"-"` // nil unless it has something
	place   int                          `chare:"-"` // in its chare's list

	plan    *codec.Plan  `chare:"-"` // of the last value
	planKey registry.Key `chare:"-"`
}

type value struct {
	Type uint64 // the hash of its plan, or portable
	Wire []byte
}

// portable is the Type of a value from before a restart. Only Recv knows its plan.
const portable = 0

func (st *stream) name() streamName { return streamName{st.Peer, st.Tag} }

// awaited returns the number of the first value that has not come.
func (st *stream) awaited() uint64 { return st.Received + uint64(st.ready.Len()) }

func (st *stream) hasValues() bool { return st.ready.Len()+len(st.Early) > 0 }

// add takes value n, and reports false if that has come before.
func (st *stream) add(n uint64, v value) bool {
	if n == st.awaited() {
		st.ready.PushBack(v)
		st.promote()
		return true
	}
	_, again := st.Early[n]
	mapx.Put(&st.Early, n, v)
	return !again && int64(n-st.awaited()) > 0
}

// promote makes ready the early values that are so no longer.
func (st *stream) promote() {
	for len(st.Early) > 0 {
		v, ok := st.Early[st.awaited()]
		if !ok {
			return
		}
		delete(st.Early, st.awaited())
		st.ready.PushBack(v)
	}
}

// demote is the inverse of promote, for a stream that will be packed or given other numbers.
func (st *stream) demote() {
	for st.ready.Len() > 0 {
		v := st.ready.PopBack()
		mapx.Put(&st.Early, st.awaited(), v)
	}
}

// values yields those that have come and have not been received, with their numbers.
func (st *stream) values(yield func(uint64, value) bool) {
	for i := range st.ready.Len() {
		if !yield(st.Received+uint64(i), st.ready.At(i)) {
			return
		}
	}
	for n, v := range st.Early {
		if !yield(n, v) {
			return
		}
	}
}
