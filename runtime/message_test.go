package runtime_test

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
	"unsafe"

	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
	"github.com/charmgo-hpc/charmgo/runtime"
)

var sizes = []int{0, 1, 7, 8, 9, 100, 2047, 5000, 9000, 70000}

func barrier(pe *runtime.PE) {
	withRegions(pe, 1, func(_ []int64, all []runtime.Region[int64]) {
		for round := range 20 {
			runtime.FetchAdd(pe, all[0], 0, 1) // the barrier waits for it
			pe.Barrier()
			n, err := runtime.FetchAdd(pe, all[0], 0, 0).Old()
			expect(err == nil && int(n) == (round+1)*pe.NumPEs(), "%d arrivals after round %d: %v", n, round, err)
			for i, v := range runtime.Allgather(pe, [3]byte{byte(pe.ID()), 1, byte(round)}) {
				expect(v == [3]byte{byte(i), 1, byte(round)}, "PE %d gave %v", i, v)
			}
		}
	})
}

func shortAndReply(pe *runtime.PE) {
	type request struct {
		N     int32
		Scale byte
	}
	sum, replies := 0, 0
	reply := runtime.NewHandler(pe, func(m runtime.Message[int]) {
		expect(m.From == next(pe) && m.Payload == nil, "reply %+v", m)
		sum, replies = sum+m.Args, replies+1
	})
	ask := runtime.NewHandler(pe, func(m runtime.Message[request]) {
		reply.Send(runtime.ToPE(m.From), int(m.Args.N)*int(m.Args.Scale), nil)
	})
	for n := range int32(1000) {
		ask.Send(runtime.ToPE(next(pe)), request{n, 3}, nil)
	}
	pe.Until(func() bool { return replies == 1000 })
	expect(sum == 3*999*1000/2, "sum %d", sum)
}

// rally has one message in flight at a time, which is sent and caught by short ways.
func rally(pe *runtime.PE) {
	const laps = 300
	hits := 0
	var hit runtime.Handler[[2]int]
	hit = runtime.NewHandler(pe, func(m runtime.Message[[2]int]) {
		n := hits*pe.NumPEs() + pe.ID()
		expect(m.Args == [2]int{n, -n} && (n == 0 || m.From == previous(pe)), "hit %d is %+v", n, m)
		hits++
		if n+1 < laps*pe.NumPEs() {
			hit.Send(runtime.ToPE(next(pe)), [2]int{n + 1, -n - 1}, nil)
		}
	})
	if pe.ID() == 0 {
		hit.Send(runtime.ToPE(0), [2]int{}, nil)
	}
	pe.Until(func() bool { return hits == laps })
}

func medium(pe *runtime.PE) {
	got := 0
	h := runtime.NewHandler(pe, func(m runtime.Message[[3]byte]) {
		i := int(m.Args[2])
		expect(bytes.Equal(m.Payload, pattern(m.From, sizes[i])), "wrong payload of %d", sizes[i])
		expect(uintptr(unsafe.Pointer(unsafe.SliceData(m.Payload)))%8 == 0, "misaligned payload of %d", sizes[i])
		got++
	})
	for i, n := range sizes {
		for _, h := range []runtime.Handler[[3]byte]{h, h.Priority(5), h.Immediate()} {
			payload := pattern(pe.ID(), n)
			h.Send(runtime.ToPE(next(pe)), [3]byte{2: byte(i)}, payload)
			clear(payload)
		}
	}
	pe.Until(func() bool { return got == 3*len(sizes) })
}

func long(pe *runtime.PE) {
	withRegions(pe, 70003, func(mine []byte, all []runtime.Region[byte]) {
		got := 0
		h := runtime.NewHandler(pe, func(m runtime.Message[int16]) {
			n := sizes[m.Args]
			expect(m.From == previous(pe) && bytes.Equal(m.Payload, pattern(n, n)), "wrong payload of %d", n)
			expect(n == 0 || &m.Payload[0] == &mine[3], "the payload is not in the region")
			got++
		})
		for i, n := range sizes {
			ok(all[next(pe)].Put(pe, 3, pattern(n, n), h.Priority(int64(i%2)).Long(int16(i))).Wait())
			pe.Until(func() bool { return got == i+1 })
			pe.Barrier()
		}
	})
}

func targets(pe *runtime.PE) {
	var got [3]int // by ToAll, ToTeam and ToNode
	h := runtime.NewHandler(pe, func(m runtime.Message[int]) { got[m.Args]++ })
	h.Send(runtime.ToAll(), 0, pattern(0, 300))
	h.Send(runtime.ToTeam(pe.NumPEs()-1, 0, 0), 1, nil)
	h.Send(runtime.ToTeam(), 1, nil)
	for node := range pe.NumNodes() {
		h.Send(runtime.ToNode(node), 2, nil)
	}
	pe.WaitQuiescence()
	byNode := make([]int, pe.NumNodes())
	for i, got := range runtime.Allgather(pe, got) {
		team := 0
		if i == 0 || i == pe.NumPEs()-1 {
			team = pe.NumPEs()
		}
		expect(got[0] == pe.NumPEs() && got[1] == team, "PE %d got %v", i, got)
		byNode[i*pe.NumNodes()/pe.NumPEs()] += got[2]
	}
	expect(slices.Max(byNode) == pe.NumPEs() && slices.Min(byNode) == pe.NumPEs(), "nodes got %v", byNode)
}

