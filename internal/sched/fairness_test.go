package sched

import "testing"

func TestEndlessTasksStarveNothingOfTheirRankOrAbove(t *testing.T) {
	const steps = 900
	for _, c := range []struct {
		priority        int64
		messages, tasks int // the least of each
	}{{0, steps / 16, steps / 2}, {-1, steps * 8 / 9, steps / 9}} {
		p := newTestNode(t, Config{}).PEs()[0]
		messages, tasks, spares := 0, 0, 0
		send := func() {
			p.ReserveAt(0, testHeader, 0, c.priority)
			p.Commit()
		}
		p.Handle(FirstObjectKind, func(uint16, []byte) {
			messages++
			send()
		})
		var task Func
		task = func() {
			tasks++
			p.Defer(task)
		}
		p.Hooks.Spare = func() bool {
			spares++
			return true
		}
		send()
		p.Defer(task)
		for range steps {
			p.Step()
		}
		if messages < c.messages || tasks < c.tasks || spares < 3 {
			t.Errorf("priority %d: %d messages, %d tasks and %d pieces of spare work ran", c.priority, messages, tasks, spares)
		}
	}
}
