package machine_test

import (
	"errors"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/charmgo-hpc/charmgo/internal/base/ring"
	"github.com/charmgo-hpc/charmgo/internal/harness/testnet"
	"github.com/charmgo-hpc/charmgo/machine"
	"github.com/charmgo-hpc/charmgo/machine/machinetest"
	"github.com/charmgo-hpc/charmgo/machine/shm"
	"github.com/charmgo-hpc/charmgo/machine/tcp"
	"github.com/charmgo-hpc/charmgo/mempool"
)

// only gives a device to some ranks.
func only(open testnet.Opener, ranks ...int) testnet.Opener {
	return func(env machine.Env) (machine.Device, error) {
		if !slices.Contains(ranks, env.Rank) {
			return nil, nil
		}
		return open(env)
	}
}

type tally struct {
	done int
	err  error
}

func (*tally) SourceFree(uint64)                 {}
func (c *tally) Complete(_, _ uint64, err error) { c.done, c.err = c.done+1, errors.Join(c.err, err) }

func TestAtomicsAcrossMixedTransports(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("shared memory needs Linux")
	}
	const count = 2000
	j := testnet.Start(t, 4, machine.Tuning{}, only(shm.Open, 0, 1), only(testnet.Fabric(rdma|machine.CanAtomics), 0, 1, 2), tcp.Open)
	r := allocate(t, j.Nodes[0], 8)
	word := ring.Word(r.Bytes(), 0)
	j.Run(func(n *testnet.Node) {
		var c tally
		for range count {
			if n.Poll(); n.Rank == 0 {
				word.Add(1)
			}
			if _, finished, err := n.Atomic(r.Handle(), 0, machine.FetchAdd, 1, 0, machine.Notify{To: &c}); finished {
				c.Complete(0, 0, err)
			}
		}
		if n.Wait(func() bool { return c.done == count }); c.err != nil {
			t.Error(c.err)
		}
	})
	if got := word.Load(); got != 5*count {
		t.Errorf("the sum is %d, want %d", got, 5*count)
	}
	for rank, want := range [][2]string{{"self", "direct"}, {"shm", "direct"}, {"fabric", "native"}, {"tcp", "emulated"}} {
		n := j.Nodes[rank]
		if got, ops := n.Layer.Transport(0), n.Count("remote."+want[1]); got != want[0] || ops != count {
			t.Errorf("process %d went over %s, with %d operations %s; want %s", rank, got, ops, want[1], want[0])
		}
	}
}

func TestNoAllocation(t *testing.T) {
	for _, dev := range devices() {
		for _, size := range []int{32, 5000, 100_000} {
			if dev.name == "tcp" && runtime.GOOS != "linux" {
				continue // its goroutines do not run while allocations are counted
			}
			j := testnet.Start(t, 2, machine.Tuning{}, dev.open)
			e := [2]*echo{newEcho(j.Nodes[0]), newEcho(j.Nodes[1])}
			e[0].Send(1, 0, make([]byte, size))
			round := func() {
				for _, turn := range []*echo{e[1], e[0]} {
					for !turn.got {
						e[0].Poll()
						e[1].Poll()
						runtime.Gosched()
					}
					turn.reply()
				}
			}
			for range 50 {
				round()
			}
			if n := testing.AllocsPerRun(200, round); n != 0 {
				t.Errorf("%s, %d bytes: %v allocations for a round trip", dev.name, size, n)
			}
		}
	}
}

func TestReceivesGrowUnderPressure(t *testing.T) {
	const count = 2000
	j := testnet.Start(t, 2, machine.Tuning{Receives: 16, MaxReceives: 64}, testnet.Fabric(0))
	sender, receiver := j.Nodes[0], j.Nodes[1]
	for range count {
		sender.Send(1, 0, nil)
	}
	for receiver.Received < count {
		sender.Poll()
		sender.Poll()
		receiver.Poll()
	}
	if got := receiver.Count("receives.buffers"); got != 64 {
		t.Errorf("%d receive buffers after a flood, want 64", got)
	}
	if got := receiver.Count("receives.refills"); got > count/8 {
		t.Errorf("%d refills for %d packets", got, count)
	}
	if got := sender.Count("receives.buffers"); got != 16 {
		t.Errorf("%d receive buffers where nothing came, want 16", got)
	}
}

func TestOpenErrors(t *testing.T) {
	_, err := testnet.TryStart(t, 2, machine.Tuning{LockedBytes: 4096}, testnet.Fabric(rdma))
	if !errors.Is(err, syscall.ENOMEM) || !strings.Contains(err.Error(), "need at least 16 KiB") || !strings.Contains(err.Error(), "ulimit -l") {
		t.Errorf("with no memory to lock: %v", err)
	}
	_, err = testnet.TryStart(t, 2, machine.Tuning{}, only(tcp.Open, 0), only(testnet.Fabric(0), 1))
	if err == nil || !strings.Contains(err.Error(), "no transport leads from process 0 to process 1") {
		t.Errorf("with no device in common: %v", err)
	}
}

func TestAJobOfOneProcess(t *testing.T) {
	j := testnet.Start(t, 1, machine.Tuning{})
	n := j.Nodes[0]
	r := allocate(t, n, 4)
	if finished, err := n.Write(r.Handle(), 1, []byte("abc"), &machine.Note{Lane: 9, Data: []byte("note")}, machine.Notify{}); !finished || err != nil {
		t.Fatal(finished, err)
	}
	if n.Layer.Arm() {
		t.Error("Arm allows sleep with a message waiting")
	}
	if m := n.Next(); m.Lane != 9 || string(m.Data) != "note" || string(r.Bytes()) != "\x00abc" {
		t.Errorf("got %+v and %q", m, r.Bytes())
	}
}

