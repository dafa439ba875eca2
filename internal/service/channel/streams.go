package channel

import (
	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
)

// fewStreams is how many ends a chare may have before they are worth a map.
const fewStreams = 8

// streams is a chare's ends.
type streams struct {
	list      []*stream
	byName    map[streamName]*stream
	anyClosed bool // one has been, so NewChannel must look
	freed     epitaph
}

type streamName struct {
	Peer ident.Ref
	Tag  int64
}

// epitaph is what a chare remembers of the end that it freed last, to name a mistake with it.
type epitaph struct {
	streamName
	Closed, PeerClosed, PeerGone bool
}

// find returns nil if the chare has no such end.
func (all *streams) find(peer ident.Ref, tag int64) *stream {
	if all.byName != nil {
		return all.byName[streamName{peer, tag}]
	}
	for _, st := range all.list {
		if st.Peer == peer && st.Tag == tag {
			return st
		}
	}
	return nil
}

func (all *streams) add(more ...*stream) {
	for _, st := range more {
		st.place = len(all.list)
		all.list = append(all.list, st)
		all.anyClosed = all.anyClosed || st.Closed
	}
	if len(all.list) > fewStreams || all.byName != nil {
		for _, st := range all.list[len(all.byName):] {
			mapx.Put(&all.byName, st.name(), st)
		}
	}
}

func (all *streams) remove(st *stream) {
	last := len(all.list) - 1
	all.list[last].place = st.place
	all.list[st.place] = all.list[last]
	all.list[last] = nil
	all.list = all.list[:last]
	delete(all.byName, st.name())
	if last == 0 && all.byName != nil {
		all.list, all.byName = nil, nil // neither shrinks
	}
}
