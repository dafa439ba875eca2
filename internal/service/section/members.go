package section

import (
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/data/codec"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
)

// ranking is some members of a section, with their places in it.
type ranking struct {
	Members []ident.Ref // sorted
	Ranks   []uint64
}

func (r *ranking) find(who ident.Ref) (i int, ok bool) {
	return slices.BinarySearchFunc(r.Members, who, ident.Ref.Compare)
}

func (r *ranking) rankOf(who ident.Ref) (rank uint64, ok bool) {
	i, ok := r.find(who)
	if !ok {
		return 0, false
	}
	return r.Ranks[i], true
}

// collectionOf returns that of a member, or nil if it has been destroyed.
func (sec *section) collectionOf(who ident.Ref) *object.Collection {
	if sec.array != nil {
		return sec.array
	}
	return sec.s.pe.Collection(who.ID)
}

func (sec *section) homeOf(who ident.Ref) int { return sec.collectionOf(who).Home(who.Key) }

// findHere returns a member if it is on this PE, or nil.
func (sec *section) findHere(who ident.Ref) *object.Chare {
	if c := sec.collectionOf(who); c != nil {
		return c.Find(who.Key)
	}
	return nil
}

func (s *Service) name(who ident.Ref) string {
	if c := s.pe.Collection(who.ID); c != nil {
		return c.Name(who)
	}
	return "a member of another " + who.ID.Class().String()
}

// memberType returns that of the members, or a stand-in if none has a collection here.
func (sec *section) memberType() *object.Type {
	if sec.array != nil {
		return sec.array.Type()
	}
	for _, id := range sec.Collections {
		if c := sec.s.pe.Collection(id); c != nil {
			return c.Type()
		}
	}
	return &object.Type{Name: "Section's", Plan: codec.For[struct{}]()}
}

// place is the answer to a labelPlace.
type place struct{ Rank, Size int64 }

// placeAsked follows the header of a labelPlace.
type placeAsked struct{ Member, Future ident.Ref }

// Place returns the running chare's rank in a section, and the number of members. The method must be threaded.
func (s *Service) Place(c *object.Context, over ident.Section) (rank, size int) {
	ch, sec := c.Chare(), s.find(over)
	if rank, ok := sec.serves(ch.Ref); ok {
		return int(rank), sec.Size
	}
	s.checkCollection(ch, over)
	asked := placeAsked{ch.Ref, c.NewFuture()}
	message.Send(s.pe.Port(), s.control(s.pe.Home(ch.Ref), labelPlace), header{Section: over}, raw.BytesOf(&asked))
	p, _ := raw.Open[place](c.Await(asked.Future, "its rank in a Section"))
	return int(p.Rank), int(p.Size)
}

func (sec *section) onPlace(m message.Message) {
	_, rest := raw.Open[header](m.Body)
	asked := raw.Load[placeAsked](rest)
	if rank, ok := sec.placeOrPassOn(asked.Member, m, "needs its rank in"); ok {
		sec.s.pe.Fill(asked.Future, raw.BytesOf(&place{int64(rank), int64(sec.Size)}))
	}
}
