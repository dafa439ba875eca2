package sched

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/charmgo-hpc/charmgo/internal/base/raw"
)

func TestRoomIsOnlyInAnOpenBatch(t *testing.T) {
	p := newTestNode(t, Config{PPN: 4, Sizes: Sizes{64, 128, 256, 1024, 2, 4, 1, 1 << 20}}).PEs()[0]
	room := func(to, n int) *Writer {
		if w := p.Room(to, n); w != nil && p.Admit(w, testHeader, n) != 0 {
			return w
		}
		return nil
	}
	if room(1, 8) != nil || room(-1, 8) != nil {
		t.Error("a closed outbox has room")
	}
	p.SendWords(0, testHeader, 0)
	p.SendWords(1, testHeader, 0)
	for _, c := range []struct {
		to, n int
		want  bool
	}{{0, 56, true}, {0, 57, false}, {1, 56, true}, {1, 57, false}, {2, 8, false}, {3, 8, false}, {-1, 8, false}} {
		if got := room(c.to, c.n) != nil; got != c.want {
			t.Errorf("room for %d bytes to PE %d: %v", c.n, c.to, got)
		}
	}
	w := room(1, 56)
	p.Append(w, testHeader, 56) // leaves 48 bytes
	w.Commit()
	if room(1, 40) == nil || room(1, 41) != nil {
		t.Error("the room does not end where the batch does")
	}
	p.Trace(nil)
	if room(0, 0) != nil || room(1, 0) != nil {
		t.Error("there is room for messages without stamps on a traced PE")
	}
}

func TestSizesThatOverrunABatchAreRefused(t *testing.T) {
	for _, sizes := range []Sizes{
		{SmallBytes: 256, BatchBytes: 128},
		{SmallBytes: 2 * SmallBytes, BatchBytes: 4 * SmallBytes},
		{SmallBytes: 64, BatchBytes: 100},
	} {
		sizes.ChunkBytes, sizes.Outboxes, sizes.InboxSlots = 256, 1, 1
		func() {
			defer func() {
				if refusal, _ := recover().(string); !strings.Contains(refusal, "would overrun its batch") {
					t.Errorf("the sizes %+v were not refused as overrunning: %q", sizes, refusal)
				}
			}()
			newTestNode(t, Config{Sizes: sizes})
		}()
	}
}

func TestTheWatcherSendsOnlyCommittedRecords(t *testing.T) {
	n := newTestNode(t, Config{PPN: 2})
	from, to := n.PEs()[0], n.PEs()[1]
	got := collect(to)
	from.Label(testHeader)
	from.SendWords(1, testHeader, 1)
	payload := from.Reserve(1, testHeader, wordBytes)
	n.Watch()
	runAll(to)
	if !slices.Equal(*got, []uint64{1}) {
		t.Fatalf("the watcher sent %v", *got)
	}
	PutWord(payload, 0, 2)
	from.Commit()
	from.Flush()
	runAll(to)
	if !slices.Equal(*got, []uint64{1, 2}) {
		t.Errorf("in all, %v came", *got)
	}
}

func TestOnlyAnExpectedLoneMessageLeavesAtOnce(t *testing.T) {
	n := newTestNode(t, Config{PPN: 2})
	from, to := n.PEs()[0], n.PEs()[1]
	got := collect(to)
	for i, turn := range []struct{ sends, atOnce int }{{2, 0}, {1, 0}, {1, 1}, {1, 1}, {3, 1}, {1, 0}, {1, 1}} {
		*got = nil
		from.Defer(Func(func() {
			for range turn.sends {
				from.SendWords(1, testHeader, 0)
			}
		}))
		from.Step()
		runAll(to)
		early := len(*got)
		runAll(from)
		runAll(to)
		if early != turn.atOnce || len(*got) != turn.sends {
			t.Errorf("turn %d: of %d messages, %d came at once and %d in all", i, turn.sends, early, len(*got))
		}
	}
}

func TestOrderOfWork(t *testing.T) {
	p := newTestNode(t, Config{}).PEs()[0]
	got := collect(p)
	for _, m := range []struct {
		priority int64
		place    uint64
	}{{7, 7}, {0, 3}, {-1, 1}, {3, 6}, {-2, 0}, {0, 4}, {7, 8}} {
		PutWord(p.ReserveAt(0, testHeader, wordBytes, m.priority), 0, m.place)
		p.Commit()
	}
	p.Defer(Func(func() { *got = append(*got, 2) }))
	p.Hooks.Spare = func() bool {
		p.Hooks.Spare = nil
		*got = append(*got, 5)
		return true
	}
	runAll(p)
	if want := []uint64{0, 1, 2, 3, 4, 5, 6, 7, 8}; !slices.Equal(*got, want) {
		t.Errorf("ran %v", *got)
	}
}

