package transfer

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// A move or a restart closes a channel, but a put that has landed stays in the buffer, unread until
// Ready. So the chare takes along which buffers are full, and the channel that it next makes into
// one of those starts full. The program may make its channels in any order, and from other regions
// than before, so a buffer is known by where it lies in the chare's state.

// unread lists, by the name of each full buffer, the channels that it has had since its put landed.
// Ready on any of them frees it.
type unread map[string][]uint64

// past takes a Ready on a closed channel to what now stands for that.
type past struct {
	buffers map[uint64]string    // of each channel that the chare has come with
	heirs   map[string][]*direct // the channels that have started full, by buffer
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
		if len(d.buffer) > 0 {
			addresses = append(addresses, raw.Address(d.buffer))
		} else {
			addresses = append(addresses, 0)
		}
	}
	names = ch.Locate(addresses)
	ranks := map[[2]int]int{}
	for i, d := range directs {
		if bounds := [2]int{d.offset, len(d.buffer)}; names[i] == "" {
			names[i] = fmt.Sprintf("%d+%d#%d", d.offset, len(d.buffer), ranks[bounds])
			ranks[bounds]++
		}
	}
	return directs, names
}

// isPath tells the two kinds of name apart.
func isPath(name string) bool { return strings.HasPrefix(name, "state") }

// allUnread returns what ch must take along. h may be nil, and is not changed.
func (h *holdings) allUnread(ch *object.Chare) unread {
	if h == nil {
		return nil
	}
	all := maps.Clone(h.unread)
	if !slices.ContainsFunc(slices.Collect(maps.Values(h.directs)), func(d *direct) bool { return d.full }) {
		return all
	}
	directs, names := h.nameBuffers(ch)
	for i, d := range directs {
		if d.full {
			all.add(names[i], d.former...)
			all.add(names[i], d.id)
		}
	}
	return all
}

// addUnread gives ch what it had elsewhere.
func (t *Service) addUnread(ch *object.Chare, brought unread) {
	for buffer, channels := range brought {
		h := t.holdings.Make(ch)
		h.unread.add(buffer, channels...)
		for _, id := range channels {
			mapx.Put(&h.past.buffers, id, buffer)
		}
	}
}

// matchSoon has a new channel compared with the unread buffers. That waits for the end of the
// method, which may not have put the buffer in its state yet.
func (t *Service) matchSoon(h *holdings, d *direct) {
	if len(h.unread) > 0 && h.firstUnmatched == 0 {
		h.firstUnmatched = d.id
		t.pe.Sched().Defer(sched.Func(func() { t.match(d.owner) }))
	}
}

// match makes each new channel of ch full if its buffer is unread.
func (t *Service) match(ch *object.Chare) {
	if ch.Gone() {
		return
	}
	h := t.holdings.Of(ch)
	if h == nil || h.firstUnmatched == 0 {
		return
	}
	directs, names := h.nameBuffers(ch)
	for i, d := range directs {
		if former := h.unread[names[i]]; len(former) > 0 && d.id >= h.firstUnmatched {
			d.full = true
			d.former = former
			d.place = names[i]
			mapx.Put(&h.past.heirs, names[i], append(h.past.heirs[names[i]], d))
		}
	}
	for i, d := range directs {
		if d.former != nil {
			delete(h.unread, names[i])
		}
	}
	h.firstUnmatched = 0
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
