package sched

import (
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/machine"
	"github.com/charmgo-hpc/charmgo/mempool"
)

const (
	labelBulk uint16 = iota
	labelStream
	labelStop
)

// floodTest is a sender that never waits, and a receiver that the test steps.
type floodTest struct {
	from, to *PE
	ran      [labelStop + 1]int
}

func newFloodTest(t *testing.T) *floodTest {
	var now time.Duration
	n := newTestNode(t, Config{PPN: 2, Clock: func() time.Duration {
		now += 10 * time.Microsecond
		return now
	}})
	f := &floodTest{from: n.PEs()[0], to: n.PEs()[1]}
	f.from.Hurry(true)
	f.to.Handle(FirstObjectKind, func(label uint16, _ []byte) {
		f.ran[label]++
		if label == labelStream && f.ran[labelStop] == 0 {
			f.send(f.to, labelStream, 0, -1)
		}
	})
	return f
}

func (f *floodTest) send(from *PE, label uint16, bytes int, priority int64) {
	from.ReserveAt(f.to.id, Head(FirstObjectKind, label), bytes, priority)
	from.Commit()
}

// fill sends until a real sender would wait, or it has sent most, and returns how many it sent.
func (f *floodTest) fill(most, bytes int, priority int64) (sent int) {
	for ; sent < most && !f.from.Congested(f.to.id); sent++ {
		f.send(f.from, labelBulk, bytes, priority)
	}
	f.from.Flush()
	return sent
}

func TestABacklogOfAnyPriorityIsBounded(t *testing.T) {
	for _, c := range []struct {
		bytes    int
		priority int64
	}{{1 << 20, 0}, {1 << 20, 5}, {1 << 20, -5}, {2000, 5}} {
		f, sent := newFloodTest(t), 0
		for range 16 {
			sent += f.fill(1<<30, c.bytes, c.priority)
			f.to.Step()
			if waiting := (sent - f.ran[labelBulk]) * c.bytes; waiting > 85<<20 {
				t.Fatalf("%+v: %d MiB wait", c, waiting>>20)
			}
		}
	}
}

func TestAnUrgentMessageOvertakesALongBacklog(t *testing.T) {
	f := newFloodTest(t)
	for left := 56; left > 0; f.to.Step() {
		left -= f.fill(left, 1<<20, 5)
	}
	before := f.ran[labelBulk]
	f.send(f.from, labelStop, 0, -9)
	f.from.Flush()
	f.to.Step()
	if f.ran[labelStop] != 1 || before > 10 {
		t.Errorf("ran %v", f.ran)
	}
}

func TestABacklogThatCannotRunDoesNotStopArrivals(t *testing.T) {
	for _, priority := range []int64{0, 5} {
		f := newFloodTest(t)
		f.send(f.to, labelStream, 0, -1)
		for left := 100; left > 0; f.to.Step() {
			left -= f.fill(left, 1<<20, priority)
			if f.ran[labelStream] > 100_000 {
				t.Fatalf("priority %d: the PE has stopped reading, with %d MiB to come", priority, left)
			}
		}
		f.send(f.from, labelStop, 0, -9)
		f.from.Flush()
		for steps := 0; f.ran[labelStop] == 0; steps++ {
			f.to.Step()
			if steps > 10_000 {
				t.Fatalf("priority %d: the urgent message does not run", priority)
			}
		}
		runAll(f.to)
		if q := &f.to.queue; f.ran[labelBulk] != 100 || q.bytes() != 0 || q.backlog.bytes != 0 {
			t.Errorf("priority %d: ran %v, and %d and %d bytes are left", priority, f.ran, q.bytes(), q.backlog.bytes)
		}
	}
}

func TestOnlyALongTrickleWaitsForRoom(t *testing.T) {
	f := newFloodTest(t)
	f.fill(1<<30, 1<<20, 0)
	f.from.Hurry(false)
	// The sender takes this in once it waits, and only then does the receiver make room.
	f.to.ReserveAt(f.from.id, Head(FirstObjectKind, labelBulk), 1<<20, 0)
	f.to.Commit()
	waited := func() bool { return f.from.inbox.bytes.Load() == 0 }
	var receiver sync.WaitGroup
	receiver.Go(func() {
		for !waited() {
			runtime.Gosched()
		}
		for f.to.inbox.bytes.Load() > 0 {
			f.to.takeIn()
		}
	})
	kib := 0
	for ; kib < 100 && !waited(); kib++ {
		f.send(f.from, labelBulk, 1<<10-wordBytes, 0)
		f.from.Flush()
	}
	f.from.takeIn()
	receiver.Wait()
	if kib != 65 {
		t.Errorf("it waited after %d KiB", kib)
	}
}

func TestARelayThatIsBehindDoesNotWaitForItsSource(t *testing.T) {
	f := newFloodTest(t)
	f.fill(6, 1<<20, 0)
	for f.to.inbox.waiting() {
		f.to.takeIn()
	}
	for source, want := range map[int]bool{f.from.id: true, f.to.id: false, -1: false} {
		f.to.Relaying(source)
		if got := f.to.slowsSource(f.from.id); got != want {
			t.Errorf("relaying for %d: %v", source, got)
		}
	}
	runAll(f.to)
	f.to.Relaying(f.from.id)
	if f.to.slowsSource(f.from.id) {
		t.Error("it does not wait, though it has caught up")
	}
}

// floodingNetwork has a large message ready whenever it is advanced.
type floodingNetwork struct {
	Network
	advances int
}

type floodingPort struct {
	Port
	network *floodingNetwork
	sink    machine.Sink
}

func (*floodingNetwork) PollCost() time.Duration { return 0 }

func (n *floodingNetwork) NewPort(_ *mempool.Cache, sink machine.Sink) Port {
	return &floodingPort{network: n, sink: sink}
}

func (p *floodingPort) Advance() bool {
	p.network.advances++
	p.sink.Packet(0, make([]byte, 1<<20))
	return true
}

func TestTheWatcherFillsAnInboxOnlyDuringALongMethod(t *testing.T) {
	var now time.Duration
	network := new(floodingNetwork)
	n := newTestNode(t, Config{Nodes: 2, Network: network, Clock: func() time.Duration { return now }})
	n.PEs()[0].Label(testHeader)
	for ; now < fullInboxPatience; now += watchInterval {
		n.Watch()
	}
	early := network.advances
	now += watchInterval
	n.Watch()
	if early != 9 || network.advances != early+1 {
		t.Errorf("%d MiB came early in the method, and %d in all", early, network.advances)
	}
}
