package transfer

import (
	"fmt"
	"maps"
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/data/codec"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// A move or a restart closes a channel, but a put that has landed stays in the buffer, unread until
// Ready. So the chare takes along which buffers are full, and the channel that it next makes into
// one of those starts full. The program may make its channels in any order, and from other regions
// than before, so a buffer is known by where it lies in the chare's state.

// unread lists, by the name of each full buffer, the channels that it has had since its put landed.
// Ready on any of them frees it. On the way it also has the paths of the other buffers, with no channels:
// to learn that a buffer is none of the full ones would take a look at each of those.
type unread map[string][]uint64

// past ties the channels that a chare has come with to those that it makes.
type past struct {
	buffers map[uint64]string    // of each channel that the chare has come with
	heirs   map[string][]*direct // the channels that have started full, by buffer
	ready   map[string]bool      // the paths of buffers that have come ready, and have no channel yet

	finder *codec.Finder  // of the paths in unread and ready; nil until it is needed
	hidden bool           // a buffer has come that is known by its bounds
	ranks  map[bounds]int // how many of the new channels are outside the state
}

// bounds are those of a buffer in its region.
type bounds struct{ offset, bytes int }

func (d *direct) bounds() bounds { return bounds{d.offset, len(d.buffer)} }

func (b bounds) name(rank int) string { return fmt.Sprintf("%d+%d#%d", b.offset, b.bytes, rank) }

// address is 0 for an empty buffer, which lies nowhere.
func (d *direct) address() uintptr {
	if len(d.buffer) == 0 {
		return 0
	}
	return raw.Address(d.buffer)
}

// keptChannels bounds a list of unread, since a program need never call Ready. The first is always kept.
const keptChannels = 16

// add is for channels that are newer than the buffer's others.
func (u *unread) add(buffer string, channels ...uint64) {
	all := slices.Concat((*u)[buffer], channels)
	if extra := len(all) - keptChannels; extra > 0 {
		all = slices.Delete(all, 1, 1+extra)
	}
	mapx.Put((*map[string][]uint64)(u), buffer, all)
}

// nameBuffers returns the channels of ch, oldest first, and the names of their buffers. One that
// cannot be found in the state goes by its bounds, and its rank among those with the same.
func (h *holdings) nameBuffers(ch *object.Chare) (directs []*direct, names []string) {
	var addresses []uintptr
	for _, d := range mapx.Sorted(h.directs) {
		directs = append(directs, d)
		addresses = append(addresses, d.address())
	}
	names = ch.Locate(addresses)
	ranks := map[bounds]int{}
	for i, d := range directs {
		if b := d.bounds(); names[i] == "" {
			names[i] = b.name(ranks[b])
			ranks[b]++
		}
	}
	return directs, names
}

// allUnread returns what ch must take along. h may be nil, and is not changed.
func (h *holdings) allUnread(ch *object.Chare) unread {
	if h == nil {
		return nil
	}
	all := maps.Clone(h.unread)
	if len(all) == 0 && !slices.ContainsFunc(slices.Collect(maps.Values(h.directs)), func(d *direct) bool { return d.full }) {
		return nil
	}
	for path := range h.past.ready {
		all.add(path)
	}
	directs, names := h.nameBuffers(ch)
	for i, d := range directs {
		if d.full {
			all.add(names[i], d.former...)
			all.add(names[i], d.id)
		} else if codec.IsPath(names[i]) {
			all.add(names[i])
		}
	}
	return all
}

// addUnread gives ch what it had elsewhere.
func (t *Service) addUnread(ch *object.Chare, brought unread) {
	for buffer, channels := range brought {
		h := t.holdings.Make(ch)
		if len(channels) == 0 {
			mapx.Put(&h.past.ready, buffer, true)
			continue
		}
		h.unread.add(buffer, channels...)
		h.past.hidden = h.past.hidden || !codec.IsPath(buffer)
		for _, id := range channels {
			mapx.Put(&h.past.buffers, id, buffer)
		}
	}
}

// matchSoon has a new channel compared with the unread buffers. That waits for the end of the
// method, which may not have put the buffer in its state yet.
func (t *Service) matchSoon(h *holdings, d *direct) {
	if len(h.unread) == 0 {
		return
	}
	h.unmatched = append(h.unmatched, d)
	if len(h.unmatched) == 1 {
		t.pe.Sched().Defer(sched.Func(func() { t.match(d.owner) }))
	}
}

// match makes each new channel of ch full if its buffer is unread.
func (t *Service) match(ch *object.Chare) {
	if ch.Gone() {
		return
	}
	h := t.holdings.Of(ch)
	if h == nil || len(h.unmatched) == 0 {
		return
	}
	names := h.nameUnmatched(ch)
	for i, d := range h.unmatched {
		delete(h.past.ready, names[i])
		if d.readied {
			delete(h.unread, names[i])
		} else if former := h.unread[names[i]]; len(former) > 0 && h.directs[d.id] != nil {
			d.full = true
			d.former = former
			d.place = names[i]
			mapx.Put(&h.past.heirs, names[i], append(h.past.heirs[names[i]], d))
		}
	}
	for _, d := range h.unmatched {
		if d.former != nil {
			delete(h.unread, d.place)
		}
	}
	h.unmatched = nil
	if len(h.unread) == 0 {
		h.past.finder, h.past.ready = nil, nil
	}
}

// nameUnmatched returns the name that the buffer of each new channel has come with, or "".
func (h *holdings) nameUnmatched(ch *object.Chare) []string {
	if h.past.finder == nil {
		known := slices.AppendSeq(slices.Collect(maps.Keys(h.unread)), maps.Keys(h.past.ready))
		h.past.finder = ch.NewFinder(slices.DeleteFunc(known, func(name string) bool { return !codec.IsPath(name) }))
	}
	h.past.finder.Changed()
	names := make([]string, len(h.unmatched))
	var strangers []int
	var addresses []uintptr
	for i, d := range h.unmatched {
		names[i] = h.past.finder.Find(d.address())
		if names[i] == "" && h.past.hidden {
			strangers = append(strangers, i)
			addresses = append(addresses, d.address())
		}
	}
	for n, path := range ch.Locate(addresses) {
		if path == "" {
			names[strangers[n]] = h.rank(h.unmatched[strangers[n]])
		}
	}
	return names
}

// rank names a new channel whose buffer is not in the state.
func (h *holdings) rank(d *direct) string {
	b := d.bounds()
	rank := h.past.ranks[b]
	if h.directs[d.id] != nil {
		d.ranked = true
		mapx.Put(&h.past.ranks, b, rank+1)
	}
	return b.name(rank)
}

// forget is for a channel whose region is withdrawn.
func (h *holdings) forget(d *direct) {
	delete(h.directs, d.id)
	if d.ranked {
		h.past.ranks[d.bounds()]--
	}
}

// readyFormer is Ready for a channel that is closed.
func (t *Service) readyFormer(ch *object.Chare, id uint64) {
	h := t.holdings.Of(ch)
	if h == nil {
		return
	}
	buffer, ok := h.past.buffers[id]
	if !ok {
		return
	}
	delete(h.unread, buffer)
	for _, d := range h.past.heirs[buffer] {
		if d.former != nil && h.directs[d.id] != nil {
			t.free(d)
		}
	}
}
