package rdma

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

// A world is processes whose datagrams are lost, repeated and reordered, and whose
// queue pairs lose what they hold when they are destroyed, as an adapter's do.
type world struct {
	*testing.T
	rng       *rand.Rand
	processes []*process
	flying    []datagram
	lossy     bool
	nextQPN   uint32
}

type datagram struct {
	to    int
	hello Hello
}

type process struct {
	*Switchboard
	w         *world
	rank      int
	ends      []*end // by peer; nil until used
	pairs     int
	asleep    bool
	refusals  int // calls of Send and Connect that are yet to fail
	silences  []string
	mostPairs int
}

// An end is one side of a connection. A message is posted, then lands, and then each
// side polls its completion, in either order.
type end struct {
	Peer
	joinedTo                        uint32
	backlog, posted, unacked, inbox int
}

func newWorld(t *testing.T, seed uint64, size, limit int, timeout time.Duration) *world {
	w := &world{T: t, rng: rand.New(rand.NewPCG(seed, 0))}
	for rank := range size {
		p := &process{w: w, rank: rank, ends: make([]*end, size)}
		p.Switchboard = NewSwitchboard(p, limit, timeout)
		w.processes = append(w.processes, p)
	}
	return w
}

func (p *process) end(rank int) *end {
	if p.ends[rank] == nil {
		p.ends[rank] = &end{Peer: Peer{Rank: rank, Mine: Hello{From: uint32(p.rank)}}}
	}
	return p.ends[rank]
}

func (p *process) other(e *end) *end { return p.w.processes[e.Rank].end(p.rank) }

func (p *process) Create(peer *Peer) {
	p.w.nextQPN++
	peer.Mine.QPN = p.w.nextQPN
	p.pairs++
	p.mostPairs = max(p.mostPairs, p.pairs)
}

func (p *process) refuses(peer *Peer) bool {
	peer.Fault = nil
	if p.refusals > 0 {
		p.refusals--
		peer.Fault = errors.New("timed out")
	}
	return peer.Fault != nil
}

func (p *process) Connect(peer *Peer) bool {
	if p.refuses(peer) {
		return false
	}
	p.end(peer.Rank).joinedTo = peer.Theirs.QPN
	return true
}

func (*process) Established(*Peer) {}

func (p *process) Drain(peer *Peer) bool {
	e := p.end(peer.Rank)
	return e.posted+e.unacked == 0
}

func (p *process) Destroy(peer *Peer) {
	e := p.end(peer.Rank)
	if other := p.other(e); e.posted+e.unacked+e.inbox+other.posted+other.unacked > 0 {
		p.w.Fatalf("process %d destroyed a queue pair with work: %+v, %+v", p.rank, e, other)
	}
	e.joinedTo = 0
	p.pairs--
}

func (p *process) Send(peer *Peer, h Hello) {
	if !p.refuses(peer) {
		p.w.flying = append(p.w.flying, datagram{peer.Rank, h})
	}
}

func (p *process) GiveUp(peer *Peer, err error) {
	p.silences = append(p.silences, err.Error())
	peer.Lost = true
}

// poll is a device's Poll, and then the layer's posts.
func (p *process) poll() {
	for _, e := range p.ends {
		if e != nil && e.posted+e.unacked+e.inbox > 0 {
			p.complete(e)
		}
	}
	if p.Due() {
		p.Tend()
	}
	for _, e := range p.ends {
		if e == nil || e.backlog == 0 {
			continue
		}
		if e.Mine.Phase != Established {
			p.Want(&e.Peer)
			continue
		}
		if other := p.other(e); e.joinedTo != other.Mine.QPN || other.joinedTo != e.Mine.QPN {
			p.w.Fatalf("process %d posts to a queue pair that cannot receive: %+v, %+v", p.rank, e, other)
		}
		p.Touch(&e.Peer)
		e.backlog--
		e.posted++
		e.Mine.Sent++
	}
}

func (p *process) complete(e *end) {
	switch kind := p.w.rng.IntN(3); {
	case kind == 0 && e.posted > 0:
		e.posted--
		e.unacked++
		p.other(e).inbox++
		return
	case kind == 1 && e.unacked > 0:
		e.unacked--
	case kind == 2 && e.inbox > 0:
		e.inbox--
		e.Received++
	default:
		return
	}
	if e.Mine.Phase >= Closing {
		p.Changed(&e.Peer)
	}
}

func (w *world) deliver() {
	n := w.rng.IntN(len(w.flying))
	d := w.flying[n]
	if repeated := w.lossy && w.rng.IntN(8) == 0; !repeated {
		w.flying = slices.Delete(w.flying, n, n+1)
	}
	if p := w.processes[d.to]; !p.asleep && (!w.lossy || w.rng.IntN(4) != 0) {
		p.Hear(&p.end(int(d.hello.From)).Peer, d.hello)
	}
}

// run goes on until done, or if that is nil, until all is quiet. Time passes when
// no datagram is flying, and in a lossy world at other times too.
func (w *world) run(done func() bool) {
	w.Helper()
	if done == nil {
		done = w.quiet
	}
	for step := 0; !done(); step++ {
		if step > 1_000_000 {
			w.Fatal("no end")
		}
		p := w.processes[w.rng.IntN(len(w.processes))]
		switch {
		case len(w.flying) > 0 && w.rng.IntN(2) == 0:
			w.deliver()
		case p.asleep:
		case p.Ticking() && (len(w.flying) == 0 || w.lossy && w.rng.IntN(8) == 0) && !p.Due():
			p.Tick()
		default:
			p.poll()
		}
	}
}

