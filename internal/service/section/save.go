package section

import (
	"errors"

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
	for sec := range s.all {
		if sec.root == nil {
			continue
		}
		head := sec.reductions.Save(w)
		head.Lost = sec.root.Lost
		inOrder := make([]ident.Ref, len(sec.root.Members))
		for i, rank := range sec.root.Ranks {
			inOrder[rank] = sec.root.Members[i]
		}
		if sec.array == nil {
			head.Mixed = inOrder
		} else {
			for _, who := range inOrder {
				head.Members = append(head.Members, who.Key)
			}
		}
		w.List("section", sec.memberType().Plan, saved.Write(w, saved.KindSection, ident.Ref{ID: sec.Array, Key: sec.Number}, head))
	}
}

// Load reads a section, on the PE that its number names.
func (s *Service) Load(r *saved.Reader, id ident.Section) {
	head, sec := saved.ReadHead[saved.Ledger](r), s.section(id)
	members := head.Mixed
	for _, key := range head.Members {
		members = append(members, ident.Ref{ID: id.Array, Key: key})
	}
	for _, who := range members {
		c := s.pe.Collection(who.ID)
		if !r.Require(c != nil && (who.Key < c.Size() || who.InGroup()) && (sec.array == nil || sec.array == c)) {
			return
		}
		head.Lost = head.Lost || who.Key >= c.Size()
	}
	if !r.Require(sec.root == nil) {
		return
	}
	if head.Lost {
		if len(head.Partials) > 0 {
			r.Check(errors.New("a Section of a group was saved with an unfinished reduction, so that group cannot restart with fewer members"))
		}
		members = nil
	}
	o := office{Roll: s.newRoll(members), Facts: factsOf(id, members), Debt: object.NoDebt}
	o.Roll.Lost = head.Lost
	sec.becomeRoot(&o)
	sec.reductions.Load(r, &head)
}

// resume plants the tree of each section that was loaded here, now that the elements are.
func (s *Service) resume() {
	for sec := range s.all {
		sec.plantOrHandOver()
	}
}
