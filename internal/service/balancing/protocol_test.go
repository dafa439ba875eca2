package balancing_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
	"github.com/charmgo-hpc/charmgo/internal/object"
)

var strategies = []string{"refine", "greedy", "comm", "distributed", "rotate", "random", "none"}

// The simulator runs every PE on one goroutine, so the elements can share an
// account of what happened, in the order that it did.
var world *account

type account struct {
	*rand.Rand
	clock int
	lives []*life
}

const never = math.MaxInt

type life struct {
	self     chare.Proxy[mortal]
	owesFrom int // since when steps must wait for it
	syncedAt int // 0 unless it is in AtSync
	syncs    int
	late     bool // it may have been admitted to a step that had begun
	dead     bool
}

func (w *account) now() int { w.clock++; return w.clock }

func (w *account) add(n int, l life) (first int) {
	for range n {
		w.lives = append(w.lives, new(l))
	}
	return len(w.lives) - n
}

// mortal goes through some steps, doing all that it may meanwhile, and dies.
type mortal struct {
	id, steps int
	sparse    bool
	leader    chare.Array[mortal] // that it is bound to
	leaderID  int
}

func init() {
	chare.Entry((*mortal).Init)
	chare.Entry((*mortal).Work)
	chare.Entry((*mortal).Resume).Threaded()
	chare.Entry((*mortal).Disturb).Threaded()
}

func (m *mortal) Init(c *chare.Ctx, like mortal) {
	if *m = like; !m.sparse {
		m.id += c.Index()[0]
	}
	world.lives[m.id].self = chare.Self[mortal](c)
	if world.IntN(2) == 0 {
		m.Work(c, chare.None{})
	} else {
		chare.Send(c, chare.Self[mortal](c), (*mortal).Work, chare.None{})
	}
}

func (m *mortal) Work(c *chare.Ctx, _ chare.None) {
	l := world.lives[m.id]
	if l.dead {
		return
	}
	if m.leaderID > 0 {
		leader := world.lives[m.leaderID+c.Index()[0]]
		if !leader.dead && leader.syncs > 0 && m.leader.AtIndex(c.Index()).Local(c) == nil {
			c.Abort(fmt.Errorf("element %d is apart from the one that it is bound to", m.id))
		}
	}
	if m.steps--; m.steps < 0 {
		m.die(c)
		return
	}
	m.meddle(c)
	if !l.dead {
		chare.AtSync(c, (*mortal).Resume)
		l.syncedAt, l.owesFrom = world.now(), never
		l.syncs++
		m.meddle(c)
	}
}

func (m *mortal) die(c *chare.Ctx) {
	c.Destroy()
	world.lives[m.id].dead = true
}

func (m *mortal) meddle(c *chare.Ctx) {
	l, young := world.lives[m.id], len(world.lives) < 60
	switch n := world.IntN(24); {
	case n == 0:
		m.die(c)
	case n < 4:
		c.MigrateTo(world.IntN(c.NumPEs()))
	case n < 8:
		c.SetLoad(world.ExpFloat64())
	case n < 14:
		if other := world.lives[world.IntN(len(world.lives))].self; other != (chare.Proxy[mortal]{}) {
			chare.Send(c, other, (*mortal).Disturb, chare.None{})
		}
	case n < 18 && young && m.sparse:
		id := world.add(1, life{owesFrom: l.owesFrom, late: l.late})
		chare.Insert(c, chare.ArrayOf[mortal](c).At(id), (*mortal).Init, mortal{id: id, steps: m.steps, sparse: true})
	case n == 18 && young && l.owesFrom != never:
		newMortals(c, 1+world.IntN(2), mortal{steps: m.steps})
	}
}

func newMortals(c *chare.Ctx, n int, like mortal, opts ...chare.Option) chare.Array[mortal] {
	like.id = world.add(n, life{owesFrom: world.now()})
	return chare.NewArray(c, chare.Shape{n}, (*mortal).Init, like, append(opts, chare.Balanced())...)
}

