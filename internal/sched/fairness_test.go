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

// mixedStreams keeps a message, a task and spare work going. Those that are noisy also send a burst
// of urgent messages at each turn.
func mixedStreams(t *testing.T, burst int, noisy [3]bool, calmTurns int) (turns [3]int) {
	p := newTestNode(t, Config{}).PEs()[0]
	send := func(priority int64) {
		p.ReserveAt(0, testHeader, 0, priority)
		p.Commit()
	}
	turn := func(who int) {
		turns[who]++
		for i := 0; noisy[who] && i < burst; i++ {
			send(-1)
		}
	}
	p.Handle(FirstObjectKind, func(uint16, []byte) {
		if p.Priority() == 0 {
			turn(0)
			send(0)
		}
	})
	var task Func
	task = func() {
		turn(1)
		p.Defer(task)
	}
	p.Hooks.Spare = func() bool {
		turn(2)
		return true
	}
	send(0)
	p.Defer(task)
	for turns[0]+turns[1]+turns[2] < calmTurns {
		p.Step()
	}
	return turns
}

func TestBurstsOfUrgentMessagesStarveNothing(t *testing.T) {
	const turns = 400
	for burst := 1; burst <= 24; burst++ {
		for _, noisy := range [][3]bool{{true, false, false}, {false, true, false}, {false, false, true}, {true, true, true}} {
			if noisy[1] && burst > urgentPerTask {
				continue // the task renews the burst before it ends, so the urgent stream is endless
			}
			got := mixedStreams(t, burst, noisy, turns)
			if got[0] < turns/32 || got[1] < turns/4 || got[2] < turns/32 {
				t.Errorf("bursts of %d from %v: messages, tasks and spare work had %v turns", burst, noisy, got)
			}
		}
	}
}

func TestSpareWorkWaitsForMessagesThatWereSifted(t *testing.T) {
	const waiting = 200
	p := newTestNode(t, Config{}).PEs()[0]
	send := func(n int, priority int64) {
		for range n {
			p.ReserveAt(0, testHeader, 0, priority)
			p.Commit()
		}
	}
	ran, ranBefore := 0, -1
	p.Handle(FirstObjectKind, func(uint16, []byte) {
		if p.Priority() == 0 {
			ran++
			send(urgentPerTask+1, -1)
			send(1, 0)
		}
	})
	p.Hooks.Spare = func() bool {
		ranBefore = ran
		return true
	}
	send(waiting, 0)
	for ranBefore < 0 && ran < 10*waiting {
		p.Step()
	}
	if ranBefore < waiting || ranBefore > waiting+stepsPerLook {
		t.Errorf("spare work ran after %d messages, and %d were waiting", ranBefore, waiting)
	}
}
