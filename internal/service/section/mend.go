package section

import (
	"slices"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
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
	Members []ident.Ref
	Server  int // a better one for those
	Vacant  bool
}

// reviewMembers tells the root if the tree should change, and watches for what would make that so.
func (b *branch) reviewMembers() {
	s, sec := b.sec.s, b.sec
	if sec.isEnding() {
		return
	}
	b.anchor.Stop()
	anchored := b.findAnchor(len(b.Members))
	vacant := !slices.ContainsFunc(b.Members, b.has)
	if vacant && anchored { // it is on its way
		vacant = b.Vacant
	}
	var watched []ident.Ref
	var byServer map[int][]ident.Ref
	for _, who := range b.Members {
		if who.InGroup() || anchored && sec.homeOf(who) == b.PE {
			continue
		}
		watched = append(watched, who)
		if to := b.betterServer(who); to != s.pe.ID() && to != location.Unknown {
			mapx.Put(&byServer, to, append(byServer[to], who))
		}
	}
	b.watch(watched)
	b.review.Rest(time.Duration(len(b.Members)) * restPerMember)
	// A guess may be wrong, as the element may be on its way here. It goes by way of the PE that it names, so
	// that one in a long method is given nothing.
	for server, members := range mapx.Sorted(byServer) {
		b.advise(server, advice{members, server, vacant})
	}
	if matters := len(b.children) > 0 || !vacant; vacant != b.Vacant && matters { // a leaf holds up only its own
		b.advise(s.Root(sec.Section), advice{Vacant: vacant})
	}
}

// has reports whether a member is on this PE. One of a group is served by its home, and never leaves.
func (b *branch) has(who ident.Ref) bool {
	return who.InGroup() || b.sec.collectionOf(who).Find(who.Key) != nil
}

// advise sends advice to the root, by way of a PE.
func (b *branch) advise(via int, a advice) {
	s := b.sec.s
	aside(s, s.urgent(via, labelMend), header{Section: b.sec.Section, From: int64(s.pe.ID())}, message.Pack(s.pe.Port(), nil, &a))
}

// findAnchor looks at the n members after the last anchor, for one that is here, or has left for a
// PE that this home has yet to hear from. It watches the first, and reports whether there is one.
func (b *branch) findAnchor(n int) bool {
	for range n {
		b.anchorAt = (b.anchorAt + 1) % len(b.Members)
		if who := b.Members[b.anchorAt]; b.has(who) || b.betterServer(who) == location.Unknown {
			b.sec.collectionOf(who).Watch(&b.anchor, who.Key)
			return true
		}
	}
	return false
}

// replaceAnchor spares the elements that leave one by one a review each.
func (b *branch) replaceAnchor(_ uint64, to int) {
	who := b.Members[b.anchorAt]
	if b.Vacant || b.sec.isEnding() || b.sec.homeOf(who) != b.PE || !b.findAnchor(len(b.Members)-1) {
		b.noteNews(who, to)
	}
}

// betterServer returns this PE's best guess of where an index is.
func (b *branch) betterServer(who ident.Ref) int {
	array, key := b.sec.collectionOf(who), who.Key
	at, _ := array.Whereabouts(key, location.Version{})
	if to, ok := b.leftFor[who]; ok && at != b.PE && (at == location.Unknown || array.Home(key) != b.PE) {
		return to
	}
	if to, ok := array.Trail(key); ok && at != b.PE {
		return to
	}
	return at
}

func (b *branch) watch(members []ident.Ref) {
	b.stopWatches()
	b.watches = slices.Grow(b.watches[:0], len(members))[:len(members)]
	var tell func(key uint64, to int)
	for i, who := range members {
		if i == 0 || who.ID != members[i-1].ID {
			tell = func(key uint64, to int) { b.noteNews(ident.Ref{ID: who.ID, Key: key}, to) }
		}
		b.watches[i] = object.Watch{Tell: tell}
		b.sec.collectionOf(who).Watch(&b.watches[i], who.Key)
	}
}

func (b *branch) noteNews(who ident.Ref, to int) {
	if to != location.Unknown {
		mapx.Put(&b.leftFor, who, to)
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
	for _, who := range a.Members {
		if place, _ := r.find(who); r.Servers[place] == int32(from) {
			r.Servers[place] = int32(a.Server)
			delete(r.Vacant, a.Server)
			changed = true
		}
	}
	return changed
}

// mend replaces the root's tree.
func (sec *section) mend() {
	sec.root.mending.Rest(time.Duration(len(sec.root.Members)) * restPerMember)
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
	leaves := heir >= 0 && heir != here && !sec.isEnding()
	r.detained = leaves && sec.reductions.Bypassed()
	if !leaves || r.detained {
		sec.plantTree()
	} else {
		sec.handOver(heir)
	}
}
