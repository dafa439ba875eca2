package snapshot_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
	"github.com/charmgo-hpc/charmgo/internal/data/checkpoint"
)

type (
	ctx  = chare.Ctx
	none = chare.None
)

// probe does what a test needs and no more. It has no Regroup.
type probe struct{ value any }

var arrivals atomic.Int64

func (*probe) Init(*ctx, none)                    {}
func (*probe) Arrived(*ctx)                       { arrivals.Add(1) }
func (*probe) Ring(*ctx, none)                    {}
func (*probe) Wait(c *ctx, _ none)                { chare.NewFuture[int](c).Get(c) }
func (p *probe) Spoil(*ctx, none)                 { p.value = make(chan int) }
func (p *probe) Mend(*ctx, none)                  { p.value = 1 }
func (*probe) Save(c *ctx, dir string)            { _ = chare.Checkpoint(c, dir, 0) }
func (*probe) Sum(c *ctx, to chare.Callback[int]) { chare.Contribute(c, 1, chare.Sum[int](), to) }

const laps = 50

// Lap passes a token around the array until it has gone so many laps.
func (p *probe) Lap(c *ctx, _ none) {
	if n, _ := p.value.(int); n < laps {
		p.value = n + 1
		chare.Send(c, chare.ArrayOf[probe](c).At((c.Index()[0]+1)%4), (*probe).Lap, none{})
	}
}

func (p *probe) Value(*ctx, none) any { return p.value }

// heir keeps the indices of the members that it took over.
type heir struct{ was []int }

func (h *heir) Init(c *ctx, _ none)  { h.was = []int{c.Index()[0]} }
func (h *heir) Was(*ctx, none) []int { return h.was }
func (h *heir) Late(_ *ctx, n int)   { h.was = append(h.was, n) }
func (*heir) Sum(c *ctx, _ none)     { chare.Arrive(c, chare.To(chare.Self[heir](c), (*heir).Init)) }

func (h *heir) Regroup(_ *ctx, saved []heir) {
	h.was = []int{-1}
	for _, s := range saved {
		h.was = append(h.was, s.was...)
	}
}

func init() {
	chare.Entry((*probe).Init)
	chare.Entry((*probe).Ring)
	chare.Entry((*probe).Wait).Threaded()
	chare.Entry((*probe).Spoil)
	chare.Entry((*probe).Mend)
	chare.Entry((*probe).Save).Threaded()
	chare.Entry((*probe).Sum)
	chare.Entry((*probe).Lap)
	chare.Callable((*probe).Value)
	chare.Entry((*heir).Init)
	chare.Entry((*heir).Sum)
	chare.Entry((*heir).Late).When(func(h *heir, _ int) bool { return h.was[0] < 0 })
	chare.Callable((*heir).Was)
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, want one with %q", err, part)
		}
	}
}

// saved returns a checkpoint of what build makes.
func saved[S any](t *testing.T, pes int, build func(*ctx) S) (dir string) {
	t.Helper()
	dir = t.TempDir()
	check(t, chare.Run(chare.Config{PEs: pes}, func(c *ctx) error { return chare.Checkpoint(c, dir, build(c)) }))
	return dir
}

func resume[S any](dir string, pes int, body func(*ctx, S)) error {
	return chare.Run(chare.Config{PEs: pes, Args: []string{"+restart", dir}}, func(c *ctx) error {
		var root S
		if !chare.Restored(c, &root) {
			return errors.New("not restored")
		}
		body(c, root)
		return nil
	})
}

func ignore[S any](*ctx, S) {}

func probes(c *ctx) chare.Array[probe] {
	return chare.NewArray(c, chare.Shape{4}, (*probe).Init, none{})
}

func TestWhatCannotBeSavedIsNamed(t *testing.T) {
	dir := t.TempDir()
	charetest.Run(t, charetest.Config{Seeds: 3}, func(c *ctx) error {
		a := probes(c)
		chare.Send(c, a.At(2), (*probe).Spoil, none{})
		wantError(t, chare.Checkpoint(c, dir, a), "probe[2]", "probe.value", "chan int")
		chare.Send(c, a.At(2), (*probe).Mend, none{})
		wantError(t, chare.Checkpoint(c, dir, struct{ f func() }{}), ".f", "func()")
		if left, _ := os.ReadDir(dir); len(left) > 0 {
			t.Errorf("failures left %v", left)
		}
		c.After(time.Hour, chare.To(a.At(1), (*probe).Ring))
		chare.Send(c, a.At(3), (*probe).Wait, none{})
		wantError(t, chare.Checkpoint(c, dir, a), "probe[3].Wait waits for a Future")
		return nil
	})
	wantError(t, chare.Run(chare.Config{PEs: 1}, func(c *ctx) error {
		chare.Send(c, probes(c).At(0), (*probe).Save, dir)
		chare.WaitQuiescence(c)
		return nil
	}), "probe[0].Save", "only from the body")
}

func TestAnUnwritableFolderIsAnError(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(dir, "file")
	check(t, os.WriteFile(file, nil, 0o666))
	check(t, chare.Run(chare.Config{PEs: 2}, func(c *ctx) error {
		a := probes(c)
		err := chare.Checkpoint(c, filepath.Join(file, "ckpt"), a)
		if _, ok := errors.AsType[syscall.Errno](err); !ok || !strings.Contains(err.Error(), file) {
			t.Errorf("got %v", err)
		}
		return chare.Checkpoint(c, dir, a)
	}))
	check(t, resume(dir, 3, ignore[chare.Array[probe]]))
}

