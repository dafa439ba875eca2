package section

import (
	"slices"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/protocol/location"
)

// Nothing of a section should pass through a PE that has none of its members. A home that has one
// goes on serving its indices, wherever their elements are, so most moves change nothing. A home that
// has none gives each to the PE of its element, which passes it on when that moves again.
//
// Any PE can serve any index, so this affects only who can hold a collective up.

// restPerMember is how long a root waits between two trees, and a branch between two reviews, for each
// member. It is some times what they cost.
const restPerMember = time.Microsecond

// advice is what a branch tells the root.
type advice struct {
	Keys   []uint64
	Server int // a better one for those
	Vacant bool
}

// reviewMembers tells the root if the tree should change, and watches for what would make that so.
func (b *branch) reviewMembers() {
	s, array := b.sec.s, b.sec.array
	if array.Ending() {
		return
	}
	b.anchor.Stop()
	anchored := b.findAnchor(len(b.Keys))
	vacant := !slices.ContainsFunc(b.Keys, func(key uint64) bool { return array.Find(key) != nil })
	if vacant && anchored { // it is on its way
		vacant = b.Vacant
	}
	var watched []uint64
	var byServer map[int][]uint64
	for _, key := range b.Keys {
		if anchored && array.Home(key) == b.PE {
			continue
		}
		watched = append(watched, key)
		if to := b.betterServer(key); to != s.pe.ID() && to != location.Unknown {
			mapx.Put(&byServer, to, append(byServer[to], key))
		}
	}
	b.watch(watched)
	b.review.Rest(time.Duration(len(b.Keys)) * restPerMember)
	// A guess may be wrong, as the element may be on its way here. It goes by way of the PE that it names, so
	// that one in a long method is given nothing.
	for server, keys := range mapx.Sorted(byServer) {
		b.advise(server, advice{keys, server, vacant})
	}
	if matters := len(b.children) > 0 || !vacant; vacant != b.Vacant && matters { // a leaf holds up only its own
		b.advise(s.Root(b.sec.Section), advice{Vacant: vacant})
	}
}

// advise sends advice to the root, by way of a PE.
func (b *branch) advise(via int, a advice) {
	s := b.sec.s
	aside(s, s.urgent(via, labelMend), header{Section: b.sec.Section, From: int64(s.pe.ID())}, message.Pack(s.pe.Port(), nil, &a))
}

// findAnchor looks at the n keys after the last anchor, for one whose element is here, or has left for a
// PE that this home has yet to hear from. It watches the first, and reports whether there is one.
func (b *branch) findAnchor(n int) bool {
	for range n {
		b.anchorAt = (b.anchorAt + 1) % len(b.Keys)
		if key := b.Keys[b.anchorAt]; b.sec.array.Find(key) != nil || b.betterServer(key) == location.Unknown {
			b.sec.array.Watch(&b.anchor, key)
			return true
		}
	}
	return false
}

// replaceAnchor spares the elements that leave one by one a review each.
func (b *branch) replaceAnchor(key uint64, to int) {
	if b.Vacant || b.sec.array.Home(key) != b.PE || !b.findAnchor(len(b.Keys)-1) {
		b.noteNews(key, to)
	}
}

// betterServer returns this PE's best guess of where an index is.
func (b *branch) betterServer(key uint64) int {
	array := b.sec.array
	at, _ := array.Whereabouts(key, location.Version{})
	if to, ok := b.leftFor[key]; ok && at != b.PE && (at == location.Unknown || array.Home(key) != b.PE) {
		return to
	}
	if to, ok := array.Trail(key); ok && at != b.PE {
		return to
	}
	return at
}

func (b *branch) watch(keys []uint64) {
	b.stopWatches()
	b.watches = slices.Grow(b.watches[:0], len(keys))[:len(keys)]
	tell := b.noteNews
	for i, key := range keys {
		b.watches[i] = object.Watch{Tell: tell}
		b.sec.array.Watch(&b.watches[i], key)
	}
}

func (b *branch) noteNews(key uint64, to int) {
	if to != location.Unknown {
		mapx.Put(&b.leftFor, key, to)
	}
	b.sec.s.pe.Plan(&b.review)
}

func (b *branch) stopWatches() {
	for i := range b.watches {
		b.watches[i].Stop()
	}
	b.leftFor = nil
}

func (b *branch) stopWatching() {
	b.stopWatches()
	b.anchor.Stop()
	b.review.Cancel()
}

// onMend takes a branch's advice. It may be stale, but the next tree's branches look again. For that
// reason too it is dropped while the root is on its way here.
func (sec *section) onMend(m message.Message) {
	s, r := sec.s, sec.root
	if r == nil || r.freeing {
		if to := s.Root(sec.Section); r == nil && to != s.pe.ID() {
			s.pe.Port().PassOn(to, m)
		}
		return
	}
	h, wire := raw.Open[header](m.Body)
	if r.take(int(h.From), message.Unpack[advice](s.pe.Port(), wire)) {
		s.pe.Plan(&r.mending)
	}
}

// take follows a PE's advice, and reports whether that changes anything.
func (r *roll) take(from int, a advice) (changed bool) {
	changed = a.Vacant != r.Vacant[from]
	if a.Vacant {
		mapx.Put(&r.Vacant, from, true)
	} else {
		delete(r.Vacant, from)
	}
	for _, key := range a.Keys {
		if place, _ := slices.BinarySearch(r.Keys, key); r.Servers[place] == int32(from) {
			r.Servers[place] = int32(a.Server)
			delete(r.Vacant, a.Server)
			changed = true
		}
	}
	return changed
}

// mend replaces the root's tree.
func (sec *section) mend() {
	sec.root.mending.Rest(time.Duration(len(sec.root.Keys)) * restPerMember)
	sec.cutTree(false)
	sec.plantOrHandOver()
}

// plantOrHandOver plants the next tree here, unless only other PEs have members.
func (sec *section) plantOrHandOver() {
	r, here, heir := sec.root, sec.s.pe.ID(), -1
	for _, server := range r.Servers {
		if pe := int(server); !r.Vacant[pe] && (heir < 0 || pe == here) {
			heir = pe
		}
	}
	if heir < 0 || heir == here || sec.array.Ending() {
		sec.plantTree()
	} else {
		sec.handOver(heir)
	}
}
