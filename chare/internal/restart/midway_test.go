package restart

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
)

// midway is a program that stops with one of everything unfinished. The checkpoints in testdata are
// of it, so its types and entries may be added to but not changed.

type (
	ctx  = chare.Ctx
	none = chare.None
)

const workers = 6

type handles struct {
	journal chare.Proxy[journal]
	workers chare.Array[worker]
	shadows chare.Array[leaf] // bound to workers
	leaves  chare.Array[leaf] // sparse
	odd     chare.Section[worker]
	counts  chare.Group[counter]
	nodes   chare.Group[counter]
	relays  chare.Array[relay]
	tethers chare.Array[leaf] // bound to relays, at index 0 only
	relayed chare.Section[relay]
	unused  chare.Future[int]

	// These are here so that the names in every kind of handle are in testdata.
	Region chare.Region[int]
	Direct chare.Direct[int]
	Source chare.Source
	Loan   chare.Loan[int]
}

// journal is a single chare that notes what happens.
type journal struct {
	lines []string
	since time.Time
	cause error
}

func (j *journal) Init(*ctx, none) {
	j.since, j.cause = time.Date(2020, 1, 2, 3, 4, 5, 6, time.UTC), fmt.Errorf("reading: %w", io.EOF)
}
func (j *journal) Note(_ *ctx, line string) { j.lines = append(j.lines, line) }
func (j *journal) Tally(c *ctx, t tally)    { j.Note(c, "tally "+t.String()) }
func (j *journal) List(c *ctx, l []tally)   { j.Note(c, fmt.Sprint("list ", l)) }
func (j *journal) Number(c *ctx, n int)     { j.Note(c, fmt.Sprint("number ", n)) }

func (*journal) Move(c *ctx, _ none) { c.MigrateTo((c.PE() + 1) % c.NumPEs()) }

func (j *journal) Read(*ctx, none) []string {
	return slices.Sorted(slices.Values(append(j.lines, fmt.Sprint("state ", j.since, " ", j.cause, " ", errors.Is(j.cause, io.EOF)))))
}

func (t tally) String() string { return fmt.Sprintf("%d/%g/%g", t.n, t.mass, t.heat) }

type base struct {
	all     handles
	open    bool
	casts   int
	channel chare.Channel[tally]
	report  chare.Callback[string]
	arrived bool `chare:"-"`
}

func (w *worker) Init(c *ctx, _ none) {
	i := c.Index()[0]
	w.own, w.arrived = []tally{{n: i + 1, mass: []float64{1e300, 1, 2, -1e300, 3, 4}[i], heat: 0.5}}, true
}

func (w *worker) Arrived(*ctx) { w.arrived = true }

func (w *worker) Meet(c *ctx, all handles) {
	w.all, w.report = all, chare.To(all.journal, (*journal).Note)
	w.channel = chare.NewChannel[tally](c, all.workers.At(c.Index()[0]^1), 9)
	w.channel.Send(c, w.own[0])
	if c.Index()[0] < workers/2 {
		w.contribute(c)
	}
}

func (w *worker) contribute(c *ctx) {
	t, to := w.own[0], chare.To(w.all.journal, (*journal).Tally)
	chare.Contribute(c, t, chare.ExactSum[tally](), to)
	chare.Contribute(c, t, chare.Max[tally](), to)
	chare.Contribute(c, t, product, to, chare.Tag(3))
	chare.Gather(c, t, chare.To(w.all.journal, (*journal).List), chare.Tag(4))
	if c.Index()[0]%2 == 1 {
		chare.Gather(c, t, chare.To(w.all.journal, (*journal).List), chare.Over(w.all.odd))
	}
	chare.AtSync(c, (*worker).Resume)
}

func (w *worker) Resume(c *ctx, _ none) {
	chare.Contribute(c, 1, chare.Sum[int](), chare.To(w.all.journal, (*journal).Number), chare.Tag(5))
}

func (w *worker) Count(*ctx, none)     { w.casts++ }
func (w *worker) Held(c *ctx, t tally) { w.report.Send(c, fmt.Sprint("held ", c.Index()[0], " ", t)) }

// Cast holds a broadcast on some elements only.
func (w *worker) Cast(_ *ctx, t tally) { w.casts += t.n }

func (w *worker) Open(c *ctx, _ none) {
	if w.open = true; !w.arrived || w.all.shadows.AtIndex(c.Index()).Local(c) == nil {
		c.Abort(errors.New("a method ran before Arrived, or a bound element is elsewhere"))
	}
	w.report.Send(c, fmt.Sprint("channel ", c.Index()[0], " ", w.channel.Recv(c), " ", scale.Get(c)))
}

func (w *worker) Finish(c *ctx, _ none) {
	chare.Contribute(c, w.casts, chare.Sum[int](), chare.To(w.all.journal, (*journal).Number), chare.Tag(6))
	if c.Index()[0] >= workers/2 {
		w.contribute(c)
	}
}

type leaf struct{ all handles }

func (*leaf) Init(*ctx, none) {}

