package channel

import (
	"fmt"
	"slices"
	"strings"

	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
)

// shownEnds is how many of a chare's other ends the line of a waiting method names.
const shownEnds = 3

// report is the [object.Hooks] Report. Values that wait at a chare whose method waits are the likely
// cause, so they are in its line.
func (s *Service) report(r *object.Report) {
	for ch := range s.pe.Chares {
		all := s.streams.Of(ch)
		if all == nil {
			continue
		}
		anyWaits := slices.ContainsFunc(all.list, func(st *stream) bool { return st.waiters.Len() > 0 })
		for _, st := range all.list {
			if st.waiters.Len() > 0 {
				r.Add("channels that are waited on", func() string { return s.describeWait(all, st) })
			} else if st.hasValues() && !anyWaits {
				r.Add("channels with unread values", func() string { return fmt.Sprintf("%v has %s", ch, s.describeUnread(st)) })
			}
		}
	}
}

func (s *Service) describeWait(all *streams, st *stream) string {
	line := fmt.Sprintf("%v waits for a value from %s with tag %d", st.waiters.At(0), s.nameOf(st.Peer), st.Tag)
	if st.PeerGone {
		line += ", but that chare has been destroyed"
	} else if st.Unmatched > 0 {
		line += ", but that chare has not closed the last Channel with that tag"
	}
	var fromPeer, fromOthers []*stream
	for _, other := range all.list {
		if other.hasValues() && other.Peer == st.Peer {
			fromPeer = append(fromPeer, other)
		} else if other.hasValues() {
			fromOthers = append(fromOthers, other)
		}
	}
	var unread []string
	for i, other := range slices.Concat(fromPeer, fromOthers) {
		if i == shownEnds {
			unread = append(unread, fmt.Sprintf("values on %d more channels", len(fromPeer)+len(fromOthers)-i))
			break
		}
		unread = append(unread, s.describeUnread(other))
	}
	if len(unread) > 0 {
		line += "; it has " + strings.Join(unread, ", and ")
	}
	return line
}

func (s *Service) describeUnread(st *stream) string {
	values := "1 unread value"
	if n := st.ready.Len() + len(st.Early); n > 1 {
		values = fmt.Sprintf("%d unread values", n)
	}
	return fmt.Sprintf("%s from %s with tag %d", values, s.nameOf(st.Peer), st.Tag)
}

func (s *Service) describe(st *stream) string {
	return fmt.Sprintf("the Channel with %s and tag %d", s.nameOf(st.Peer), st.Tag)
}

// nameOf names a chare that may be anywhere. Only the PE of a single one knows its type.
func (s *Service) nameOf(r ident.Ref) string {
	if r.IsSingle() {
		return string(r.AppendIndex([]byte("the single chare "), ident.Shape{}))
	}
	if coll := s.pe.Collection(r.ID); coll != nil {
		return coll.Name(r)
	}
	return "a member of a destroyed collection"
}
