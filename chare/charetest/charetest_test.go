package charetest_test

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
)

// Diary notes the order in which messages come, and where they find it.
type Diary struct{ Seen, PEs []int }

func init() {
	chare.Entry((*Diary).Init)
	chare.Entry((*Diary).Note)
	chare.Callable((*Diary).Read)
}

func (d *Diary) Init(*chare.Ctx, chare.None)       {}
func (d *Diary) Read(*chare.Ctx, chare.None) Diary { return *d }
func (d *Diary) Note(c *chare.Ctx, n int)          { d.Seen, d.PEs = append(d.Seen, n), append(d.PEs, c.PE()) }

func keepDiary(c *chare.Ctx) Diary {
	diary := chare.NewArray(c, chare.Shape{1}, (*Diary).Init, chare.None{}).At(0)
	for n := range 10 {
		chare.Send(c, diary, (*Diary).Note, n)
	}
	chare.WaitQuiescence(c)
	return chare.Call(c, diary, (*Diary).Read, chare.None{}).Get(c)
}

func TestASeedPicksAnOrderAndReplaysIt(t *testing.T) {
	run := func(seed uint64) (d Diary) {
		err := charetest.Simulate(charetest.Config{Migrate: 0.5}, seed, func(c *chare.Ctx) error {
			d = keepDiary(c)
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
		return d
	}
	orders, pes := map[string]bool{}, map[int]bool{}
	for seed := range uint64(20) {
		d := run(seed)
		if again := run(seed); fmt.Sprint(d) != fmt.Sprint(again) {
			t.Errorf("seed %d gave %v, then %v", seed, d, again)
		}
		if got := slices.Sorted(slices.Values(d.Seen)); !slices.Equal(got, []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9}) {
			t.Errorf("seed %d delivered %v", seed, got)
		}
		orders[fmt.Sprint(d.Seen)] = true
		for _, pe := range d.PEs {
			pes[pe] = true
		}
	}
	if len(orders) < 15 || len(pes) != 4 {
		t.Errorf("20 seeds gave %d orders on %d PEs", len(orders), len(pes))
	}
}

// recorder is a test that fails without failing this one.
type recorder struct {
	testing.TB
	log []string
}

func (r *recorder) Failed() bool      { return len(r.log) > 0 }
func (r *recorder) Error(args ...any) { r.log = append(r.log, fmt.Sprint(args...)) }
func (r *recorder) Fatalf(format string, args ...any) {
	r.Error(fmt.Sprintf(format, args...))
	runtime.Goexit()
}

func record(t *testing.T, body func(t testing.TB, c *chare.Ctx) error) string {
	r, done := &recorder{TB: t}, make(chan struct{})
	go func() {
		defer close(done)
		charetest.Run(r, charetest.Config{}, func(c *chare.Ctx) error { return body(r, c) })
	}()
	<-done
	return strings.Join(r.log, "\n")
}

func TestAFailurePrintsASeedThatReplaysIt(t *testing.T) {
	t.Setenv("CHARETEST_SEEDS", "")
	for name, fail := range map[string]func(t testing.TB, order []int) error{
		"error": func(_ testing.TB, order []int) error { return fmt.Errorf("order %v", order) },
		"Error": func(t testing.TB, order []int) error { t.Error("order ", order); return nil },
		"Fatal": func(t testing.TB, order []int) error { t.Fatalf("order %v", order); return nil },
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("CHARETEST_SEED", "")
			runs := 0
			body := func(t testing.TB, c *chare.Ctx) error {
				runs++
				if order := keepDiary(c).Seen; order[0] > 6 {
					return fail(t, order)
				}
				return nil
			}
			log := record(t, body)
			_, seed, ok := strings.Cut(log, "CHARETEST_SEED=")
			if !ok {
				t.Fatalf("no seed in %q", log)
			}
			t.Setenv("CHARETEST_SEED", seed)
			runs = 0
			first := func(s string) string { return strings.SplitN(s, "\n", 2)[0] }
			if again := record(t, body); first(again) != first(log) || runs != 1 {
				t.Errorf("%d runs replayed %q as %q", runs, log, again)
			}
		})
	}
}

func TestTimeIsVirtual(t *testing.T) {
	charetest.Run(t, charetest.Config{}, func(c *chare.Ctx) error {
		year := chare.NewFuture[chare.None](c)
		c.After(365*24*time.Hour, year.Callback())
		if _, ok := year.GetWithin(c, 364*24*time.Hour); ok {
			t.Error("a year passed within 364 days")
		}
		year.Get(c)
		return nil
	})
}

func TestBadRunsAreErrors(t *testing.T) {
	idle := func(*chare.Ctx) error { return nil }
	for _, test := range []struct {
		cfg  charetest.Config
		body func(*chare.Ctx) error
		want string
	}{
		{charetest.Config{PEs: -1}, idle, "Config.PEs is -1"},
		{charetest.Config{PEs: 4, PEsPerNode: 3}, idle, "4 PEs cannot be shared out 3 to a node"},
		{charetest.Config{Migrate: 2}, idle, "Config.Migrate is 2"},
		{charetest.Config{Args: []string{"+fanuot", "2"}}, idle, "+fanout"},
		{charetest.Config{}, func(c *chare.Ctx) error { return chare.NewFuture[error](c).Get(c) }, "deadlock"},
		{charetest.Config{MaxSteps: 1000}, func(c *chare.Ctx) error {
			for {
				chare.WaitQuiescence(c)
			}
		}, "did not end within 1000 steps"},
	} {
		if err := charetest.Simulate(test.cfg, 1, test.body); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%+v: got %v, want %q", test.cfg, err, test.want)
		}
	}
}