// Sprout contributes before DoneInserting, and leaf 2 then dies.
func (l *leaf) Sprout(c *ctx, all handles) {
	l.all = all
	chare.Contribute(c, 1000*c.Index()[0], chare.Sum[int](), chare.To(all.journal, (*journal).Number))
	if c.Index()[0] == 2 {
		c.Destroy()
	}
}

func (l *leaf) Mail(c *ctx, t tally) {
	chare.Send(c, l.all.journal, (*journal).Note, fmt.Sprint("parked ", t))
}

// relay elements 0 and 1 contribute to a section and die. Their successors go on from there.
type relay struct{ all handles }

func (r *relay) Init(_ *ctx, all handles) { r.all = all }

func (r *relay) Pass(c *ctx, n int) {
	chare.Contribute(c, n, chare.Sum[int](), chare.To(r.all.journal, (*journal).Number), chare.Over(r.all.relayed))
}

func (r *relay) Quit(c *ctx, n int) {
	r.Pass(c, n)
	c.Destroy()
}

func (r *relay) Write(c *ctx, t tally) { chare.NewChannel[tally](c, r.all.relays.At(3), 0).Send(c, t) }

func (r *relay) Read(c *ctx, _ none) {
	t := chare.NewChannel[tally](c, r.all.relays.At(2), 0).Recv(c)
	chare.Send(c, r.all.journal, (*journal).Note, fmt.Sprint("relayed ", t))
}

type counter struct{ n int }

func (*counter) Init(*ctx, none)     {}
func (g *counter) Add(_ *ctx, n int) { g.n += n }

func (g *counter) Report(c *ctx, to chare.Callback[int]) {
	chare.Contribute(c, g.n, chare.Sum[int](), to)
}

func (g *counter) Regroup(_ *ctx, saved []counter) {
	for _, s := range saved {
		g.n += s.n
	}
}

func multiply(a, b tally) tally { return tally{n: a.n * b.n, heat: a.heat * b.heat} }

func backwards(i chare.Index, _ chare.Shape, pes int) int { return pes - 1 - i[0]%pes }

var (
	scale    = chare.NewReadonly[tally]()
	product  = chare.NewReducer(multiply)
	reversed = chare.NewPlacement(backwards)
)

func init() {
	chare.RegisterError(io.EOF)
	chare.Entry((*journal).Init)
	chare.Entry((*journal).Note)
	chare.Entry((*journal).Tally)
	chare.Entry((*journal).List)
	chare.Entry((*journal).Number)
	chare.Callable((*journal).Read)
	chare.Entry((*worker).Init)
	chare.Entry((*worker).Meet)
	chare.Entry((*worker).Resume)
	chare.Entry((*worker).Count)
	chare.Entry((*worker).Held).When(func(w *worker, _ tally) bool { return w.open })
	chare.Entry((*worker).Cast).When(func(w *worker, _ tally) bool { return w.open || w.own[0].n > 2 })
	chare.Entry((*worker).Open).Threaded()
	chare.Entry((*worker).Finish)
	chare.Entry((*leaf).Init)
	chare.Entry((*leaf).Sprout)
	chare.Entry((*leaf).Mail)
	chare.Entry((*journal).Move)
	chare.Entry((*relay).Init)
	chare.Entry((*relay).Pass)
	chare.Entry((*relay).Quit)
	chare.Entry((*relay).Write)
	chare.Entry((*relay).Read).Threaded()
	chare.Entry((*counter).Init)
	chare.Entry((*counter).Add)
	chare.Entry((*counter).Report)
}

func begin(c *ctx) (h handles) {
	scale.Set(c, tally{n: 42})
	h.journal = chare.New(c, (*journal).Init, none{}, chare.OnPE(c.NumPEs()-1))
	h.workers = chare.NewArray(c, chare.Shape{workers}, (*worker).Init, none{}, chare.Balanced())
	h.shadows = chare.NewArray(c, chare.Shape{workers}, (*leaf).Init, none{}, chare.BoundTo(h.workers))
	h.leaves = chare.NewSparseArray[leaf](c, chare.Shape{1 << 30}, chare.Placed(reversed))
	h.odd = h.workers.Section(c, []chare.Index{{5}, {1}, {3}})
	h.counts, h.nodes = chare.NewGroup(c, (*counter).Init, none{}), chare.NewNodeGroup(c, (*counter).Init, none{})
	h.relays, h.unused = chare.NewSparseArray[relay](c, chare.Shape{4}), chare.NewFuture[int](c)
	h.tethers = chare.NewSparseArray[leaf](c, chare.Shape{4}, chare.BoundTo(h.relays))
	h.relayed = h.relays.Section(c, []chare.Index{{0}, {1}, {2}})
	chare.Insert(c, h.tethers.At(0), (*leaf).Init, none{})
	for i := range 3 {
		chare.Insert(c, h.relays.At(i), (*relay).Init, h, chare.OnPE(0))
	}
	h.relays.DoneInserting(c)
	chare.Send(c, h.relays.At(0), (*relay).Quit, 300)
	chare.Send(c, h.relays.At(1), (*relay).Quit, 300)
	chare.Send(c, h.relays.At(2), (*relay).Write, tally{n: 23})
	for i := range 10 {
		chare.Send(c, h.counts.At(i%c.NumPEs()), (*counter).Add, 1)
		chare.Send(c, h.nodes.At(i%c.NumNodes()), (*counter).Add, 2)
	}
	chare.Broadcast(c, h.counts, (*counter).Add, 0)
	chare.Broadcast(c, h.workers, (*worker).Meet, h)
	chare.Broadcast(c, h.workers, (*worker).Cast, tally{n: 100})
	for range 300 { // enough for a mark in the log
		chare.Broadcast(c, h.workers, (*worker).Count, none{})
	}
	chare.Send(c, h.workers.At(4), (*worker).Held, tally{n: 44, mass: 4})
	chare.Insert(c, h.leaves.At(1), (*leaf).Sprout, h, chare.OnPE(0))
	chare.Insert(c, h.leaves.At(2), (*leaf).Sprout, h)
	chare.Send(c, h.leaves.At(4), (*leaf).Mail, tally{n: 4, heat: 8})
	return h
}

