package object

import "slices"

// An admission is nothing to the members, so one of a few guests starts no sweep: a DoneInserting
// would then cost as much as a broadcast. The members' cursors stay before it, and skip it later.

// sweepShare is the share of the elements that guests must have, as 1 in so many, to be worth a sweep.
const sweepShare = 8

func (c *Collection) numGuests() int { return len(c.live) - c.reductions.Members }

// tidyGuests keeps the list of guests within twice their number.
func (c *Collection) tidyGuests() {
	if a := &c.admissions; len(a.here) > 2*c.numGuests() {
		kept := slices.DeleteFunc(a.here, func(ch *Chare) bool { return !ch.IsGuest() || ch.flags&gone != 0 })
		a.here = append([]*Chare(nil), kept...)
	}
}

// offerToGuests gives entry n its turn without a sweep, if it is an admission that needs none.
func (c *Collection) offerToGuests(n uint64) (done bool) {
	b := &c.broadcasts
	if b.log.At(n).kind != logAdmission || b.open() != n || c.numGuests()*sweepShare > len(c.live) {
		return false
	}
	b.shut--
	for _, ch := range slices.Clone(c.admissions.here) {
		if ch.IsGuest() {
			ch.flags |= behind
			ch.FollowUp()
		}
	}
	return true
}

// pastAdmissions returns the first place from a member's cursor on that has no admission, or is shut.
func (b *broadcasts) pastAdmissions(cursor uint64) uint64 {
	end := cursor
	for end < b.open() && b.log.At(end).kind == logAdmission {
		end = max(end+1, b.log.At(end).skipTo)
	}
	for cursor < end { // so that the next member takes one step
		entry := b.log.At(cursor)
		cursor = max(cursor+1, entry.skipTo)
		entry.skipTo = end
	}
	return end
}

// countsTowardMark reports, on the root, whether one more admission brings the next mark nearer. A mark
// costs a visit to every element, so it comes after about as many admissions as the root has elements.
func (c *Collection) countsTowardMark() bool {
	a := &c.admissions
	a.uncounted++
	if a.uncounted <= len(c.live)/markEntries {
		return false
	}
	a.uncounted = 0
	return true
}
