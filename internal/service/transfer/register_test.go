package transfer_test

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/internal/assembly"
	"github.com/charmgo-hpc/charmgo/internal/base/ring"
	"github.com/charmgo-hpc/charmgo/internal/harness/testnet"
	"github.com/charmgo-hpc/charmgo/internal/job"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/sched"
	"github.com/charmgo-hpc/charmgo/machine"
	"github.com/charmgo-hpc/charmgo/mempool"
)

// A counted adapter reports the memory that it registers.
type counted struct {
	machine.Device
	note func(mem []byte)
}

func (d counted) Register(mem []byte, access mempool.Access) (mempool.Registration, error) {
	d.note(mem)
	return d.Device.Register(mem, access)
}

type network struct{ *machine.Layer }

func (n network) NewPort(cache *mempool.Cache, sink machine.Sink) sched.Port {
	return n.Layer.NewPort(cache, sink)
}

// runOn runs body on one PE for each layer of net.
func runOn(t *testing.T, net *testnet.Job, body func(c *chare.Ctx)) {
	opts, err := job.ParseArgs(nil)
	if err != nil {
		t.Fatal(err)
	}
	app := assembly.App(func(c *object.Context) error {
		body((*chare.Ctx)(c))
		return nil
	})
	ended := make(chan sched.Result, len(net.Nodes))
	for _, n := range net.Nodes {
		j := &job.Job{Options: opts, Log: zerolog.Nop(), Layer: n.Layer}
		if err := j.Assemble(sched.Config{
			Rank: n.Rank, Nodes: len(net.Nodes), PPN: 1, Pool: n.Pool, Network: network{n.Layer}, Crowded: true,
			OnEnd: func(r sched.Result) { ended <- r },
		}, app); err != nil {
			t.Fatal(err)
		}
		stopped := j.Node.Start(nil)
		defer func() {
			n.Layer.Stop()
			j.Node.End(sched.Result{})
			<-stopped
			j.Finish(true)
		}()
	}
	select {
	case r := <-ended:
		err = job.Err(r)
	case err = <-net.Failed:
	case <-time.After(2 * time.Minute):
		t.Fatal("the job hangs")
	}
	if err != nil {
		t.Fatal(err)
	}
}

// borrower takes every loan into the same memory.
type borrower struct{ mem []byte }

func init() {
	chare.Entry((*borrower).init)
	chare.Entry((*borrower).take).Threaded()
}

func (b *borrower) init(_ *chare.Ctx, n int) { b.mem = make([]byte, n) }

type offer struct {
	seed int
	data chare.Loan[byte]
	at   chare.Callback[uint64]
}

func (b *borrower) take(c *chare.Ctx, o offer) {
	dst := b.mem[:o.data.Len()]
	is(await(c, func(cb done) { o.data.Take(c, dst, cb) }), nil)
	expect(testnet.Matches(dst, o.seed), "wrong data in loan %d", o.seed)
	o.at.Send(c, ring.Address(b.mem))
}

// No registration at all would mean that the data was copied.
func TestRepeatedLoansRegisterEachEndOnce(t *testing.T) {
	var mu sync.Mutex
	var registered [][]byte
	open := testnet.Fabric(machine.CanRead | machine.CanWrite)
	net := testnet.Start(t, 2, machine.Tuning{}, func(env machine.Env) (machine.Device, error) {
		dev, err := open(env)
		return counted{dev, func(mem []byte) {
			mu.Lock()
			defer mu.Unlock()
			registered = append(registered, mem)
		}}, err
	})
	src := make([]byte, 100_000)
	ends := map[string]uint64{"source": ring.Address(src)}
	runOn(t, net, func(c *chare.Ctx) {
		b := chare.New(c, (*borrower).init, len(src), chare.OnPE(1))
		for i := range 10 {
			at := chare.NewFuture[uint64](c)
			await(c, func(free chare.Callback[none]) {
				part := testnet.Fill(src[:len(src)-i], i)
				chare.Send(c, b, (*borrower).take, offer{i, chare.Lend(c, part, 1, free), at.Callback()})
			})
			ends["destination"] = at.Get(c)
		}
	})
	for end, at := range ends {
		holding := slices.DeleteFunc(slices.Clone(registered), func(mem []byte) bool { return at-ring.Address(mem) >= uint64(len(mem)) })
		if len(holding) != 1 {
			t.Errorf("the %s was registered %d times", end, len(holding))
		}
	}
}
