package chare_test

import (
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"math/rand"
	"os"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"
	"unique"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
)

// A sealed cannot travel by its fields.
type sealed struct{ open func() string }

func seal(text string) *sealed { return &sealed{func() string { return text }} }

var errUnregistered = errors.New("nobody registered this")

// A bundle has values whose meaning depends on the process that holds them.
type bundle struct {
	sealed, absent *sealed
	held           any
	word           unique.Handle[string]
	when           time.Time
	random         *rand.Rand
	end, other     error
}

func newBundle() bundle {
	berlin, _ := time.LoadLocation("Europe/Berlin")
	return bundle{seal("a"), nil, seal("b"), unique.Make("c"), time.Date(2024, 1, 1, 0, 0, 0, 0, berlin),
		rand.New(rand.NewSource(7)), io.EOF, errUnregistered}
}

func (p bundle) check(c *ctx, trip string) {
	//nolint:errorlint // a standard sentinel keeps its identity
	got := fmt.Sprintln(p.sealed.open(), p.absent == nil, p.held.(*sealed).open(), p.word == unique.Make("c"),
		p.when.AddDate(0, 6, 0), p.random.Int63() == newBundle().random.Int63(), p.end == io.EOF, errors.Is(p.other, errUnregistered))
	expect(c, trip, got, "a true b true 2024-07-01 00:00:00 +0200 CEST true true true\n")
}

type courier struct{ bundle bundle }

func init() {
	// The first entry comes before the codec that its chare's state needs.
	fill := entry(func(k *courier, c *ctx, _ none) {
		k.bundle = newBundle()
		c.MigrateTo(0)
	})
	chare.RegisterCodec(
		func(s *sealed) ([]byte, error) { return []byte(s.open()), nil },
		func(b []byte, s *sealed) error { *s = *seal(string(b)); return nil })
	chare.RegisterType[sealed]()
	take := callable(func(k *courier, _ *ctx, _ none) bundle { return k.bundle })
	echo := callable(func(_ *courier, _ *ctx, p bundle) bundle { return p })
	longest := chare.NewReducer(func(a, b *sealed) *sealed { return seal(max(a.open(), b.open())) })
	ring := threaded(func(_ *courier, c *ctx, done chare.Callback[[]bundle]) {
		pes := c.NumPEs()
		expect(c, "a reduction", chare.Allreduce(c, seal(strings.Repeat("x", c.PE())), longest).open(), strings.Repeat("x", pes-1))
		all := chare.ArrayOf[courier](c)
		if pes > 1 {
			chare.NewChannel[bundle](c, all.At((c.PE()+1)%pes), c.PE()).Send(c, newBundle())
			before := (c.PE() + pes - 1) % pes
			chare.NewChannel[bundle](c, all.At(before), before).Recv(c).check(c, "a channel")
		}
		chare.Gather(c, newBundle(), done)
	})

	scenarios["values keep their meaning"] = func(c *ctx) {
		k := chare.New(c, fill, none{}, lastPE(c))
		chare.Call(c, k, take, none{}).Get(c).check(c, "a move")
		chare.Call(c, k, echo, newBundle()).Get(c).check(c, "a call")
		gathered := chare.NewFuture[[]bundle](c)
		chare.NewArray(c, chare.Shape{c.NumPEs()}, ring, gathered.Callback())
		for _, p := range gathered.Get(c) {
			p.check(c, "a gather")
		}
	}
	programs["saved values"] = func() {
		chare.Main(func(c *ctx) error {
			var root struct {
				courier chare.Proxy[courier]
				bundle  bundle
			}
			if !chare.Restored(c, &root) {
				root.courier, root.bundle = chare.New(c, fill, none{}), newBundle()
				return chare.Checkpoint(c, os.Args[1], root)
			}
			root.bundle.check(c, "the root value")
			chare.Call(c, root.courier, take, none{}).Get(c).check(c, "a restart")
			fmt.Print("checked")
			return nil
		})
	}
	seeded := entry(func(*courier, *ctx, maphash.Seed) {})
	programs["a seed"] = func() {
		chare.Main(succeeding(func(c *ctx) { chare.New(c, seeded, maphash.MakeSeed(), lastPE(c)) }))
	}
}

func TestValuesKeepTheirMeaningInACheckpoint(t *testing.T) {
	dir := t.TempDir()
	jobtest.Run(t, jobtest.Job{Program: "saved values", Args: []string{"+p1", dir}}).OK(t)
	if out := jobtest.Run(t, jobtest.Job{Program: "saved values", Args: []string{"+p2", "+restart", dir}}).OK(t); !strings.Contains(out, "checked") {
		t.Errorf("printed %q", out)
	}
}

func TestASeedIsRefusedOnlyByAnotherProcess(t *testing.T) {
	jobtest.Run(t, jobtest.Job{Program: "a seed", Args: []string{"+p2", "++ppn", "2"}}).OK(t)
	jobtest.Run(t, jobtest.Job{Program: "a seed", Args: []string{"+p2", "++ppn", "1"}}).Fails(t, "maphash.Seed cannot leave its process")
}

func TestRegisterCodecPanicsForAnEmptyInterface(t *testing.T) {
	defer func() {
		if got := fmt.Sprint(recover()); !strings.Contains(got, "RegisterCodec") || !strings.Contains(got, "empty interface") {
			t.Errorf("got %s", got)
		}
	}()
	chare.RegisterCodec(func(any) ([]byte, error) { return nil, nil }, func([]byte, any) error { return nil })
}
