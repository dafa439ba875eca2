package shm

import (
	"bytes"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/charmgo-hpc/charmgo/internal/base/ring"
	"github.com/charmgo-hpc/charmgo/internal/harness/testnet"
	"github.com/charmgo-hpc/charmgo/machine"
)

// lineSink is a sink that asks its port for the fast path.
type lineSink struct {
	machine.Sink
	ring.LinePort
}

func (s *lineSink) UseLinePort(p ring.LinePort) { s.LinePort = p }

// One goroutine plays the sender and two ports of the receiver, over many laps of
// a small ring.
func TestEachMessageIsTakenOrPolledOnce(t *testing.T) {
	j := testnet.Start(t, 2, machine.Tuning{RingBytes: ring.MinSize, RingAfter: 1}, Open)
	from, to := j.Nodes[0], j.Nodes[1]
	j.Run(func(n *testnet.Node) {
		for n.Count("ring.sent") == 0 && n == from {
			n.Send(1, 0, nil)
			n.Poll()
			testnet.Yield()
		}
	})
	j.Run(func(n *testnet.Node) {
		if n == to {
			n.Await(int(from.Count("messages.sent")))
		}
	})
	sender, receiver := &lineSink{Sink: from}, &lineSink{Sink: to}
	from.Layer.NewPort(from.Cache, sender)
	port := to.Layer.NewPort(to.Cache, receiver)
	const lane = 3
	taken := 0
	rapid.Check(t, func(t *rapid.T) {
		var sent []testnet.Message
		to.Inbox = nil
		for i := range 60 {
			switch rapid.IntRange(0, 9).Draw(t, "step") {
			case 0:
				to.Poll()
			case 1, 2:
				port.Poll()
			case 3, 4, 5:
				var line ring.Line
				m := testnet.Message{Lane: rapid.SampledFrom([]int{lane, lane, lane, 2}).Draw(t, "lane")}
				m.Data = testnet.Pattern(rapid.IntRange(0, len(line)+9).Draw(t, "size"), i)
				if len(m.Data) > len(line) {
					from.Send(1, m.Lane, m.Data)
				} else {
					sender.SendLine(1, m.Lane, &line, copy(line[:], m.Data))
				}
				sent = append(sent, m)
			default:
				if e := receiver.Expect(lane); e.Valid() && e.Arrived() {
					var line ring.Line
					if n := receiver.TakeLine(e, &line); n > 0 {
						to.Packet(lane, line[:n])
						taken++
					}
				}
			}
		}
		for range 1000 {
			from.Poll()
			to.Poll()
		}
		order := func(a, b testnet.Message) int {
			if a.Lane != b.Lane {
				return a.Lane - b.Lane
			}
			return bytes.Compare(a.Data, b.Data)
		}
		slices.SortFunc(sent, order)
		slices.SortFunc(to.Inbox, order)
		if slices.CompareFunc(sent, to.Inbox, order) != 0 {
			t.Fatalf("sent %v\ngot %v", sent, to.Inbox)
		}
	})
	if taken == 0 {
		t.Error("no line was taken")
	}
	if sent, got := from.Count("messages.sent"), to.Count("messages.received"); sent != got {
		t.Errorf("the counters have %d sent and %d received", sent, got)
	}
}
