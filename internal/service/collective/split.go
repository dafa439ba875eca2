package collective

import (
	"cmp"
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/mix"
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/data/reducer"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/reduction"
)

// splitting is a member's part in a Split.
type splitting struct {
	color, key int
	section    ident.Section
}

// Split returns the section of the members that have the caller's color, or the zero one if that is negative.
func (s *Service) Split(c *object.Context, scope Scope, color, key int) ident.Section {
	k := s.begin(c, scope, reduction.Split, reducer.Nothing())
	k.ByTeam = true
	k.split = splitting{color: color, key: key}
	s.join(k, nil)
	section := k.split.section
	s.end(k)
	return section
}

// applicant is a member on its way to the PE that makes the section of its color.
type applicant struct {
	Color, Key, Rank int64
	Member           ident.Ref
	Position, Call   int64
}

type answer struct {
	Section ident.Section
	Call    int64
}

func (t *team) split() {
	var notes []note
	for i, k := range t.calls {
		if color := k.split.color; color >= 0 {
			a := &applicant{int64(color), int64(k.split.key), int64(k.rank), k.c.Chare().Ref, int64(t.me), int64(i)}
			notes = append(notes, note{int(mix.Bits(uint64(color)) % uint64(len(t.pes))), raw.BytesOf(a)})
		}
	}
	var all []applicant
	for _, n := range t.shuffle(notes) {
		a, _ := raw.Open[applicant](n.data)
		all = append(all, a)
	}
	slices.SortFunc(all, func(a, b applicant) int {
		return cmp.Or(cmp.Compare(a.Color, b.Color), cmp.Compare(a.Key, b.Key), cmp.Compare(a.Rank, b.Rank))
	})
	notes = nil
	for len(all) > 0 {
		var members []ident.Ref
		for n := 0; n < len(all) && all[n].Color == all[0].Color; n++ {
			members = append(members, all[n].Member)
		}
		section := t.s.sections.MakeOfAny(members)
		for _, a := range all[:len(members)] {
			notes = append(notes, note{int(a.Position), raw.BytesOf(&answer{section, a.Call})})
		}
		all = all[len(members):]
	}
	for _, n := range t.shuffle(notes) {
		a, _ := raw.Open[answer](n.data)
		t.calls[a.Call].split.section = a.Section
	}
}
