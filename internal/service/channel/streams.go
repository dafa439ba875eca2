package channel

import (
	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
)

// fewStreams is how many ends a chare may have before they are worth a map.
const fewStreams = 8

// streams is a chare's ends.
type streams struct {
	list   []*stream // in the order made
	byName map[streamName]*stream
}

type streamName struct {
	peer ident.Ref
	tag  int64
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
	all.list = append(all.list, more...)
	if len(all.list) > fewStreams {
		for _, st := range all.list[len(all.byName):] {
			mapx.Put(&all.byName, streamName{st.Peer, st.Tag}, st)
		}
	}
}
