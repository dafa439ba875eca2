package object

import (
	"cmp"
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
)

// remains is what a destroyed element has left to the next one at its index.
type remains struct {
	Array ident.ID
	Parts []byte // as the parts' End gave them
	// edited has the parts instead, from the first EditRemains, so that each of many edits need not
	// unpack and pack them all.
	edited *Chare `chare:"-"`
}

// settle puts the edits into Parts.
func (r *remains) settle() {
	if r.edited != nil {
		r.Parts = r.edited.endParts()
		r.edited = nil
	}
}

func (k *kept) findRemains(array ident.ID) (place int, ok bool) {
	return slices.BinarySearchFunc(k.remains, array, func(r remains, id ident.ID) int { return cmp.Compare(r.Array, id) })
}

func (s *sites) addRemains(key uint64, more ...remains) {
	for _, r := range more {
		k := s.keep(key)
		i, _ := k.findRemains(r.Array)
		k.remains = slices.Insert(k.remains, i, r)
		s.noteRemains(r.Array, key)
	}
}

func (s *sites) packRemains(all []remains) []byte {
	if len(all) == 0 {
		return nil
	}
	for i := range all {
		all[i].settle()
	}
	return message.Pack(&s.pe.port, nil, &all)
}

func (s *sites) unpackRemains(key uint64, wire []byte) {
	s.addRemains(key, message.Unpack[[]remains](&s.pe.port, wire)...)
}

// bequeath gives a new element what the last one at its index left, if anything.
func (s *sites) bequeath(ch *Chare) {
	k := s.kept[ch.Key]
	if k == nil {
		return
	}
	if i, ok := k.findRemains(ch.ID); ok {
		k.remains[i].settle()
		ch.inherit(k.remains[i])
		k.remains = slices.Delete(k.remains, i, i+1)
		s.tidy(ch.Key, k)
	}
}

func (ch *Chare) inherit(r remains) {
	ch.unpackParts(slices.Clone(r.Parts)) // a copy, which is aligned
}

// heirOf returns a chare that has only what was left at a key. It is on no PE's lists.
func (c *Collection) heirOf(key uint64, r remains) *Chare {
	if r.edited != nil {
		return r.edited
	}
	heir := &Chare{Ref: ident.Ref{ID: c.ID, Key: key}, coll: c, flags: gone, extra: new(extra)}
	heir.inherit(r)
	return heir
}

// KeepRemains sees to it that EditRemains finds some at key, which has no element.
func (c *Collection) KeepRemains(key uint64) {
	if _, ok := c.sites.keep(key).findRemains(c.ID); !ok {
		c.sites.addRemains(key, remains{Array: c.ID})
	}
}

// EditRemains lets a service change what a destroyed element has left at key, if anything, by
// changing a chare that has only that. edit reports whether it took the last of the service's part.
func (c *Collection) EditRemains(key uint64, edit func(*Chare) (emptied bool)) {
	k := c.sites.kept[key]
	if k == nil {
		return
	}
	i, ok := k.findRemains(c.ID)
	if !ok {
		return
	}
	r := &k.remains[i]
	*r = remains{Array: c.ID, edited: c.heirOf(key, *r)}
	if !edit(r.edited) {
		return
	}
	r.settle()
	if len(r.Parts) == 0 {
		k.remains = slices.Delete(k.remains, i, i+1)
		c.sites.tidy(key, k)
	}
}