func (w *world) quiet() bool {
	return len(w.flying) == 0 && !slices.ContainsFunc(w.processes, func(p *process) bool {
		return p.Due() || p.Ticking() ||
			slices.ContainsFunc(p.ends, func(e *end) bool { return e != nil && e.backlog+e.posted+e.unacked+e.inbox > 0 })
	})
}

// Whoever starts, and whatever the network does, every message arrives once, no
// process has more queue pairs than its limit, and the talk ends.
func TestSwitchboardSurvivesABadNetwork(t *testing.T) {
	var closes uint64
	for seed := range uint64(200) {
		size, limit := 2+int(seed%6), 2+int(seed/6%3)
		w := newWorld(t, seed, size, limit, time.Hour)
		w.lossy = true
		want := map[[2]int]uint64{}
		for range 3 {
			for _, p := range w.processes {
				p.refusals = w.rng.IntN(3)
				for to := range size {
					if to != p.rank {
						n := w.rng.IntN(3)
						p.end(to).backlog += n
						want[[2]int{p.rank, to}] += uint64(n)
					}
				}
			}
			w.run(nil)
		}
		for pair, n := range want {
			if got := w.processes[pair[1]].end(pair[0]).Received; got != n {
				t.Fatalf("seed %d: %d of the %d messages of %v arrived", seed, got, n, pair)
			}
		}
		for _, p := range w.processes {
			if p.mostPairs > limit || size-1 <= limit && p.Closes > 0 {
				t.Fatalf("seed %d: with %d peers and a limit of %d, it had %d queue pairs and closed %d", seed, size-1, limit, p.mostPairs, p.Closes)
			}
			closes += p.Closes
		}
	}
	if closes < 1000 {
		t.Errorf("only %d queue pairs were closed", closes)
	}
}

// Each process wants all of its queue pairs for peers that do not want it.
func TestCallsInARingAreAnswered(t *testing.T) {
	const size = 5
	w := newWorld(t, 1, size, 2, time.Hour)
	for _, p := range w.processes {
		p.end((p.rank+1)%size).backlog++
		p.end((p.rank+2)%size).backlog++
		p.poll()
	}
	w.run(nil)
	if got := w.processes[2].end(0).Received + w.processes[2].end(1).Received; got != 2 {
		t.Errorf("%d of 2 messages arrived", got)
	}
}

func TestSwitchboardKeepsTheBusyPeers(t *testing.T) {
	w := newWorld(t, 1, 12, 4, time.Hour)
	hub := w.processes[0]
	for to := 2; to < 12; to++ {
		hub.end(1).backlog++
		w.run(nil)
		hub.end(to).backlog++
		w.run(nil)
	}
	if epoch := hub.end(1).Mine.Epoch; epoch != 0 || hub.Closes < 7 {
		t.Errorf("of %d closes, %d were of the busy peer", hub.Closes, epoch)
	}
}

// hubOfTwo returns a world whose process 0 has all its queue pairs, the idlest to process 1.
func hubOfTwo(t *testing.T, timeout time.Duration) (*world, *process) {
	w := newWorld(t, 1, 4, 2, timeout)
	for to := 1; to <= 2; to++ {
		w.processes[0].end(to).backlog++
		w.run(nil)
	}
	return w, w.processes[0]
}

func TestAPeerThatIsSlowToCloseHoldsUpNobodyElse(t *testing.T) {
	w, hub := hubOfTwo(t, time.Hour)
	slow := w.processes[1]
	slow.asleep = true
	hub.end(3).backlog++
	w.run(func() bool { return w.processes[3].end(0).Received == 1 })
	slow.asleep = false
	hub.end(1).backlog++
	if w.run(nil); slow.end(0).Received != 2 {
		t.Errorf("the slow peer got %d messages", slow.end(0).Received)
	}
}

func TestALinkThatFailsBetweenQueuePairsIsLost(t *testing.T) {
	for _, closedFirst := range []bool{false, true} {
		w, hub := hubOfTwo(t, time.Second)
		hub.end(3).backlog++
		if closedFirst {
			w.run(nil)
			hub.end(1).backlog++
		}
		w.processes[1].asleep = true
		if w.run(func() bool { return len(hub.silences) > 0 }); !hub.end(1).Lost || !strings.Contains(hub.silences[0], "closing or reopening") {
			t.Errorf("got %q", hub.silences)
		}
	}
}

func TestAPeerThatIsNeverReachedIsLost(t *testing.T) {
	for want, refusals := range map[string]int{
		"no answer to the handshake in 1s":                                    0,
		"no route to the peer's port in 1s (+ibv-connect-timeout): timed out": 1000,
	} {
		w := newWorld(t, 1, 2, 2, time.Second)
		p := w.processes[0]
		w.processes[1].asleep = true
		p.refusals = refusals
		p.end(1).backlog++
		if w.run(func() bool { return len(p.silences) > 0 }); !strings.HasPrefix(p.silences[0], want) {
			t.Errorf("got %q, want %q", p.silences, want)
		}
	}
}
