package options

import (
	"math"
	"time"
)

// Options of the scheduler.
var (
	QueueLimit = Size("+queue-limit", Scheduling, min(4<<30, math.MaxInt), 1<<10, math.MaxInt,
		"abort when one PE has this much in messages that are queued, held, parked or in channels, not counting the largest")
	WarnAfter = Duration("+warn-after", Scheduling, 30*time.Second, 0,
		"warn of a method that keeps its PE this long, or of so long a wait for quiescence, a Go function, timers or a stopped process; 0 for never")
)
