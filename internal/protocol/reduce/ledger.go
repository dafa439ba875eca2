// Package reduce decides when a reduction has heard from every element, while
// elements move, multiply and die.
//
// Each member has a weight, and the weights add up to a total that the root
// knows. A parent gives its child a random part of its own, and tells nobody.
// A contribution carries its element's weight, so partial results can merge on
// any route, and a reduction is whole when their weights reach the total. The
// parts are random because with fixed ones a partial sum could match too early.
package reduce

import "math/bits"

// Weight is a number modulo 2^128.
type Weight struct{ Lo, Hi uint64 }

// Units returns the weight of n original members.
func Units(n uint64) Weight { return Weight{Lo: n} }

// Plus returns w + v.
func (w Weight) Plus(v Weight) Weight {
	lo, carry := bits.Add64(w.Lo, v.Lo, 0)
	return Weight{lo, w.Hi + v.Hi + carry}
}

// Minus returns w - v.
func (w Weight) Minus(v Weight) Weight {
	lo, borrow := bits.Sub64(w.Lo, v.Lo, 0)
	return Weight{lo, w.Hi - v.Hi - borrow}
}

// Stream is the root's account of the reductions of one tag.
type Stream struct {
	Next    uint64            // the oldest unfinished reduction
	Owed    Weight            // of the members that take part in Next
	Changes map[uint64]Weight // what is added to Owed on reaching a later one
}

// Change adds w to what reduction n and all later ones are owed.
func (s *Stream) Change(n uint64, w Weight) {
	if n <= s.Next {
		s.Owed = s.Owed.Plus(w)
		return
	}
	if s.Changes == nil {
		s.Changes = map[uint64]Weight{}
	}
	s.Changes[n] = s.Changes[n].Plus(w)
}

// Finish moves on to the next reduction if got is all that Next is owed.
func (s *Stream) Finish(got Weight) bool {
	if got != s.Owed {
		return false
	}
	s.Next++
	if len(s.Changes) == 0 {
		return true
	}
	if w, ok := s.Changes[s.Next]; ok {
		s.Owed = s.Owed.Plus(w)
		delete(s.Changes, s.Next)
	}
	return true
}

// Ledger is the root's account of an array or a section, by stream.
type Ledger[K comparable] struct {
	First   uint64 // the number of each stream's first reduction
	Total   Weight // of the living members
	Streams map[K]*Stream

	last    *Stream // saves the lookup of a stream that is used again and again
	lastKey K
}

// Stream returns the stream of k. A new one is owed by the living alone: the
// dead named every stream that they had contributed to.
func (l *Ledger[K]) Stream(k K) *Stream {
	if l.last != nil && l.lastKey == k {
		return l.last
	}
	s := l.Streams[k]
	if s == nil {
		if l.Streams == nil {
			l.Streams = map[K]*Stream{}
		}
		s = &Stream{Next: l.First, Owed: l.Total}
		l.Streams[k] = s
	}
	l.last, l.lastKey = s, k
	return s
}

// Drop forgets the streams that idle picks, so that they start again. Each must be owed by the living alone.
func (l *Ledger[K]) Drop(idle func(K, *Stream) bool) {
	kept := map[K]*Stream{} // a map never shrinks
	for k, s := range l.Streams {
		if !idle(k, s) {
			kept[k] = s
		}
	}
	l.Streams, l.last = kept, nil
}

// Leave takes a dead member out of every reduction that it had not reached.
// next has its next reduction in each stream that it ever contributed to.
func (l *Ledger[K]) Leave(w Weight, next map[K]uint64) {
	for k := range next {
		l.Stream(k)
	}
	for k, s := range l.Streams {
		s.Change(next[k], Weight{}.Minus(w))
	}
	l.Total = l.Total.Minus(w)
}

// Join adds new members, at the reduction of each stream that from gives.
func (l *Ledger[K]) Join(w Weight, from func(K, *Stream) uint64) {
	for k, s := range l.Streams {
		s.Change(from(k, s), w)
	}
	l.Total = l.Total.Plus(w)
}
