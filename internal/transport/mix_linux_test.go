package transport

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/base/options"
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
	"github.com/charmgo-hpc/charmgo/internal/harness/testnet"
	"github.com/charmgo-hpc/charmgo/machine"
	"github.com/charmgo-hpc/charmgo/machine/shm"
)

func init() {
	programs["stand-in"] = func() {
		builtIn["ucx"], builtIn["ofi"], builtIn["ibverbs"] = standIn("ucx"), standIn("ofi"), standIn("ibverbs")
		hostRoot = sysfs("")
		inJob((*process).ring)
	}
	programs["mix"] = func() {
		if builtIn["ucx"] == nil {
			builtIn["ucx"] = standIn("ucx")
		}
		// shm takes processes with different addresses for those of different hosts.
		builtIn["shm"] = func(env machine.Env, _ *options.Set) (machine.Device, error) {
			env.ListenIP = netip.AddrFrom4([4]byte{127, 0, 0, byte(1 + env.Rank/2)})
			return shm.Open(env)
		}
		inJob((*process).mix)
	}
}

func TestWhoCarriesTrafficWithinAHost(t *testing.T) {
	for args, want := range map[string]string{
		"+transport ucx": "shm", "+transport ucx +no-shm": "ucx",
		"+transport ofi": "shm", "+transport ofi +no-shm": "ofi",
		"+transport auto": "shm", "+no-shm": "ibverbs",
		"+transport ibverbs": "ibverbs", "+transport tcp": "tcp",
	} {
		r := jobtest.Run(t, jobtest.Job{Program: "stand-in", Args: strings.Fields("+p2 100000 " + args), WithShm: true})
		if out := r.OK(t); !strings.Contains(out, "bytes over "+want) || strings.Contains(out, "lent=1") != (want == "shm") {
			t.Errorf("%s: want %s:\n%s", args, want, out)
		}
	}
}

func TestShmAndALibraryInOneJob(t *testing.T) {
	libraries := slices.DeleteFunc(jobtest.Transports(), func(name string) bool { return name != "ucx" && name != "ofi" })
	if len(libraries) == 0 {
		libraries = []string{"ucx"} // a stand-in, unless it is built in
	}
	for _, name := range libraries {
		out := jobtest.Run(t, jobtest.Job{Program: "mix", Args: []string{"+p4", "+transport", name}, WithShm: true}).OK(t)
		wantIn(t, out, "0 reaches 1 by shm, lent=1", "1 reaches 2 by "+name+", lent=0", "2 reaches 3 by shm, lent=1", "3 reaches 0 by "+name+", lent=0")
		wantIn(t, out, "1 accessed directly: true", "2 accessed directly: false", "no addition was lost")
		if builtIn[name] != nil {
			wantIn(t, out, "2 accessed by the device: true")
		}
	}
}

// mix is for four processes, two to a host.
func (p *process) mix() {
	const size = 200_000
	next := (p.Rank + 1) % p.Size
	if p.keep = true; p.Rank == 0 {
		b := p.cache.Get(size)
		testnet.Fill(b.Bytes(), 1)
		p.SendBuffer(next, 1, b)
	}
	p.await(1)
	lent := p.kept.Bytes()
	if p.Rank != 0 {
		p.kept.Retain()
		p.SendBuffer(next, 1, p.kept)
	}

	var allocated, exposed machine.Handle
	if p.Rank == 0 {
		allocated = must(p.layer.Allocate(64 + p.Size*size)).Handle()
		exposed = p.layer.Expose(make([]byte, 64+p.Size*size)).Handle()
	}
	handles := raw.Load[[2]machine.Handle](p.gather(raw.BytesOf(&[2]machine.Handle{allocated, exposed}))[0])
	for _, h := range handles {
		at, back := 64+p.Rank*size, make([]byte, size)
		p.finish(func(n machine.Notify) (bool, error) { return p.Write(h, at, lent, nil, n) })
		p.gather(nil)
		p.finish(func(n machine.Notify) (bool, error) { return p.Read(h, 64+next*size, back, n) })
		p.Packet(1, back)
		p.addTogether(h)
	}
	fmt.Printf("%d reaches %d by %s, lent=%d\n", p.Rank, next, p.layer.Transport(next), p.count("large.lent"))
	fmt.Println(p.Rank, "accessed directly:", p.count("remote.direct") > 0)
	fmt.Println(p.Rank, "accessed by the device:", p.count("remote.native") > 0)
	if p.gather(nil); p.Rank == 0 {
		fmt.Println("no addition was lost")
		p.End(0, "")
	}
}

// addTogether has the owner's host add to a word for as long as the other host does.
func (p *process) addTogether(h machine.Handle) {
	const sum, claimed, finished = 0, 8, 16
	var mine uint64
	add := func() {
		old := p.atomic(h, sum, machine.FetchAdd, 1, 0) + 1
		if mine++; p.atomic(h, sum, machine.CompareSwap, old+1, old) == old {
			mine++
		}
	}
	if p.Rank >= 2 {
		for range 20 {
			add()
		}
		p.atomic(h, finished, machine.FetchAdd, 1, 0)
	}
	for p.Rank < 2 && p.atomic(h, finished, machine.FetchAdd, 0, 0) < 2 {
		for range 20 {
			add()
			p.Advance()
		}
		time.Sleep(time.Microsecond) // there may be one CPU for all
	}
	p.atomic(h, claimed, machine.FetchAdd, mine, 0)
	p.gather(nil)
	if got, want := p.atomic(h, sum, machine.FetchAdd, 0, 0), p.atomic(h, claimed, machine.FetchAdd, 0, 0); got != want {
		p.End(1, fmt.Sprintf("%d additions made a sum of %d", want, got))
	}
}

// gather is an exchange during which the layer moves.
func (p *process) gather(mine []byte) [][]byte {
	all := make(chan [][]byte)
	go func() { all <- must(p.Exchange(0, mine)) }()
	for {
		p.Advance()
		select {
		case cards := <-all:
			return cards
		case <-time.After(100 * time.Microsecond):
		}
	}
}

type outcome struct {
	done bool
	old  uint64
}

func (*outcome) SourceFree(uint64)                   {}
func (o *outcome) Complete(_, old uint64, err error) { o.done, o.old = true, must(old, err) }

func (p *process) finish(start func(machine.Notify) (bool, error)) uint64 {
	var o outcome
	o.done = must(start(machine.Notify{To: &o}))
	p.until(func() bool { return o.done })
	return o.old
}

func (p *process) atomic(h machine.Handle, at int, op machine.AtomicOp, operand, compare uint64) uint64 {
	var atOnce uint64
	later := p.finish(func(n machine.Notify) (finished bool, err error) {
		atOnce, finished, err = p.Atomic(h, at, op, operand, compare, n)
		return finished, err
	})
	return atOnce | later
}