// early has messages arrive before their handler is made.
func early(pe *runtime.PE) {
	if pe.ID() != 0 {
		pe.WaitQuiescence()
	}
	sum := 0
	h := runtime.NewHandler(pe, func(m runtime.Message[int]) { sum += m.Args + len(m.Payload) })
	if pe.ID() == 0 {
		h.Send(runtime.ToAll(), 10, pattern(0, 5))
		h.Immediate().Send(runtime.ToAll(), 100, nil)
		pe.WaitQuiescence()
	}
	pe.Until(func() bool { return sum == 115 })
}

// flood has every PE send more than its neighbour may queue, before it runs any.
func flood(pe *runtime.PE) {
	const messages = 200
	got, payload := 0, pattern(1, 64<<10)
	h := runtime.NewHandler(pe, func(m runtime.Message[struct{}]) { got += len(m.Payload) })
	for range messages {
		h.Send(runtime.ToPE(next(pe)), struct{}{}, payload)
	}
	pe.Until(func() bool { return got == messages*len(payload) })
}

func TestPrioritiesAndImmediate(t *testing.T) {
	var order []int
	queued := make(chan struct{})
	run(t, 2, func(pe *runtime.PE) {
		h := runtime.NewHandler(pe, func(m runtime.Message[int]) { order = append(order, m.Args) })
		if pe.ID() == 1 {
			<-queued
			return
		}
		to := runtime.ToPE(1)
		h.Priority(1).Send(to, 3, nil)
		for range 100 {
			h.Send(to, 2, nil)
		}
		h.Priority(-1<<63).Send(to, 1, nil)
		h.Immediate().Send(to, 0, nil)
		close(queued)
	})
	if len(order) != 103 || !slices.IsSorted(order) {
		t.Errorf("ran in the order %v", order)
	}
}

func TestYieldStarvesNobody(t *testing.T) {
	run(t, 1, func(pe *runtime.PE) {
		ran, stop := 0, false
		var again runtime.Handler[int]
		again = runtime.NewHandler(pe, func(runtime.Message[int]) {
			ran++
			if !stop {
				again.Send(runtime.ToPE(0), 0, nil)
			}
		})
		again.Priority(9).Send(runtime.ToPE(0), 0, nil)
		for range 3 {
			before := ran
			pe.Yield()
			expect(ran > before, "Yield ran no handler")
		}
		stop = true
	})
}

// fill sends to PE 1 until that is refused, and checks that exactly the accepted
// messages arrive. PE 1 stalls until resume is called.
func fill(pe *runtime.PE, stall, resume func()) {
	got, sent := 0, 0
	h := runtime.NewHandler(pe, func(runtime.Message[int]) { got++ })
	pe.Barrier()
	if pe.ID() == 1 {
		stall()
	} else {
		for payload := make([]byte, 1<<20); h.TrySend(runtime.ToPE(1), 0, payload); sent++ {
			expect(sent < 1000, "TrySend never refused")
		}
		resume()
	}
	pe.WaitQuiescence()
	all := runtime.Allgather(pe, got+sent)
	expect(all[0] > 0 && all[0] == all[1], "sent and got %v", all)
	expect(h.TrySend(runtime.ToAll(), 0, nil), "TrySend refused in an idle job")
}

func TestTrySendInOneProcess(t *testing.T) {
	full := make(chan struct{})
	run(t, 2, func(pe *runtime.PE) { fill(pe, func() { <-full }, func() { close(full) }) })
}

// A file, the job's last argument, passes a signal without the runtime's help.
func giveSignal() { ok(os.WriteFile(os.Args[len(os.Args)-1], nil, 0o600)) }

func awaitSignal(meanwhile func()) {
	for path := os.Args[len(os.Args)-1]; ; time.Sleep(time.Millisecond) {
		if _, err := os.Stat(path); err == nil {
			return
		}
		meanwhile()
	}
}

func trySendToStalledProcess(pe *runtime.PE) error {
	fill(pe, func() { awaitSignal(func() {}) }, giveSignal)
	return nil
}

// idleNode keeps a process's first PE in its body until the other has run a message.
func idleNode(pe *runtime.PE) error {
	h := runtime.NewHandler(pe, func(runtime.Message[int]) { giveSignal() })
	pe.Barrier()
	if pe.ID() == 2 {
		awaitSignal(func() {})
	} else if pe.ID() == 0 { // the other may not be idle yet at first
		awaitSignal(func() { h.Immediate().Send(runtime.ToNode(1), 0, nil) })
	}
	return nil
}

func TestStalledReceiver(t *testing.T) {
	for _, transport := range jobtest.Transports() {
		for program, layout := range map[string][]string{"try": {"+p2"}, "idle": {"+p4", "++ppn", "2"}} {
			t.Run(program+"/"+transport, func(t *testing.T) {
				args := append(layout, "+transport", transport, filepath.Join(t.TempDir(), "signal"))
				jobtest.Run(t, jobtest.Job{Program: program, Args: args}).OK(t)
			})
		}
	}
}
