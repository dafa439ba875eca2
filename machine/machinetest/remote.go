package machinetest

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"sync/atomic"

	"github.com/charmgo-hpc/charmgo/internal/base/ring"
	"github.com/charmgo-hpc/charmgo/internal/harness/testnet"
	"github.com/charmgo-hpc/charmgo/machine"
)

// An op is the Completer of one operation.
type op struct {
	free, done bool
	old        uint64
	err        error
}

func (o *op) SourceFree(uint64)                 { o.free = true }
func (o *op) Complete(_, old uint64, err error) { o.done, o.old, o.err = true, old, err }
func (o *op) notify() machine.Notify            { return machine.Notify{To: o} }

func (o *op) started(finished bool, err error) *op {
	if finished {
		*o = op{free: true, done: true, err: err}
	}
	return o
}

func (o *op) wait(n *testnet.Node) error {
	n.Wait(func() bool { return o.done })
	return o.err
}

func write(n *testnet.Node, h machine.Handle, offset int, src []byte, note *machine.Note) *op {
	o := new(op)
	return o.started(n.Write(h, offset, src, note, o.notify()))
}

func read(n *testnet.Node, h machine.Handle, offset int, dst []byte) *op {
	o := new(op)
	return o.started(n.Read(h, offset, dst, o.notify()))
}

func apply(n *testnet.Node, h machine.Handle, offset int, how machine.AtomicOp, operand, compare uint64) *op {
	o := new(op)
	old, finished, err := n.Atomic(h, offset, how, operand, compare, o.notify())
	o.started(finished, err).old = old
	return o
}

func withdraw(n *testnet.Node, r *machine.Region) *op {
	o := new(op)
	return o.started(n.Withdraw(r, o.notify()))
}

func (s *suite) expect(n *testnet.Node, what string, o *op, want error) *op {
	if err := o.wait(n); !errors.Is(err, want) {
		s.Errorf("process %d, %s: got %v, want %v", n.Rank, what, err, want)
	}
	return o
}

// eachRegion runs a test on process 0's Go memory and on its pool's, in each setting.
func (s *suite) eachRegion(nodes, size int, test func(*suite, *testnet.Job, *machine.Region)) {
	s.each(nodes, []setting{plain, checksummed, starved, sendOnly}, func(s *suite, j *testnet.Job) {
		owner := j.Nodes[0].Layer
		allocated, err := owner.Allocate(size)
		if err != nil {
			s.Fatal(err)
		}
		test(s, j, owner.Expose(make([]byte, size, max(size, 16))))
		test(s, j, allocated)
	})
}

func (s *suite) readWrite() {
	const size = 300_000
	s.eachRegion(2, size, func(s *suite, j *testnet.Job, r *machine.Region) {
		h, want := r.Handle(), make([]byte, size)
		for origin := range j.Nodes {
			j.Run(func(n *testnet.Node) {
				if n.Rank != origin {
					return
				}
				own := n.Layer.ExposeSource(make([]byte, size))
				for i, count := range []int{0, 1, 7, 8, 500, 4790, 20_001, 150_000, size} {
					offset := min(i*i*7, size-count)
					src, dst := testnet.Pattern(count, i+origin), make([]byte, count)
					if i%2 == 1 { // from and to memory that is registered
						src, dst = append(own.Bytes()[:0], src...), own.Bytes()[size-count:]
					}
					copy(want[offset:], src)
					o := write(n, h, offset, src, nil)
					n.Wait(func() bool { return o.free })
					clear(src)
					s.expect(n, "write", o, nil)
					s.expect(n, "read", read(n, h, offset, dst), nil)
					if !bytes.Equal(dst, want[offset:][:count]) {
						s.Errorf("%d bytes written at %d read back wrong", count, offset)
					}
				}
				s.expect(n, "withdraw", withdraw(n, own), nil)
			})
			if !bytes.Equal(r.Bytes(), want) {
				s.Errorf("the region is wrong after the writes of process %d", origin)
			}
		}
	})
}

func (s *suite) notes() {
	sizes := []int{0, 1, 8, 100, 4000, 5000, 17_000, 60_000}
	const stride, noteBytes = 60_001, 12
	s.eachRegion(2, 2*len(sizes)*stride, func(s *suite, j *testnet.Job, r *machine.Region) {
		j.Run(func(n *testnet.Node) {
			want := n.Received + 2*len(sizes)
			n.OnMessage = func(lane int, note []byte) {
				size := sizes[lane%len(sizes)]
				if !bytes.Equal(note, testnet.Pattern(noteBytes, lane)) || !bytes.Equal(r.Bytes()[lane*stride:][:size], testnet.Pattern(size, lane)) {
					s.Errorf("the note of a write of %d bytes is wrong, or came before it", size)
				}
			}
			var ops []*op
			for i, size := range sizes {
				lane := n.Rank*len(sizes) + i
				note := &machine.Note{Lane: lane, Data: testnet.Pattern(noteBytes, lane)}
				ops = append(ops, write(n, r.Handle(), lane*stride, testnet.Pattern(size, lane), note))
				clear(note.Data)
			}
			for _, o := range ops {
				s.expect(n, "write", o, nil)
			}
			if n.Rank == 0 {
				n.Await(want)
			}
		})
	})
}

