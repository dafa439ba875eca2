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

// One goroutine plays the sender and two ports of the receiver, over many laps of
// a small ring.
func TestEachMessageIsCaughtOrPolledOnce(t *testing.T) {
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
	other := to.Layer.NewPort(to.Cache, to)
	const lane = 3
	caught := 0
	rapid.Check(t, func(t *rapid.T) {
		var sent []testnet.Message
		to.Inbox = nil
		for i := range 60 {
			switch rapid.IntRange(0, 9).Draw(t, "step") {
			case 0:
				other.Poll()
			case 1, 2:
				to.Poll()
			case 3, 4, 5:
				var line ring.Line
				m := testnet.Message{Lane: rapid.SampledFrom([]int{lane, lane, lane, 2}).Draw(t, "lane")}
				if m.Data = testnet.Pattern(rapid.IntRange(0, len(line)+9).Draw(t, "size"), i); len(m.Data) > len(line) {
					from.Send(1, m.Lane, m.Data)
				} else {
					ring.TalkerOf(from.Port).SendLine(1, m.Lane, &line, copy(line[:], m.Data))
				}
				sent = append(sent, m)
			default:
				if l := ring.TalkerOf(to.Port).Lookout(lane); l.Posted() && l.Sees() {
					var line ring.Line
					if n := ring.TalkerOf(to.Port).Catch(l, &line); n > 0 {
						to.Packet(lane, line[:n])
						caught++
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
		if slices.SortFunc(to.Inbox, order); slices.CompareFunc(sent, to.Inbox, order) != 0 {
			t.Fatalf("sent %v\ngot %v", sent, to.Inbox)
		}
	})
	if caught == 0 {
		t.Error("nothing was caught")
	}
	if sent, got := from.Count("messages.sent"), to.Count("messages.received"); sent != got {
		t.Errorf("the counters have %d sent and %d received", sent, got)
	}
}
