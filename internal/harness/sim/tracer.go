package sim

import (
	"fmt"
	"maps"
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// stampLedger checks that each stamped message is received once by each PE that it is for.
type stampLedger struct {
	last uint64
	owed map[uint64]*stamped
}

type stamped struct {
	from, to int // to is negative for a multicast
	kind     sched.Kind
	missing  int          // receipts
	had      map[int]bool // the PEs that have received a multicast
}

func (l *stampLedger) send(from, to, receivers int, kind sched.Kind) uint64 {
	m := &stamped{from: from, to: to, kind: kind, missing: 1}
	if to < 0 {
		m.missing = receivers
		m.had = map[int]bool{}
	}
	if l.owed == nil {
		l.owed = map[uint64]*stamped{}
	}
	l.last++
	l.owed[l.last] = m
	return l.last
}

func (l *stampLedger) receive(stamp uint64, pe int) error {
	m := l.owed[stamp]
	if m == nil || m.had[pe] {
		return fmt.Errorf("PE %d received the stamp %d, which was never sent or has been received already", pe, stamp)
	}
	if m.had != nil {
		m.had[pe] = true
	}
	m.missing--
	if m.missing == 0 {
		delete(l.owed, stamp)
	}
	return nil
}

// checkAllReceived is for a moment when no message is queued or in transit.
func (l *stampLedger) checkAllReceived() error {
	if len(l.owed) == 0 {
		return nil
	}
	m := l.owed[slices.Min(slices.Collect(maps.Keys(l.owed)))]
	return fmt.Errorf("%d messages were lost, the first of kind %d from PE %d to PE %d", len(l.owed), m.kind, m.from, m.to)
}

// tracer is one PE's sched.Tracer. It records nothing, and ends the job if the
// scheduler calls it wrongly.
type tracer struct {
	pe   *virtualPE
	idle bool
}

func (t *tracer) Sent(to int, only func(pe int) bool, k sched.Kind, _ uint16, _ int) uint64 {
	s := t.pe.sim
	receivers := s.Nodes * s.PPN
	for pe := 0; only != nil && pe < s.Nodes*s.PPN; pe++ {
		if !only(pe) {
			receivers--
		}
	}
	return s.stamps.send(t.pe.ID(), to, receivers, k)
}

func (t *tracer) Received(stamp uint64) {
	if err := t.pe.sim.stamps.receive(stamp, t.pe.ID()); err != nil {
		t.pe.Node().Fail(err)
	}
	if t.idle {
		t.pe.Node().Fail(fmt.Errorf("PE %d ran a message while its tracer took it to be idle", t.pe.ID()))
	}
}

func (t *tracer) Idle(idle bool) {
	if idle == t.idle {
		t.pe.Node().Fail(fmt.Errorf("PE %d told its tracer Idle(%v) twice in a row", t.pe.ID(), idle))
	}
	t.idle = idle
}