func (s *suite) atomics() {
	const nodes, counter, swapped, compared = 3, 0, 8, 16
	count := scaled(50)
	s.eachRegion(nodes, 24, func(s *suite, j *testnet.Job, r *machine.Region) {
		h, word := r.Handle(), func(at int) *atomic.Uint64 { return ring.Word(r.Bytes(), at) }
		tickets, swaps := make([][]uint64, nodes+1), make([][]uint64, nodes+1)
		var stop atomic.Bool
		stopped := make(chan struct{})
		go func() { // the owner's own processor
			defer close(stopped)
			for ; !stop.Load(); testnet.Yield() {
				tickets[nodes] = append(tickets[nodes], word(counter).Add(1)-1)
			}
		}()
		defer stop.Store(true)
		j.Run(func(n *testnet.Node) {
			for i := range count {
				add := apply(n, h, counter, machine.FetchAdd, 1, 0)
				swap := apply(n, h, swapped, machine.Swap, uint64(1+n.Rank*count+i), 0)
				for guess := uint64(0); ; {
					old := s.expect(n, "compare", apply(n, h, compared, machine.CompareSwap, guess+1, guess), nil).old
					if old == guess {
						break
					}
					guess = old
				}
				tickets[n.Rank] = append(tickets[n.Rank], s.expect(n, "add", add, nil).old)
				swaps[n.Rank] = append(swaps[n.Rank], s.expect(n, "swap", swap, nil).old)
			}
		})
		stop.Store(true)
		<-stopped
		swaps[nodes] = []uint64{word(swapped).Load()}
		for name, values := range map[string][][]uint64{"added": tickets, "swapped": swaps} {
			for i, v := range slices.Sorted(slices.Values(slices.Concat(values...))) {
				if v != uint64(i) {
					s.Fatalf("of the values %s, number %d is %d", name, i, v)
				}
			}
		}
		if got := word(compared).Load(); got != uint64(nodes*count) {
			s.Errorf("%d increments by compare-and-swap gave %d", nodes*count, got)
		}
	})
}

func (s *suite) badAccess() {
	const size, margin = 64, 19
	j := s.start(2, plain)
	mem := make([]byte, margin+size+margin)
	h := j.Nodes[0].Layer.Expose(mem[margin:][:size]).Handle()
	source := j.Nodes[0].Layer.ExposeSource(mem[:16]).Handle()
	foreign := s.start(2, plain).Nodes[0].Layer.Expose(make([]byte, size)).Handle()
	j.Run(func(n *testnet.Node) {
		ones, note := bytes.Repeat([]byte{1}, 8), &machine.Note{}
		for _, offset := range []int{-8, -1, size - 7, size, math.MaxInt - 3, math.MinInt} {
			s.expect(n, "write", write(n, h, offset, ones, note), machine.ErrBounds)
			s.expect(n, "read", read(n, h, offset, ones), machine.ErrBounds)
		}
		s.expect(n, "atomic", apply(n, h, 0, machine.FetchAdd, 1, 0), machine.ErrAlignment)
		s.expect(n, "atomic", apply(n, h, 61, machine.FetchAdd, 1, 0), machine.ErrBounds)
		s.expect(n, "atomic", apply(n, h, 5, machine.FetchAdd, 0, 0), nil)
		s.expect(n, "write", write(n, source, 0, ones, note), machine.ErrReadOnly)
		s.expect(n, "atomic", apply(n, source, 0, machine.Swap, 1, 0), machine.ErrReadOnly)
		s.expect(n, "read", read(n, source, 0, make([]byte, 16)), nil)
		for _, stale := range []machine.Handle{{}, foreign} {
			s.expect(n, "write", write(n, stale, 0, ones, note), machine.ErrStale)
			s.expect(n, "read", read(n, stale, 0, ones), machine.ErrStale)
			s.expect(n, "atomic", apply(n, stale, 0, machine.Swap, 1, 0), machine.ErrStale)
		}
		if !bytes.Equal(ones, bytes.Repeat([]byte{1}, 8)) {
			s.Error("a refused read changed its destination")
		}
	})
	if !bytes.Equal(mem, make([]byte, len(mem))) || j.Nodes[0].Received != 0 {
		s.Error("a refused access changed memory, or delivered its note")
	}
}

// withdraw takes a region away from under peers that keep adding to it.
func (s *suite) withdraw() {
	s.each(3, []setting{plain, starved, sendOnly}, func(s *suite, j *testnet.Job) {
		mem := make([]byte, 16)
		allocated, err := j.Nodes[0].Layer.Allocate(16)
		if err != nil {
			s.Fatal(err)
		}
		for _, r := range []*machine.Region{j.Nodes[0].Layer.Expose(mem), allocated} {
			var added atomic.Uint64
			var atWithdrawal uint64
			j.Run(func(n *testnet.Node) {
				if n.Rank == 0 {
					n.Spin(func() bool { return added.Load() >= 20 })
					s.expect(n, "withdraw", withdraw(n, r), nil)
					atWithdrawal = binary.NativeEndian.Uint64(mem)
					s.expect(n, "withdraw again", withdraw(n, r), machine.ErrStale)
				}
				for apply(n, r.Handle(), 0, machine.FetchAdd, 1, 0).wait(n) == nil {
					added.Add(1)
					n.Poll()
					testnet.Yield()
				}
				s.expect(n, "write", write(n, r.Handle(), 0, []byte{1}, nil), machine.ErrStale)
			})
			if got := binary.NativeEndian.Uint64(mem); r != allocated && (got != added.Load() || got != atWithdrawal) {
				s.Errorf("%d additions succeeded; the word was %d when withdrawn and is %d", added.Load(), atWithdrawal, got)
			}
		}
	})
}