// now returns the virtual time, which soon differs from seed to seed.
func now(c *chare.Ctx) time.Duration { return (*object.Context)(c).Check().Sched().Now() }

func nap(c *chare.Ctx, d time.Duration) {
	f := chare.NewFuture[chare.None](c)
	c.After(d, f.Callback())
	f.Get(c)
}

func (w *account) nap(c *chare.Ctx) { nap(c, time.Microsecond<<w.IntN(11)) }

// Disturb may come at any point of a step, and pins its element for a while.
func (m *mortal) Disturb(c *chare.Ctx, _ chare.None) {
	if world.IntN(3) == 0 {
		world.nap(c)
	}
	if !world.lives[m.id].dead {
		m.meddle(c)
	}
}

func (m *mortal) Arrived(c *chare.Ctx) {
	if !world.lives[m.id].dead && world.IntN(3) == 0 {
		m.meddle(c)
	}
}

func (m *mortal) Resume(c *chare.Ctx, _ chare.None) {
	l := world.lives[m.id]
	if l.syncedAt == 0 {
		c.Abort(fmt.Errorf("element %d resumed, and was not in AtSync", m.id))
	}
	for id, other := range world.lives {
		if !other.dead && other.owesFrom < l.syncedAt && !l.late {
			c.Abort(fmt.Errorf("element %d resumed, and element %d has not called AtSync", m.id, id))
		}
	}
	l.syncedAt, l.owesFrom, l.late = 0, world.now(), false
	if world.IntN(4) == 0 {
		world.nap(c)
	}
	m.Work(c, chare.None{})
}

func TestStepsWaitForEveryElementAndResumeEachOnce(t *testing.T) {
	for i, strategy := range strategies {
		for j, cfg := range []charetest.Config{
			{PEs: 1},
			{PEs: 3},
			{PEs: 8, PEsPerNode: 2, Migrate: 0.2, Args: []string{"+fanout", "2"}},
			{PEs: 5, Args: []string{"+LBPeriod", "20us", "+tree", "hypercube"}},
		} {
			t.Run(fmt.Sprint(strategy, "/", j), func(t *testing.T) {
				cfg.Args, cfg.Seeds = append(cfg.Args, "+balancer", strategy), 12
				charetest.Run(t, cfg, func(c *chare.Ctx) error {
					nap(c, time.Microsecond)
					chare.WaitQuiescence(c)
					world = &account{Rand: rand.New(rand.NewPCG(uint64(i), uint64(now(c))))}
					return liveAndDie(c)
				})
			})
		}
	}
}

func liveAndDie(c *chare.Ctx) error {
	world.add(1, life{dead: true}) // so that no leaderID is 0
	sparse := chare.NewSparseArray[mortal](c, chare.Shape{1 << 40}, chare.Balanced())
	chare.NewSparseArray[mortal](c, chare.Shape{1}, chare.Balanced())
	if n := world.IntN(8); n > 0 {
		leader := newMortals(c, n, mortal{steps: 5})
		if world.IntN(2) == 0 {
			newMortals(c, n, mortal{steps: 4, leader: leader, leaderID: 1}, chare.BoundTo(leader))
		}
	}
	for range 3 {
		var guests []*life
		for range world.IntN(4) {
			id := world.add(1, life{owesFrom: never, late: true})
			guests = append(guests, world.lives[id])
			chare.Insert(c, sparse.At(id), (*mortal).Init, mortal{id: id, steps: world.IntN(4), sparse: true}, chare.OnPE(world.IntN(c.NumPEs())))
		}
		sparse.DoneInserting(c)
		for _, l := range guests {
			if l.syncs == 0 {
				l.owesFrom = world.now()
			}
		}
		world.nap(c)
	}
	nap(c, time.Hour)
	for id, l := range world.lives {
		if !l.dead {
			return fmt.Errorf("element %d never finished: %+v", id, *l)
		}
	}
	chare.WaitQuiescence(c)
	return nil
}
