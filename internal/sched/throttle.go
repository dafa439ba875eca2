package sched

import "time"

// Congested reports whether a send to a PE may have to wait for room.
func (p *PE) Congested(to int) bool {
	if other := p.node.lane(to); other != nil {
		return other != p && other.inbox.bytes.Load() > p.node.cfg.Sizes.InboxBytes && !p.spares(other)
	}
	return p.router.port.Throttle(p.node.OnePE(to) / p.node.ppn)
}

// A PE that waits for room spins, then offers its CPU between polls, then naps.
const (
	throttleSpins  = 64
	throttleYields = 1 << 14
	throttleNap    = 50 * time.Microsecond
)

// Throttle waits until there is room for more messages to a PE.
func (p *PE) Throttle(to int) {
	if p.mustWait(to) {
		p.waitForRoom(to)
	}
}

// trickleShare is the part of an inbox that a PE may flush to congested PEs before it waits.
const trickleShare = 128

// throttleTrickle follows a flush to a congested PE. A few small messages, such as the answers to a
// flood, do not wait: two PEs that wait for each other must take in all that comes.
func (p *PE) throttleTrickle(batch flushedBatch) {
	p.out.trickle += batch.bytes
	if int64(p.out.trickle) > p.node.cfg.Sizes.InboxBytes/trickleShare {
		p.out.trickle = 0
		p.waitForRoom(batch.to)
	}
}

func (p *PE) mustWait(to int) bool { return p.Congested(to) && !p.out.hurried && !p.node.Ended() }

// waitForRoom takes in arrivals meanwhile, so PEs that flood each other cannot deadlock. But a PE
// that is behind need not, if it waits for one that it can see is running or taking in. So its own
// senders slow down too.
func (p *PE) waitForRoom(to int) {
	if to == p.node.common.id {
		p.waitForCommon()
		return
	}
	other := p.node.lane(to)
	for polls := 0; p.mustWait(to) && !p.slowsSource(to); polls++ {
		stalled := other != nil && p.queue.behind()
		if stalled != p.inbox.stalled.Load() { // a store would take the cache line from the senders
			p.inbox.stalled.Store(stalled)
		}
		if !stalled || other.inbox.stalled.Load() {
			p.takeIn()
			p.noteWaitingPoll()
		}
		if polls > throttleYields {
			time.Sleep(throttleNap)
		} else if polls > throttleSpins || p.node.cfg.Crowded {
			p.node.giveWay()
		}
	}
	p.inbox.stalled.Store(false)
}

// Relaying says that the PE is sending on what a source PE has sent it, until it is called with -1.
func (p *PE) Relaying(source int) {
	p.out.relaying = source >= 0
	p.out.source = source
}

// slowsSource reports whether the PE had better stop reading than wait for room at to. The source of
// a flood takes nothing in until it has to wait itself, so waiting for it would take in all the flood.
func (p *PE) slowsSource(to int) bool {
	source := p.out.source
	if p.Remote(to) {
		source -= source % p.node.ppn // as a multicast names a process
	}
	return p.out.relaying && to == source && p.queue.behind()
}

// Hurry keeps sends from waiting for room, while it is on.
func (p *PE) Hurry(on bool) { p.out.hurried = on }