func TestSendingAndRunningAllocateNothing(t *testing.T) {
	n := newTestNode(t, Config{PPN: 2})
	a, b := n.PEs()[0], n.PEs()[1]
	for _, p := range n.PEs() {
		p.Handle(FirstObjectKind, func(uint16, []byte) {})
	}
	send := Func(func() {
		for to := range 2 {
			for priority := range int64(2) {
				a.ReserveAt(to, testHeader, 200, priority)
				a.Commit()
			}
			a.SendWords(to, testHeader, 1)
		}
	})
	allocs := testing.AllocsPerRun(100, func() {
		a.Defer(send)
		runAll(a)
		runAll(b)
	})
	if allocs > 0 {
		t.Errorf("%v allocations in each round", allocs)
	}
}

func TestTheHotCallsInline(t *testing.T) {
	out, err := exec.Command("go", "build", "-gcflags=-m", ".").CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for _, name := range []string{
		"(*PE).Room", "(*PE).Append", "(*PE).Commit", "(*PE).Ran", "(*pacer).Called", "(*pacer).Spend", "(*activity).Label", "Header.Plain",
	} {
		if !strings.Contains(string(out), "can inline "+name+"\n") {
			t.Errorf("%s does not inline", name)
		}
	}
}

func TestASlotIsTwoCacheLines(t *testing.T) {
	if raw.SizeOf[uintptr]() < 8 {
		t.Skip("a slot's pointer is shorter here")
	}
	if got := raw.SizeOf[slot](); got != 2*lineBytes {
		t.Errorf("a slot has %d bytes", got)
	}
}

func TestOnlyALoneFirstMessageIsSentAtOnce(t *testing.T) {
	n := newTestNode(t, Config{PPN: 2})
	from, to := n.PEs()[0], n.PEs()[1]
	got := collect(to)
	collect(from)
	from.Label(testHeader)
	send := func(pe, bytes int, word uint64) bool {
		record := make([]byte, wordBytes+bytes)
		PutWord(record, 1, word)
		return from.SendAtOnce(pe, testHeader, record)
	}
	rest := func() {
		from.SendWords(0, testHeader, 0)
		runAll(from)
	}
	if send(0, 8, 0) || send(1, SmallBytes, 0) {
		t.Error("a message to the PE itself, or a large one, was sent")
	}
	if !send(1, 1001, 1) || send(1, 8, 0) {
		t.Error("the first message must be sent, and the second left to a batch")
	}
	runAll(to)
	rest()
	from.SendWords(1, testHeader, 2)
	if send(1, 8, 0) {
		t.Error("a message overtook a batch")
	}
	rest()
	from.SendWords(0, testHeader, 0)
	if send(1, 8, 0) {
		t.Error("a message was sent while work waited")
	}
	rest()
	if !send(1, 8, 3) {
		t.Error("the first message after a rest was not sent")
	}
	runAll(to)
	if !slices.Equal(*got, []uint64{1, 2, 3}) || from.sent != from.received+to.received {
		t.Errorf("PE 1 got %v; %d were sent and %d received", *got, from.sent, from.received+to.received)
	}
}

func TestALazyTaskRunsAtAServiceOrBeforeTheLastFlush(t *testing.T) {
	n := newTestNode(t, Config{PPN: 2})
	from, to := n.PEs()[0], n.PEs()[1]
	got := collect(to)
	from.Label(testHeader)
	from.Lazily(Func(func() { from.SendWords(1, testHeader, 1) }))
	from.Attend()
	from.Step()
	runAll(to)
	if !slices.Equal(*got, []uint64{1}) {
		t.Errorf("after a service PE 1 has %v", *got)
	}
	from.Lazily(Func(func() { from.SendWords(1, testHeader, 2) }))
	from.Settle()
	runAll(to)
	if !slices.Equal(*got, []uint64{1, 2}) {
		t.Errorf("when PE 0 had run out of work, PE 1 had %v", *got)
	}
}
