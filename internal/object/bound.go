package object

import (
	"cmp"
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
)

// fewArrays is how many arrays may be bound together before their sites are indexed. Up to that, a
// site is found by asking each array for its element.
const fewArrays = 8

// siteIndex has the elements on this PE of many arrays that are bound together, so that an array
// costs nothing at a key where it has none.
type siteIndex struct {
	byKey  map[uint64][]*Chare // in no order
	places map[*Chare]int      // in that
}

// bind adds an array, which has no elements yet.
func (s *sites) bind(c *Collection) {
	if n := len(s.arrays); n > 0 {
		c.rank = s.arrays[n-1].rank + 1
	}
	s.arrays = append(s.arrays, c)
	if len(s.arrays) <= fewArrays || s.index != nil {
		return
	}
	s.index = new(siteIndex)
	for _, c := range s.arrays {
		for _, ch := range c.live {
			if !ch.Gone() {
				s.index.add(ch)
			}
		}
	}
}

// unbind takes out an array that has no elements left. The last one stays, so that there is always a first.
func (s *sites) unbind(c *Collection) {
	i, _ := slices.BinarySearchFunc(s.arrays, c.rank, func(other *Collection, rank int) int { return cmp.Compare(other.rank, rank) })
	switch {
	case len(s.arrays) == 1:
	case i < len(s.arrays)/2: // the shorter side moves
		copy(s.arrays[1:], s.arrays[:i])
		s.arrays[0] = nil
		s.arrays = s.arrays[1:]
	default:
		s.arrays = slices.Delete(s.arrays, i, i+1)
	}
}

// leaderID returns the array that a checkpoint has c bound to, or 0. The one in its Spec may have ended.
func (c *Collection) leaderID() ident.ID {
	if first := c.sites.arrays[0]; first != c {
		return first.ID
	}
	return 0
}

// setElement makes ch, which may be nil, the element at key on this PE.
func (c *Collection) setElement(key uint64, ch *Chare) {
	if index := c.sites.index; index != nil {
		index.remove(c.Find(key))
		index.add(ch)
	}
	c.elements.Set(key, ch)
}

func (x *siteIndex) add(ch *Chare) {
	if ch != nil {
		mapx.Put(&x.places, ch, len(x.byKey[ch.Key]))
		mapx.Put(&x.byKey, ch.Key, append(x.byKey[ch.Key], ch))
	}
}

func (x *siteIndex) remove(ch *Chare) {
	if ch == nil {
		return
	}
	site, place := x.byKey[ch.Key], x.places[ch]
	last := len(site) - 1
	site[place] = site[last]
	x.places[site[place]] = place
	delete(x.places, ch)
	site[last] = nil
	x.byKey[ch.Key] = site[:last]
	if last == 0 {
		delete(x.byKey, ch.Key)
	}
}

// AppendSite appends ch and the elements that are bound to it, in the order of their arrays.
func (ch *Chare) AppendSite(dst []*Chare) []*Chare {
	if ch.IsSingle() || len(ch.coll.sites.arrays) == 1 && !ch.Gone() {
		return append(dst, ch)
	}
	return ch.appendBound(dst)
}

func (ch *Chare) appendBound(dst []*Chare) []*Chare {
	s := ch.coll.sites
	if s.index != nil {
		dst = append(dst, s.index.byKey[ch.Key]...)
		slices.SortFunc(dst[len(dst)-len(s.index.byKey[ch.Key]):], func(a, b *Chare) int { return cmp.Compare(a.coll.rank, b.coll.rank) })
		return dst
	}
	for _, c := range s.arrays {
		if c == ch.coll && !ch.Gone() {
			dst = append(dst, ch)
		} else if other := c.Find(ch.Key); other != nil {
			dst = append(dst, other)
		}
	}
	return dst
}

// occupant returns one of the elements at key on this PE, or nil.
func (s *sites) occupant(key uint64) *Chare { return s.occupantBeside(nil, key) }

func (s *sites) occupantBeside(except *Chare, key uint64) *Chare {
	if s.index != nil {
		for _, ch := range s.index.byKey[key] {
			if ch != except {
				return ch
			}
		}
		return nil
	}
	for _, c := range s.arrays {
		if ch := c.Find(key); ch != nil && ch != except {
			return ch
		}
	}
	return nil
}
