//go:build ibverbs

package ibverbs

import (
	"fmt"
	"sync"
	"testing"

	"github.com/charmgo-hpc/charmgo/internal/harness/testnet"
	"github.com/charmgo-hpc/charmgo/internal/transport/fabric"
	"github.com/charmgo-hpc/charmgo/machine"
	"github.com/charmgo-hpc/charmgo/machine/ibverbs/internal/verbs"
)

// tracer notes the addresses that adapters are given. Data that is sent from, or
// delivered at, any other address has been copied.
type tracer struct {
	queues
	touched *sync.Map
}

func (t tracer) Post(requests []verbs.Request) error {
	for _, r := range requests {
		t.touched.Store(r.Addr, true)
		t.touched.Store(r.Remote, true)
	}
	return t.queues.Post(requests)
}

func (t tracer) Poll(refill []verbs.Receive, out []verbs.Completion) (int, error) {
	for _, r := range refill {
		t.touched.Store(r.Addr, true)
	}
	return t.queues.Poll(refill, out)
}

// copies returns 1 unless an adapter was given data, with or without its header.
func (t tracer) copies(data []byte) float64 {
	for _, header := range []uint64{0, 8} {
		if _, ok := t.touched.Load(fabric.Address(data) - header); ok {
			return 0
		}
	}
	return 1
}

// A cost is what one message takes, at both ends together. Calls leave out polls
// that find nothing, whose number is a matter of timing.
type cost struct{ calls, requests, copies float64 }

// TestCosts holds each protocol to its budget in a ping-pong. -v prints the table.
func TestCosts(t *testing.T) {
	needAdapter(t)
	noRing := machine.Tuning{RingPeers: -1}
	// The fractions are for signaled requests, refills and a ring's consumed count.
	for _, tt := range []struct {
		name    string
		size    int
		tuning  machine.Tuning
		inOrder bool
		budget  cost
	}{
		{"polled ring", 8, machine.Tuning{}, true, cost{1.2, 1.02, 1}},
		{"signaled ring", 8, machine.Tuning{}, false, cost{2.3, 1.02, 1}},
		{"inline packet", 8, noRing, false, cost{2.3, 1, 1}},
		{"packet", 4000, noRing, false, cost{2.3, 1, 1}},
		{"two packets", 16000, noRing, false, cost{3.5, 2, 2}},
		{"read rendezvous", 64 << 10, noRing, false, cost{6.6, 3, 0}},
		{"write rendezvous", 64 << 10, machine.Tuning{RingPeers: -1, WriteRendezvous: true}, false, cost{8.8, 5, 0}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			trace := tracer{touched: new(sync.Map)}
			j := testnet.Start(t, 2, tt.tuning, opener(Config{}, func(_ *verbs.Limits, s *strict) {
				s.queues, s.inOrder = tracer{s.queues, trace.touched}, tt.inOrder
			}))
			const warmUp, messages = 100, 200
			rally(j, trace, tt.size, warmUp)
			totals := func() (calls, requests, registrations float64) {
				return float64(j.Count("ibverbs.cgo-calls") - j.Count("ibverbs.empty-polls")),
					float64(j.Count("ibverbs.work-requests")), float64(j.Count("ibverbs.registrations"))
			}
			calls, requests, registrations := totals()
			copies := rally(j, trace, tt.size, messages)
			callsAfter, requestsAfter, registrationsAfter := totals()

			got := cost{(callsAfter - calls) / messages, (requestsAfter - requests) / messages, copies / messages}
			row := fmt.Sprintf("%d bytes: %.2f cgo calls, %.2f work requests, %.2f copies, %.2f registrations",
				tt.size, got.calls, got.requests, got.copies, (registrationsAfter-registrations)/messages)
			t.Log(row)
			if got.calls > tt.budget.calls || got.requests > tt.budget.requests || got.copies > tt.budget.copies || registrationsAfter != registrations {
				t.Errorf("above the budget of %+v and no registration", tt.budget)
			}
		})
	}
}

// rally bounces a message from one goroutine, and returns the copies made of it.
func rally(j *testnet.Job, trace tracer, size, messages int) (copies float64) {
	for _, n := range j.Nodes {
		n.OnMessage = func(_ int, data []byte) { copies += trace.copies(data) }
	}
	for i := range messages {
		from, to := j.Nodes[i%2], j.Nodes[1-i%2]
		b := from.Cache.Get(size)
		source, want := b.Bytes(), to.Received+1
		trace.touched.Delete(fabric.Address(source))
		from.SendBuffer(to.Rank, 0, b)
		for to.Received < want && len(j.Failed) == 0 {
			from.Poll()
			to.Poll()
		}
		copies += trace.copies(source)
	}
	return copies
}
