package sched

import (
	"slices"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/base/deque"
)

func TestTimersFireInOrder(t *testing.T) {
	var counts messageCounts
	var fired []string
	q := timers{clock: func() time.Duration { return 100 }, counts: &counts}
	note := func(name string) Task { return Func(func() { fired = append(fired, name) }) }
	q.InBackground(1, note("background"))
	if got := q.untilForeground(); got != never {
		t.Errorf("with only a background timer, the next is in %v", got)
	}
	q.After(never, note("never"))
	q.After(20, note("first"))
	q.After(20, note("second"))
	stopped := q.After(5, note("stopped"))
	q.Stop(stopped)
	q.Stop(stopped)
	if got := q.untilForeground(); got != 20 {
		t.Errorf("the next foreground timer is in %v", got)
	}
	var tasks deque.Deque[Task]
	q.fire(120, &tasks)
	for tasks.Len() > 0 {
		tasks.PopFront().Run()
	}
	if want := []string{"background", "first", "second"}; !slices.Equal(fired, want) {
		t.Errorf("fired %v, want %v", fired, want)
	}
	if q.untilForeground() == never || counts != (messageCounts{holds: 3, releases: 3}) {
		t.Errorf("one foreground timer is left and three have ended, yet the next is in %v and the counts are %v", q.untilForeground(), counts)
	}
}
