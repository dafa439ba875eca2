package section

import (
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/object/reduction"
	"github.com/charmgo-hpc/charmgo/internal/object/saved"
)

// part is the [object.Part] of an element's counts in the reductions of sections. They belong to
// its index, so the next element there inherits them.
type part struct{ *Service }

func (p part) Pack(ch *object.Chare, wire []byte) []byte {
	list := p.counts.Take(ch).list()
	if len(list) > 0 {
		return message.Pack(p.pe.Port(), wire, new(list))
	}
	return wire
}

func (p part) Unpack(ch *object.Chare, wire []byte) {
	p.counts.Make(ch).add(message.Unpack[[]reduction.Count](p.pe.Port(), wire))
}

func (p part) Save(ch *object.Chare, record *saved.Chare, _ *saved.Writer) {
	record.Counts = reduction.Counts(p.counts.Of(ch).list()).Save(record.Counts)
}

func (p part) Load(ch *object.Chare, record *saved.Chare, _ *saved.Reader) {
	if list := reduction.LoadCounts(record.Counts, true); len(list) > 0 {
		p.counts.Make(ch).add(list)
	}
}

func (p part) End(ch *object.Chare, inheritance []byte) []byte { return p.Pack(ch, inheritance) }

func saveForget(arg []byte, record *saved.Message, _ *saved.Writer) {
	number, _ := raw.Open[uint64](arg)
	record.Words = []uint64{number}
}

func loadForget(record *saved.Message) (arg []byte, ok bool) {
	return raw.Bytes(record.Words), len(record.Words) == 1
}

// Serial returns the serial number of the last section that this PE made.
func (s *Service) Serial() uint64 { return s.serial }

// SetSerial makes this PE's sections go on from a serial number, after a restart.
func (s *Service) SetSerial(n uint64) { s.serial = n }

// Save writes the sections whose root this PE is.
func (s *Service) Save(w *saved.Writer) {
	for _, n := range mapx.Sorted(s.nodes) {
		if n.reductions.IsRoot() {
			head := n.reductions.Save(w)
			head.Members = n.all
			w.List("section", n.array.Type().Plan, saved.Write(w, saved.KindSection, ident.Ref{ID: n.Array, Key: n.Number}, head))
		}
	}
}

// Load reads a section of an array, on its root, and builds its tree afresh.
func (s *Service) Load(r *saved.Reader, array *object.Collection, number uint64) {
	head := saved.ReadHead[saved.Ledger](r)
	if r.Require(len(head.Members) == 0 || slices.Max(head.Members) < array.Size()) {
		s.setUpRoot(array, ident.Section{Array: array.ID, Number: number}, head.Members).reductions.Load(r, &head)
	}
}
