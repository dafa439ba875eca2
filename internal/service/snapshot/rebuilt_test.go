package snapshot_test

import (
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/internal/data/checkpoint"
)

// rebuilt_long_test.go has these and many more, in programs that are really rebuilt.

type till struct {
	open  bool
	total int
}

func (*till) Init(*ctx, none)                         {}
func (t *till) Open(*ctx, none)                       { t.open = true }
func (t *till) Total(*ctx, none) int                  { return t.total }
func (t *till) Add(_ *ctx, n int)                     { t.total += n }
func times[N [2]int | [3]int](t *till, _ *ctx, n int) { t.total += n * len(*new(N)) }

var (
	credit = func(t *till, _ *ctx, n int) { t.total += n }
	debit  = func(t *till, _ *ctx, n int) { t.total -= n }
)

func init() {
	chare.Entry((*till).Init)
	chare.Entry((*till).Open)
	chare.Callable((*till).Total)
	for _, e := range []func(*till, *ctx, int){(*till).Add, times[[2]int], times[[3]int], credit, debit} {
		chare.Entry(e).When(func(t *till, _ int) bool { return t.open })
	}
}

func TestAnotherBuildKnowsEntriesOnlyByTheirNames(t *testing.T) {
	type root struct {
		till chare.Proxy[till]
		to   chare.Callback[int]
	}
	for name, tc := range map[string]struct {
		entry   func(*till, *ctx, int)
		want    int
		refused bool
	}{"a method": {(*till).Add, 5, false}, "an instantiation": {times[[3]int], 15, false}, "a literal": {debit, -5, true}} {
		for _, byCallback := range []bool{false, true} {
			dir := saved(t, 1, func(c *ctx) root {
				r := root{till: chare.New(c, (*till).Init, none{})}
				if byCallback {
					r.to = chare.To(r.till, tc.entry)
				} else {
					chare.Send(c, r.till, tc.entry, 5)
				}
				return r
			})
			restart := func(args ...string) error {
				return chare.Run(chare.Config{PEs: 2, Args: append(args, "+restart", dir)}, func(c *ctx) error {
					var r root
					chare.Restored(c, &r)
					if byCallback {
						r.to.Send(c, 5)
					}
					chare.Send(c, r.till, (*till).Open, none{})
					chare.WaitQuiescence(c)
					if got := chare.Call(c, r.till, (*till).Total, none{}).Get(c); got != tc.want {
						t.Errorf("%s gave %d, want %d", name, got, tc.want)
					}
					return nil
				})
			}
			check(t, restart())
			falsify(t, dir, checkpoint.Build(), "another")
			if err := restart(); tc.refused {
				wantError(t, err, "cannot restart", "snapshot_test.till", "+same-order")
			} else {
				check(t, err)
			}
			check(t, restart("+same-order"))
		}
	}
}