func finish(c *ctx, h handles) []string {
	for i := range workers {
		chare.Send(c, h.workers.At(i), (*worker).Open, none{})
	}
	chare.Broadcast(c, h.workers, (*worker).Finish, none{})
	chare.Broadcast(c, h.odd, (*worker).Held, tally{n: 1})
	chare.Insert(c, h.leaves.At(4), (*leaf).Sprout, h)
	h.leaves.DoneInserting(c)
	for _, i := range []int{0, 1, 3} {
		chare.Insert(c, h.relays.At(i), (*relay).Init, h)
	}
	for _, i := range []int{0, 1, 2, 2} {
		chare.Send(c, h.relays.At(i), (*relay).Pass, 1)
		chare.Send(c, h.journal, (*journal).Move, none{})
	}
	chare.Send(c, h.relays.At(3), (*relay).Read, none{})
	fresh := chare.NewGroup(c, (*counter).Init, none{}) // must not be mistaken for a saved one
	for _, g := range []chare.Group[counter]{h.counts, h.nodes, fresh} {
		chare.Broadcast(c, g, (*counter).Report, chare.To(h.journal, (*journal).Number))
	}
	chare.WaitQuiescence(c)
	return chare.Call(c, h.journal, (*journal).Read, none{}).Get(c)
}

// midway saves to dir, if there is one, and then finishes, if there is somewhere for the journal.
func midway(dir string, journal *[]string) func(*ctx) error {
	return func(c *ctx) error {
		var r roots
		if !chare.Restored(c, &r) {
			r.handles, r.step = begin(c), 7
		}
		if dir != "" {
			if err := chare.Checkpoint(c, dir, r); err != nil {
				return err
			}
		}
		if journal != nil {
			*journal = finish(c, r.handles)
		}
		return nil
	}
}

func wantJournal(t *testing.T, got []string) {
	t.Helper()
	const want = `channel 0 2/1/0.5 42/0/0
channel 1 1/1e+300/0.5 42/0/0
channel 2 4/-1e+300/0.5 42/0/0
channel 3 3/2/0.5 42/0/0
channel 4 6/4/0.5 42/0/0
channel 5 5/3/0.5 42/0/0
held 1 1/0/0
held 3 1/0/0
held 4 44/4/0
held 5 1/0/0
list [1/1e+300/0.5 2/1/0.5 3/2/0.5 4/-1e+300/0.5 5/3/0.5 6/4/0.5]
list [6/4/0.5 2/1/0.5 4/-1e+300/0.5]
number 0
number 10
number 20
number 2400
number 3
number 6
number 601
number 7000
parked 4/0/8
relayed 23/0/0
state 2020-01-02 03:04:05.000000006 +0000 UTC reading: EOF true
tally 21/10/3
tally 6/1e+300/0.5
tally 720/0/0.015625`
	if text := strings.Join(got, "\n"); text != want {
		t.Fatalf("got the journal\n%s\nwant\n%s", text, want)
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Each seed saves on one layout, saves again untouched on a second, and finishes on a third.
func TestEverythingUnfinishedSurvives(t *testing.T) {
	layouts := [][2]int{{1, 1}, {2, 1}, {3, 1}, {4, 2}, {4, 1}, {4, 4}, {7, 1}, {9, 3}}
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			dir, pick := t.TempDir(), seed*37
			var args []string
			for run := range 3 {
				layout := layouts[pick%8]
				pick /= 8
				cfg := charetest.Config{PEs: layout[0], PEsPerNode: layout[1], Args: args, Migrate: float64(seed%3) / 20}
				var got []string
				check(t, charetest.Simulate(cfg, seed+uint64(run), midway(dir, &got)))
				wantJournal(t, got)
				args = []string{"+restart", dir}
			}
		})
	}
}
