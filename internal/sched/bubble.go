package sched

import "time"

// In a bubble of testing/synctest, time stands still until every goroutine is blocked. So a
// PE there never spins, and one that has taken stepsPerPause steps in no time pauses.
const (
	stepsPerPause = 4096
	bubblePause   = time.Millisecond
)

// InBubble reports whether the caller is in a bubble of testing/synctest. Only there does the
// time lack a monotonic reading.
func InBubble() bool {
	now := time.Now()
	return now == now.Round(0) //nolint:staticcheck // Equal would ignore that reading
}

// slower returns the pause that follows another while nothing changes: twice as long, up to
// a limit. In a bubble it goes on growing, slowly, since hours may pass there at once.
func (n *Node) slower(pause, limit time.Duration) time.Duration {
	if n.bubbled && pause >= limit {
		return pause + pause/64
	}
	return min(2*pause, limit)
}

// runInBubble is Run for such a clock.
func (p *PE) runInBubble() {
	defer p.node.watch.peSleeps()
	defer p.Close()
	p.Guard(func() {
		then := p.Now()
		for steps := 1; !p.node.Ended(); steps++ {
			if steps%stepsPerPause == 0 {
				then = p.letTimePass(then)
			}
			if !p.Step() && !p.node.Ended() && !p.Settle() && p.BeginIdle() {
				for !p.Poll() && !p.CheckClock() && !p.node.Ended() {
					p.sleep()
				}
				p.EndIdle()
			}
		}
	})
}

// letTimePass returns the time, once it is no longer then.
func (p *PE) letTimePass(then time.Duration) time.Duration {
	if p.Now() == then {
		p.Flush()
		time.Sleep(bubblePause)
	}
	p.Attend()
	return p.Now()
}
