package transfer

import (
	"fmt"

	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/data/codec"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// A program may also have finished with a put, and count on the move to make its channel ready.
// Only a deadlock tells that from a put which is still to be read. So the next put is let in at a
// deadlock, and at any other quiescence there is a warning. That comes from the sender, which alone
// knows whether a put waits.

// unreadNotice tells a source why it does not get the token.
type unreadNotice struct {
	Source   uint64
	Obstacle string
}

func (t *Service) tellUnread(d *direct, to sourceName) {
	buffer := d.place
	if !codec.IsPath(buffer) {
		buffer = fmt.Sprintf("the %d bytes at offset %d of its region", len(d.buffer), d.offset)
	}
	obstacle := fmt.Sprintf("%v has not called Ready for the put that landed in %s before it moved or restarted", d.owner, buffer)
	message.SendValue(t.pe.Port(), t.envelope(to.PE, labelUnread), &unreadNotice{to.ID, obstacle})
}

func (t *Service) onUnread(m message.Message) {
	notice := message.Unpack[unreadNotice](t.pe.Port(), m.Body)
	if s := t.sources[notice.Source]; s != nil && !s.admitted { // the token may overtake the notice
		s.obstacle = notice.Obstacle
		t.noteStall(s)
	}
}

// noteStall lists a source if its put waits behind an unread one. It stays listed until firstStall
// finds it without its obstacle.
func (t *Service) noteStall(s *source) {
	if s.waiting && s.obstacle != "" {
		t.stalled.PushBack(s)
	}
}

// firstStall describes the put that has waited longest behind an unread one, or returns "".
func (t *Service) firstStall() string {
	for t.stalled.Len() > 0 {
		if s := t.stalled.At(0); s.obstacle != "" {
			return s.describeWait()
		}
		t.stalled.PopFront()
	}
	return ""
}

func (s *source) describeWait() string {
	line := fmt.Sprintf("%v has a direct put that waits for Ready on PE %d", s.owner, s.to.Region.PE)
	if s.obstacle != "" {
		line += ": " + s.obstacle + ". A channel that is made again does not start ready over such a put. " +
			"Once it is read, call Ready, before or after the move"
	}
	return line
}

// watchForDeadlock is for a channel that has started full, and has a sender.
func (t *Service) watchForDeadlock() {
	if !t.watching {
		t.watching = true
		t.pe.Sched().BeforeDeadlock(sched.Func(t.presumeRead))
	}
}

func (t *Service) presumeRead() {
	t.watching = false
	for _, d := range mapx.Sorted(t.directs) {
		if d.former != nil && len(d.wants) > 0 {
			t.free(d)
			d.presumed = true
		}
	}
}

// warnOfPresumption is told that a put has landed in a buffer for which Ready was not called.
func (t *Service) warnOfPresumption(d *direct) {
	d.presumed = false
	if t.warned {
		return
	}
	t.warned = true
	t.pe.Job().Log.Warn().Int("pe", t.pe.ID()).Msgf("%v has not called Ready for a direct put that landed before it moved or restarted; "+
		"the next has overwritten it, since the job could not go on otherwise. Call Ready after each put", d.owner)
}
