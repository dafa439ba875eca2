package section

import (
	"slices"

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

// forgetSection is for a message that an earlier release has left for an absent element.
func (s *Service) forgetSection(c *object.Context, arg []byte) {
	number, _ := raw.Open[uint64](arg)
	s.counts.Of(c.Chare()).drop(number)
}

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
	for sec := range s.all {
		if sec.root == nil {
			continue
		}
		head := sec.reductions.Save(w)
		head.Members = make([]uint64, len(sec.root.Keys))
		for i, rank := range sec.root.Ranks {
			head.Members[rank] = sec.root.Keys[i]
		}
		w.List("section", sec.array.Type().Plan, saved.Write(w, saved.KindSection, ident.Ref{ID: sec.Array, Key: sec.Number}, head))
	}
}

// Load reads a section of an array, on the PE that its number names.
func (s *Service) Load(r *saved.Reader, array *object.Collection, number uint64) {
	head, sec := saved.ReadHead[saved.Ledger](r), s.section(array, number)
	if r.Require(sec.root == nil && (len(head.Members) == 0 || slices.Max(head.Members) < array.Size())) {
		sec.becomeRoot(&office{Roll: s.newRoll(array, head.Members), Debt: object.NoDebt})
		sec.reductions.Load(r, &head)
	}
}

// resume plants the tree of each section that was loaded here, now that the elements are.
func (s *Service) resume() {
	for sec := range s.all {
		sec.plantOrHandOver()
	}
}
