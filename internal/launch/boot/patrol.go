package boot

import (
	"fmt"
	"time"
)

const (
	// WarnAfter is counted in patrols, not read from a clock, so that a job that was
	// suspended as a whole is not blamed for the time.
	patrolsPerWarning = 4
	leastPatrolPause  = 250 * time.Millisecond
)

// patrol is how the Coordinator notices what no PE can tell of: a process that is stopped,
// and a request to stop that the program does not act on.
type patrol struct {
	timer    *time.Timer
	stopping int // patrols since that request
}

func (p *patrol) stop() {
	if p.timer != nil {
		p.timer.Stop()
	}
}

func (c *Coordinator) patrolPause() time.Duration {
	return max(c.cfg.WarnAfter/patrolsPerWarning, leastPatrolPause)
}

func (c *Coordinator) planPatrol() {
	if c.cfg.WarnAfter == 0 {
		return
	}
	c.patrol.timer = time.AfterFunc(c.patrolPause(), func() {
		var warnings []string
		c.locked(func() {
			if !c.over() {
				warnings = c.walkPatrol()
				c.planPatrol()
			}
		})
		for _, text := range warnings {
			c.cfg.Print(prefix + text)
		}
	})
}

// walkPatrol pings each process that has answered its last ping, and returns what to warn of.
func (c *Coordinator) walkPatrol() (warnings []string) {
	limit, ping := patrolsPerWarning*c.patrolPause(), message{Kind: kindPing}.frame()
	var overdue []int
	for rank := range c.members {
		m := &c.members[rank]
		switch m.silent {
		case 0:
			m.peer.send(ping)
		case patrolsPerWarning:
			overdue = append(overdue, rank)
		}
		m.silent++
	}
	if len(overdue) > 0 {
		others := ""
		if len(overdue) > 1 {
			others = fmt.Sprintf(", nor have %d more", len(overdue)-1)
		}
		warnings = append(warnings, fmt.Sprintf("%s has not answered for %v%s; the job waits for a process that is stopped, as by a signal or a debugger", c.name(overdue[0]), limit, others))
	}

	if !c.stop {
		c.patrol.stopping = 0
		return warnings
	}
	if c.patrol.stopping == patrolsPerWarning {
		warnings = append(warnings, fmt.Sprintf("the job was asked %v ago to stop or resize, and does so only when the program has made its next Checkpoint", limit))
	}
	c.patrol.stopping++
	return warnings
}
