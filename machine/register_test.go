package machine_test

import (
	"cmp"
	"testing"
	"testing/synctest"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/harness/testnet"
	"github.com/charmgo-hpc/charmgo/machine"
	"github.com/charmgo-hpc/charmgo/mempool"
)

const mib = 1 << 20

var rendezvous = map[string]machine.Tuning{"read": {}, "write": {WriteRendezvous: true}}

// A watched adapter calls onLarge before it registers a MiB or more.
type watched struct {
	machine.Device
	onLarge func()
}

func (d watched) Register(mem []byte, access mempool.Access) (mempool.Registration, error) {
	if len(mem) >= mib {
		d.onLarge()
	}
	return d.Device.Register(mem, access)
}

func startWatched(t *testing.T, tuning machine.Tuning, onLarge func(rank int)) *testnet.Job {
	tuning.LockedBytes = cmp.Or(tuning.LockedBytes, 1<<30) // whatever ulimit -l says
	open := testnet.Fabric(rdma)
	j := testnet.Start(t, 2, tuning, func(env machine.Env) (machine.Device, error) {
		dev, err := open(env)
		return watched{dev, func() { onLarge(env.Rank) }}, err
	})
	for _, n := range j.Nodes {
		n.OnMessage = func(int, []byte) {}
	}
	return j
}

// settle polls, on one goroutine, until nothing more happens.
func settle(j *testnet.Job) {
	for busy := true; busy; {
		busy = false
		for _, n := range j.Nodes {
			busy = n.Advance() || busy
		}
	}
}

// carry sends messages of those sizes at once.
func carry(j *testnet.Job, from int, sizes ...int) {
	j.T.Helper()
	sender, receiver := j.Nodes[from], j.Nodes[1-from]
	want := receiver.Received + len(sizes)
	for _, size := range sizes {
		sender.SendBuffer(receiver.Rank, 0, sender.Cache.Get(size))
	}
	if settle(j); receiver.Received != want {
		j.T.Fatalf("%d messages have arrived, want %d", receiver.Received, want)
	}
}

// In a bubble, slabs expire only while a test sleeps.
func inEachRendezvous(t *testing.T, test func(*testing.T, machine.Tuning)) {
	for name, tuning := range rendezvous {
		t.Run(name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, tuning) }) })
	}
}

func TestLargeMessagesInFlightRegisterOnceAndThenGoBack(t *testing.T) {
	inEachRendezvous(t, func(t *testing.T, tuning machine.Tuning) {
		registered := 0
		j := startWatched(t, tuning, func(int) { registered++ })
		first := 0
		for round := range 2 {
			for from := range 2 {
				carry(j, from, 34*mib-round*mib, 9*mib+round)
			}
			if round == 0 {
				first = registered
			}
		}
		if first == 0 || registered != first {
			t.Errorf("%d registrations after one round, and %d after two", first, registered)
		}
		time.Sleep(time.Minute)
		for _, n := range j.Nodes {
			if kept := n.Pool.Stats().IdleBytes; kept > 32*mib {
				t.Errorf("process %d keeps %d bytes while it is idle", n.Rank, kept)
			}
		}
	})
}

func TestRepeatedPutsAndGetsRegisterNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		registered := 0
		j := startWatched(t, machine.Tuning{}, func(int) { registered++ })
		h, mine := j.Nodes[1].Layer.Expose(make([]byte, 33*mib)).Handle(), make([]byte, 33*mib)
		var c tally
		for range 2 {
			_, errWrite := j.Nodes[0].Write(h, 0, mine, nil, machine.Notify{To: &c})
			settle(j)
			_, errRead := j.Nodes[0].Read(h, 0, mine, machine.Notify{To: &c})
			if settle(j); errWrite != nil || errRead != nil {
				t.Fatal(errWrite, errRead)
			}
		}
		if c.done != 4 || c.err != nil || registered != 2 {
			t.Errorf("%+v after %d registrations; want the region's and one buffer's", c, registered)
		}
	})
}

func TestKeptSlabsGiveWayUnderALowLimit(t *testing.T) {
	inEachRendezvous(t, func(t *testing.T, tuning machine.Tuning) {
		tuning.LockedBytes = 24 * mib
		j := startWatched(t, tuning, func(int) {})
		carry(j, 0, 20*mib)
		carry(j, 1, 20*mib)
		carry(j, 0, 9*mib)
		h := j.Nodes[1].Layer.Expose(make([]byte, 20*mib)).Handle()
		if _, err := j.Nodes[0].Read(h, 0, make([]byte, 8), machine.Notify{}); err != nil {
			t.Fatal(err)
		}
		if settle(j); j.Count("pool.refused") != 0 || j.Count("remote.native") != 1 {
			t.Errorf("memory that fits was refused:\n%v\n%v", j.Nodes[0].Layer.Stats(), j.Nodes[1].Layer.Stats())
		}
	})
}

