// Package monitor serves a running process's counters and profiles.
//
// Every application links it, so it speaks the little HTTP that Prometheus and
// pprof need itself. net/http would add megabytes to each binary, and
// net/http/pprof would put profiles on the application's own server.
package monitor

import (
	"context"
	"runtime/pprof"
	"strconv"
	"sync"
	"time"
)

// Labels are what profiles say of a goroutine's samples. The zero value says
// nothing, and costs nothing to apply.
type Labels struct{ ctx context.Context }

// Apply labels the calling goroutine.
func (l Labels) Apply() {
	if l.ctx != nil {
		pprof.SetGoroutineLabels(l.ctx)
	}
}

// An Entry is one method on one Meter.
type Entry struct {
	name   string
	labels Labels
	runs   uint64
	time   time.Duration
}

// Traffic is a PE's messages so far.
type Traffic struct {
	Sent, Received uint64
	QueuedBytes    int64
}

// Meter times the methods of one PE, whose goroutine calls it.
type Meter struct {
	pe      int
	clock   func() time.Duration
	count   func() Traffic
	between Labels

	mu             sync.Mutex
	traffic        Traffic
	entries        []*Entry
	running        []*Entry      // innermost last
	began, charged time.Duration // when the outermost began, and up to when time is counted

	_ [64]byte // keeps two PEs off one cache line
}

// NewMeter returns the meter of a PE. It calls count on the PE's goroutine, as a
// method starts or ends.
func NewMeter(pe int, clock func() time.Duration, count func() Traffic) *Meter {
	labels := pprof.WithLabels(context.Background(), pprof.Labels("pe", strconv.Itoa(pe)))
	return &Meter{pe: pe, clock: clock, count: count, between: Labels{labels}}
}

// NewEntry starts counting a method.
func (m *Meter) NewEntry(name string) *Entry {
	e := &Entry{name: name, labels: Labels{pprof.WithLabels(m.between.ctx, pprof.Labels("entry", name))}}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.entries = append(m.entries, e)
	return e
}

// Enter is told that the PE starts or resumes a method.
func (m *Meter) Enter(e *Entry) {
	m.mu.Lock()
	if m.charge(); len(m.running) == 0 {
		m.began = m.charged
	}
	e.runs++
	m.running, m.traffic = append(m.running, e), m.count()
	m.mu.Unlock()
	e.labels.Apply()
}

// Leave is told that the method returns or waits.
func (m *Meter) Leave() {
	m.mu.Lock()
	m.charge()
	m.running, m.traffic = m.running[:len(m.running)-1], m.count()
	m.mu.Unlock()
	m.Labels().Apply()
}

// Labels returns those of the running method.
func (m *Meter) Labels() Labels {
	if n := len(m.running); n > 0 {
		return m.running[n-1].labels
	}
	return m.between
}

func (m *Meter) charge() {
	now := m.clock()
	if n := len(m.running); n > 0 {
		m.running[n-1].time += now - m.charged
	}
	m.charged = now
}

// A reading is a meter at one moment.
type reading struct {
	Traffic
	entries       []Entry
	busy, running time.Duration
}

func (m *Meter) read() reading {
	m.mu.Lock()
	defer m.mu.Unlock()
	r := reading{Traffic: m.traffic}
	if m.charge(); len(m.running) > 0 {
		r.running = m.charged - m.began
	}
	for _, e := range m.entries {
		r.entries, r.busy = append(r.entries, *e), r.busy+e.time
	}
	return r
}
