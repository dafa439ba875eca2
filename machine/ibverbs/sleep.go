//go:build ibverbs

package ibverbs

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/charmgo-hpc/charmgo/internal/transport/fabric"
	"github.com/charmgo-hpc/charmgo/machine/ibverbs/internal/verbs"
)

// watch starts to wait for the completion channel and for asynchronous events.
func (d *device) watch() (err error) {
	notices, asyncEvents := d.adapter.NoticeFD(), d.adapter.EventFD()
	if err := errors.Join(unix.SetNonblock(notices, true), unix.SetNonblock(asyncEvents, true)); err != nil {
		return err
	}
	d.notices, err = fabric.Watch(notices, d.onNotice)
	if err != nil {
		return err
	}
	d.asyncEvents, err = fabric.Watch(asyncEvents, d.onAsyncEvent)
	if err != nil {
		return err
	}
	d.notices.Arm()
	d.asyncEvents.Arm()
	return nil
}

func (d *device) Arm() bool {
	switch {
	case d.broken:
		return true
	case d.taken > 0 || d.tickDue.Load() || d.resolver.due.Load() || d.board.Due():
		return false
	case !d.armed.Swap(true):
		d.counts.cgoCalls++
		d.counts.sleeps++
		if err := d.adapter.Arm(); err != nil {
			d.fail(err)
		}
	case d.quiet:
		return true
	}
	// A completion from before the arming brings no notice, so poll once more.
	d.taken = d.refillAndPoll(d.batch)
	d.quiet = d.taken == 0
	return d.quiet
}

func (d *device) onNotice() (again bool) {
	if d.adapter.TakeNotices() {
		d.armed.Store(false)
		d.events.Wake()
	}
	return true
}

func (d *device) onAsyncEvent() (again bool) {
	for {
		event, ok := d.adapter.TakeEvent()
		if !ok {
			return true
		}
		if !d.report(event) {
			return false // a dead adapter's descriptor stays readable
		}
	}
}

// report passes an event on, and says whether the job can go on.
func (d *device) report(event verbs.Event) bool {
	log := d.env.Log.Debug()
	switch event.Severity {
	case verbs.Fatal:
		peer := -1
		d.byQPNWrites.Lock()
		if c := d.byQPN[event.QPN]; c != nil {
			peer = c.Rank
		}
		d.byQPNWrites.Unlock()
		d.events.Failed(peer, fmt.Errorf("%s: asynchronous event: %s", d.choice.Port, event.Text))
		return false
	case verbs.Warning:
		log = d.env.Log.Warn()
	}
	log.Stringer("port", d.choice.Port).Str("event", event.Text).Msg("asynchronous verbs event")
	return true
}
