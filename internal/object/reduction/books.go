package reduction

import (
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/protocol/reduce"
)

// Books is all that only a root has, on its way to the next root.
type Books struct {
	Total    reduce.Weight
	Accounts []account
	Partials []packedPartial
	Retiring retiring
}

type account struct {
	Of Stream
	reduce.Stream
}

type packedPartial struct {
	Header      header
	Spec, Value []byte
	Names       []Round
	Roll        []Attendee
	Token       []byte // of its cover
	Held        bool
}

// SetParent has partial results go to another PE from now on. It is not for the root.
func (n *Node) SetParent(pe int) {
	n.cfg.Up.To = pe
	n.forgetBelow()
}

// Flush passes up every partial result now. It is not for the root.
func (n *Node) Flush() {
	for _, p := range n.open.sorted() {
		n.sendUp(p)
	}
}

// Resign makes the root a child of the PE that will be given its books.
func (n *Node) Resign(parent int) Books {
	b := Books{Total: n.ledger.Total, Partials: n.packAll(), Retiring: n.retiring}
	for _, s := range n.streams() {
		b.Accounts = append(b.Accounts, account{s, *n.ledger.Streams[s]})
	}
	n.ledger, n.retiring = nil, retiring{}
	n.SetParent(parent)
	return b
}

// packAll ends every partial, and returns them.
func (n *Node) packAll() (all []packedPartial) {
	for _, p := range n.open.sorted() {
		all = append(all, packedPartial{n.headerOf(p), p.Op.Spec(), slices.Clone(p.value), slices.Clone(p.names), slices.Clone(p.roll), p.token.Append(nil), p.held})
		n.end(p)
	}
	return all
}

// Succeed makes this node the root. It may deliver results. Unless it has never had a
// partial result, the PE must be in no Finish.
func (n *Node) Succeed(b Books) {
	own, s := n.packAll(), n.cfg.Combiner.Port.Sched()
	n.cfg.Up.To = -1
	n.ledger, n.retiring = &reduce.Ledger[Stream]{First: n.cfg.First, Total: b.Total}, b.Retiring
	for _, a := range b.Accounts {
		*n.ledger.Stream(a.Of) = a.Stream
	}
	for _, packed := range b.Partials {
		p := n.begin(packed.Header.Round, n.specOf(&packed.Header, packed.Spec))
		token, _ := s.OpenToken(packed.Token)
		p.names, p.cover = packed.Names, cover{token, int(packed.Header.Levels), packed.Held}
		n.merge(p, &packed.Header, packed.Roll, packed.Value)
	}
	for _, packed := range own {
		token, _ := s.OpenToken(packed.Token)
		s.Within(token, func() { n.receive(&packed.Header, packed.Spec, packed.Roll, packed.Value) })
		s.Release()
	}
	n.reviewReserved()
}