func TestOtherPortsWorkWhileALargeMessageIsRegistered(t *testing.T) {
	inEachRendezvous(t, func(t *testing.T, tuning machine.Tuning) {
		var j *testnet.Job
		var overtaken [2]bool
		j = startWatched(t, tuning, func(rank int) {
			n := j.Nodes[rank]
			other := n.Layer.NewPort(n.Pool.NewCache(), n)
			before, done := n.Received, make(chan struct{})
			go func() {
				defer close(done)
				other.Send(rank, 0, nil)
				other.Advance()
			}()
			select {
			case <-done:
				overtaken[rank] = n.Received > before
			case <-time.After(time.Second):
				t.Errorf("process %d registers under the layer's lock", rank)
			}
		})
		j.Nodes[0].SendBuffer(1, 0, j.Nodes[0].Cache.Get(mib))
		if settle(j); !overtaken[0] || !overtaken[1] || j.Nodes[1].Received != 2 {
			t.Errorf("overtaken %v, and %d messages", overtaken, j.Nodes[1].Received)
		}
	})
}

// A Write runs whatever is queued, but only a poll registers what that sets aside.
func TestAMessageThatIsSetAsideForbidsSleep(t *testing.T) {
	registered := 0
	j := startWatched(t, machine.Tuning{}, func(int) { registered++ })
	n := j.Nodes[0]
	carry(j, 0, 8)
	r := allocate(t, j.Nodes[1], 8)
	note := &machine.Note{Data: make([]byte, mib)}
	if _, err := n.Write(r.Handle(), 0, nil, nil, machine.Notify{}); err != nil {
		t.Fatal(err)
	}
	settle(j)
	if _, err := n.Write(r.Handle(), 0, nil, note, machine.Notify{}); err != nil {
		t.Fatal(err)
	}
	if registered != 0 || n.Layer.Arm() {
		t.Errorf("after %d registrations, Arm allows sleep", registered)
	}
	if settle(j); j.Nodes[1].Received != 2 {
		t.Error("the note is lost")
	}
}

func TestARegionThatIsRefusedCostsNoFurtherRegistration(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := startWatched(t, machine.Tuning{LockedBytes: 64 * mib}, func(int) {})
		n, target := j.Nodes[0], j.Nodes[1].Layer.Expose(make([]byte, 9*mib)).Handle()
		fits, refused := n.Layer.Expose(make([]byte, 40*mib)), n.Layer.Expose(make([]byte, 40*mib))
		var after []uint64
		for _, from := range []*machine.Region{fits, refused, refused, refused} {
			if _, err := n.Write(target, 0, from.Bytes()[:9*mib], nil, machine.Notify{}); err != nil {
				t.Fatal(err)
			}
			settle(j)
			after = append(after, j.Count("pool.registrations"))
		}
		if after[3] != after[1] || j.Count("pool.refused") == 0 {
			t.Errorf("registrations after each put: %v, and %d refused", after, j.Count("pool.refused"))
		}
	})
}

func TestALargeSendWakesNobody(t *testing.T) {
	j := startWatched(t, machine.Tuning{}, func(int) {})
	n := j.Nodes[0]
	carry(j, 0, 8)
	for len(n.Layer.Wake()) > 0 {
		<-n.Layer.Wake()
	}
	if n.SendBuffer(1, 0, n.Cache.Get(mib)); len(n.Layer.Wake()) > 0 {
		t.Error("a sleeping port is woken")
	}
}

func TestCloseWaitsForARegistration(t *testing.T) {
	var j *testnet.Job
	closed := make(chan error, 1)
	j = startWatched(t, machine.Tuning{}, func(int) {
		go func() { closed <- j.Nodes[0].Layer.Close() }()
		for range 1000 {
			testnet.Yield()
		}
		if len(closed) > 0 {
			t.Error("the device was closed during a registration")
		}
	})
	carry(j, 0, 8)
	j.Nodes[1].Layer.Stop()
	j.Nodes[0].SendBuffer(1, 0, j.Nodes[0].Cache.Get(mib))
	if err := <-closed; err != nil {
		t.Error(err)
	}
}
