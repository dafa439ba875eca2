package sched

import (
	"sync/atomic"
	"time"
)

// Arming the network costs the whole process: it pauses polled rings, and the next arrival raises
// an interrupt. So a PE that goes to sleep leaves the network to any other that polls it often, which
// wakes it through its inbox. That one may stop. If it sleeps too, it arms the network itself. If it
// stays awake, so does the watcher, which then wakes a sleeper to do so. That delays a message by
// milliseconds, so it is risked only where Config.ArmingCosts, and not again for a while.

// pollsOften is how lately a PE must have polled to be relied on, beyond the gap that its pacer
// aims for. With longer methods than that, a sleeper's messages come sooner by an interrupt.
const pollsOften = 100 * time.Microsecond

// distrustTime is how long sleepers rely on no other PE, after the watcher had to wake one.
const distrustTime = 250 * time.Millisecond

// notePoll says that the PE is polling. A PE with work calls it only where it reads the clock anyway.
func (p *PE) notePoll(now time.Duration) { publish(&p.idle.polledAt, uint64(now)) }

// noteWaitingPoll is notePoll for a PE that waits for room. A simulator's clock would move if it were read.
func (p *PE) noteWaitingPoll() {
	if p.node.cfg.Wake == nil {
		p.notePoll(p.Now())
	}
}

// polled reports whether a PE that is awake has just polled the network.
func (n *Node) polled() bool {
	since := n.cfg.Clock() - pollsOften - n.pollInterval<<maxEmptyPolls
	for _, p := range n.lanes {
		if !p.inbox.asleep.Load() && time.Duration(atomic.LoadUint64(&p.idle.polledAt)) > max(since, 0) {
			return true
		}
	}
	return false
}

// armUnlessPolled reports whether the calling PE may sleep. That has said that it is asleep, so of
// two that come here at once, at least one does not rely on the other.
func (n *Node) armUnlessPolled() bool {
	if n.cfg.ArmingCosts && n.polled() && n.cfg.Clock() >= time.Duration(n.distrustUntil.Load()) {
		return true
	}
	n.armed.Store(true)
	if !n.cfg.Network.Arm() {
		n.armed.Store(false)
		return false
	}
	return true
}

// wakeToArm wakes one PE, if some sleep while the network is neither polled nor armed.
func (n *Node) wakeToArm() {
	if n.cfg.Network == nil || n.armed.Load() || n.polled() {
		return
	}
	for _, p := range n.lanes {
		if p.inbox.asleep.Load() {
			n.distrustUntil.Store(int64(n.cfg.Clock() + distrustTime))
			p.inbox.wake()
			return
		}
	}
}
