package message

import (
	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/protocol/wave"
)

// NewWave returns this PE's part in waves over the spanning tree, one at a time. up
// says how a subtree's sum travels, and its To is the root. The handler of those
// messages must unpack the V and give it to the Count's Add.
func NewWave[V any](p *Port, up Envelope, merge func(sum *V, part V), done func(sum V)) *wave.Count[V] {
	return newCount(p, up.To, merge, done, func(parent int, sum V) {
		up.To = parent
		SendValue(p, up, &sum)
	})
}

func newCount[V any](p *Port, root int, merge func(*V, V), done func(V), up func(int, V)) *wave.Count[V] {
	node, id := p.s.Node(), p.s.ID()
	return &wave.Count[V]{
		Parent: node.Parent(id, root), Children: len(node.AppendChildren(nil, id, root)),
		Merge: merge, Up: up, Done: done,
	}
}

// RollCalls are waves that add up numbers. Each has a name and a root of its own, so
// any number can be under way.
type RollCalls struct {
	Port  *Port
	Kind  Kind // with Label, of the messages that Receive must be given
	Label uint16
	Done  func(call RollCall, sum uint64) // on the root, when every PE has answered

	open map[RollCall]*wave.Count[uint64]
}

// RollCall names one roll call.
type RollCall struct {
	ID   ident.ID
	N    uint64
	Root int64
}

type rollAnswer struct {
	Call RollCall
	Sum  uint64
}

// Answer gives this PE's answer.
func (r *RollCalls) Answer(call RollCall, n uint64) {
	count := r.open[call]
	if count == nil {
		count = r.begin(call)
	}
	if count.Missing() == 1 {
		delete(r.open, call)
	}
	count.Add(n)
}

func (r *RollCalls) begin(call RollCall) *wave.Count[uint64] {
	count := newCount(r.Port, int(call.Root),
		func(sum *uint64, n uint64) { *sum += n },
		func(sum uint64) { r.Done(call, sum) },
		func(parent int, sum uint64) {
			Send(r.Port, Envelope{To: parent, Kind: r.Kind, Label: r.Label}, rollAnswer{call, sum})
		})
	mapx.Put(&r.open, call, count)
	return count
}

// Receive takes the answer of a child's subtree.
func (r *RollCalls) Receive(m Message) {
	a, _ := raw.Open[rollAnswer](m.Body)
	r.Answer(a.Call, a.Sum)
}