func TestUseAfterCloseDoesNothing(t *testing.T) {
	for _, dev := range devices() {
		j := testnet.Start(t, 3, machine.Tuning{RingAfter: 1}, dev.open)
		r := allocate(t, j.Nodes[1], 8)
		j.Run(func(n *testnet.Node) {
			for round := 0; round < 5 && n.Rank < 2; round++ {
				n.Send(1-n.Rank, 0, nil)
				n.Write(r.Handle(), 0, nil, nil, machine.Notify{}) //nolint:errcheck // only to attach
				n.Await(round + 1)
			}
		})
		for _, n := range j.Nodes {
			n.Layer.Stop()
		}
		n := j.Nodes[0]
		n.Layer.Close()
		n.Send(1, 0, nil)
		n.Send(2, 0, make([]byte, 8<<20))
		n.Poll()
		_, err := n.Write(r.Handle(), 0, []byte{1}, nil, machine.Notify{})
		if n.Poll() || !n.Layer.Arm() || n.Throttle(2) || !errors.Is(err, machine.ErrStale) {
			t.Errorf("%s: a closed layer is busy, or a write gave %v", dev.name, err)
		}
	}
}

func TestStatsString(t *testing.T) {
	s := machine.Stats{{Name: "ring.sent", Value: 9}, {Name: "ring.full"}, {Name: "tcp.reads", Value: 1}}
	if got, want := s.String(), "ring: sent=9 full=0\ntcp: reads=1"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

// connectedEvents takes the events of a device that is used without a layer.
type connectedEvents struct{ machine.Events }

func (connectedEvents) Connected(int, machine.Capability) {}

func TestCheckLimitsSeesEachBreach(t *testing.T) {
	open := testnet.Fabric(machine.CanRead)
	other, _ := open(machine.Env{Rank: 1})
	inner, _ := open(machine.Env{Rank: 0})
	var breaches []string
	dev := machinetest.CheckLimits(inner, func(err error) { breaches = append(breaches, err.Error()) })
	if err := dev.Start([][]byte{dev.Card(), other.Card()}, connectedEvents{}); err != nil {
		t.Fatal(err)
	}
	dev.Connect(1)
	dev.Poll()
	info := dev.Info()
	mem := make([]byte, info.MaxTransfer+1)
	reg, _ := dev.Register(mem, mempool.RemoteRead)
	id := uint64(0)
	try := func(want string, count int, w machine.Work) {
		breaches = nil
		for range count {
			id++
			w.ID, w.Local = id, reg.Local
			dev.Post(&w)
		}
		if len(breaches) != 1 || !strings.Contains(breaches[0], want) {
			t.Errorf("got %q, want one breach with %q", breaches, want)
		}
	}
	try("not registered", 1, machine.Work{Peer: 1, Data: []byte{1}})
	try("a packet of", 1, machine.Work{Peer: 1, Data: mem[:info.MaxPacket+1]})
	try("a transfer of", 1, machine.Work{Op: machine.OpRead, Peer: 1, Data: mem})
	try("capability", 1, machine.Work{Op: machine.OpWrite, Peer: 1, Data: mem[:1]})
	try("not connected", 1, machine.Work{Peer: 2, Data: mem[:1]})
	try("works for one peer", info.PeerDepth+1-4, machine.Work{Peer: 1, Data: mem[:1]})
	try("receives", info.MaxReceives+1, machine.Work{Op: machine.OpReceive, Data: mem[:1]})
}

func TestAViewHoldsOffWithdrawal(t *testing.T) {
	for _, dev := range devices() {
		j := testnet.Start(t, 2, machine.Tuning{}, dev.open)
		for _, holder := range j.Nodes {
			owner := j.Nodes[0]
			r := allocate(t, owner, 8)
			var read, revoked, withdrawn tally
			if finished, _ := holder.Read(r.Handle(), 0, nil, machine.Notify{To: &read}); !finished {
				j.Run(func(n *testnet.Node) { n.Wait(func() bool { return n != holder || read.done == 1 }) })
			}
			v := holder.OpenView(r.Handle(), machine.Notify{To: &revoked})
			if want := holder == owner || dev.name == "shm"; v != nil != want {
				t.Fatalf("%s, process %d: the view is %v", dev.name, holder.Rank, v)
			} else if !want {
				continue
			}
			if finished, err := owner.Withdraw(r, machine.Notify{To: &withdrawn}); finished {
				t.Fatalf("%s: withdrawn from under a view: %v", dev.name, err)
			}
			j.Run(func(n *testnet.Node) { n.Wait(func() bool { return n != holder || revoked.done == 1 }) })
			owner.Advance()
			if v.Mem[7] = 1; !v.Revoked() || withdrawn.done != 0 || r.Bytes()[7] != 1 {
				t.Errorf("%s: revoked %v, withdrawn %d, memory %v", dev.name, v.Revoked(), withdrawn.done, r.Bytes())
			}
			holder.CloseView(v)
			holder.CloseView(v)
			j.Run(func(n *testnet.Node) { n.Wait(func() bool { return n != owner || withdrawn.done == 1 }) })
		}
	}
}