func TestRegroup(t *testing.T) {
	dir := saved(t, 5, func(c *ctx) chare.Group[heir] {
		g := chare.NewGroup(c, (*heir).Init, none{})
		chare.Send(c, g.At(3), (*heir).Late, 33)
		return g
	})
	for _, want := range [][][]int{
		{{-1, 0, 2, 4}, {-1, 1, 3, 33}},
		{{0}, {1}, {2}, {3}, {4}},
		{{-1, 0}, {-1, 1}, {-1, 2}, {-1, 3, 33}, {-1, 4}, {-1}},
	} {
		check(t, resume(dir, len(want), func(c *ctx, g chare.Group[heir]) {
			for i := range want {
				if got := chare.Call(c, g.At(i), (*heir).Was, none{}).Get(c); !slices.Equal(got, want[i]) {
					t.Errorf("member %d of %d has %v, want %v", i, len(want), got, want[i])
				}
			}
		}))
	}
}

func TestGroupsThatCannotBeResized(t *testing.T) {
	dir := saved(t, 2, func(c *ctx) chare.Group[probe] { return chare.NewGroup(c, (*probe).Init, none{}) })
	check(t, resume(dir, 2, ignore[chare.Group[probe]]))
	wantError(t, resume(dir, 3, ignore[chare.Group[probe]]), "Regroup(c *chare.Ctx, saved []probe)")

	for cause, start := range map[string]func(*ctx, chare.Group[heir]){
		"an unfinished reduction": func(c *ctx, g chare.Group[heir]) { chare.Send(c, g.At(0), (*heir).Sum, none{}) },
		"a held broadcast":        func(c *ctx, g chare.Group[heir]) { chare.Broadcast(c, g, (*heir).Late, 1) },
	} {
		dir := saved(t, 2, func(c *ctx) none { start(c, chare.NewGroup(c, (*heir).Init, none{})); return none{} })
		check(t, resume(dir, 2, ignore[none]))
		wantError(t, resume(dir, 1, ignore[none]), "group of heir", cause)
	}
}

func TestCharesStayOnTheirPEs(t *testing.T) {
	type root struct {
		probes chare.Array[probe]
		single chare.Proxy[probe]
	}
	dir := saved(t, 3, func(c *ctx) root {
		r := root{chare.NewSparseArray[probe](c, chare.Shape{9}), chare.New(c, (*probe).Init, none{}, chare.OnPE(2))}
		for i := range 9 {
			chare.Insert(c, r.probes.At(i), (*probe).Mend, none{}, chare.OnPE(0))
		}
		return r
	})
	check(t, resume(dir, 3, func(c *ctx, r root) {
		for i := range 9 {
			if r.probes.At(i).Local(c) == nil || r.single.Local(c) != nil {
				t.Errorf("element %d or the single chare has moved", i)
			}
		}
	}))
}

func TestPEsWithNothingToSave(t *testing.T) {
	dir := saved(t, 5, func(*ctx) int { return 7 })
	_, err := checkpoint.Verify(dir)
	check(t, err)
	check(t, resume(dir, 2, func(_ *ctx, n int) {
		if n != 7 {
			t.Errorf("got %d", n)
		}
	}))
}

func TestNothingIsHalfLoaded(t *testing.T) {
	dir := saved(t, 4, probes)
	paths, err := filepath.Glob(filepath.Join(dir, "*"))
	check(t, err)
	for _, path := range paths {
		whole, err := os.ReadFile(path)
		check(t, err)
		refused := func(content []byte, cause string) {
			t.Helper()
			if check(t, os.RemoveAll(path)); content != nil {
				check(t, os.WriteFile(path, content, 0o666))
			}
			before := arrivals.Load()
			wantError(t, resume(dir, 3, func(*ctx, chare.Array[probe]) { t.Error("the body ran") }), path, cause)
			if arrivals.Load() != before {
				t.Errorf("a method ran although %s is %s", path, cause)
			}
		}
		for at := 40; at < min(len(whole), 160); at += 5 {
			altered := slices.Clone(whole)
			altered[at] ^= 1
			refused(altered, "altered")
		}
		refused(whole[:len(whole)-1], "truncated")
		refused(nil, "missing")
		check(t, os.WriteFile(path, whole, 0o666))
	}
	before := arrivals.Load()
	if check(t, resume(dir, 3, ignore[chare.Array[probe]])); arrivals.Load() != before+4 {
		t.Error("Arrived did not run once on each element")
	}
}

func TestTheRootsTypeIsCheckedAfterArrived(t *testing.T) {
	dir, before := saved(t, 2, probes), arrivals.Load()
	wantError(t, resume(dir, 2, func(*ctx, string) { t.Error("Restored returned") }), "cannot restart", "-0.part")
	if n := arrivals.Load() - before; n != 4 {
		t.Errorf("Arrived ran %d times, want 4", n)
	}
}

func TestTheRootMustMatch(t *testing.T) {
	dir := saved(t, 1, func(*ctx) (root struct{ step, phase int }) { return root })
	wantError(t, resume(dir, 1, ignore[struct{ step int }]), "-0.part", ".phase", "removed")
	wantError(t, resume(dir, 1, ignore[struct{ step, phase uint }]), "-0.part", ".step has changed type")
	for _, body := range []func(*ctx) error{
		func(*ctx) error { return nil },
		func(c *ctx) error { return chare.Checkpoint(c, dir, 0) },
	} {
		wantError(t, chare.Run(chare.Config{PEs: 1, Args: []string{"+restart", dir}}, body), "has not called chare.Restored")
	}
}
