package restart

import (
	"fmt"
	"io/fs"
	"math/big"
	"math/rand"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
	"unique"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
)

// This is midway with what only format 2 can hold. testdata/v2 is of it, so its types and entries
// may be added to but not changed.

type secondRoot struct {
	roots
	keeper  chare.Array[keeper]
	writers chare.Group[writer]
}

// keeper has values whose meaning lies in pointers, and holds messages that have priorities.
type keeper struct {
	open  bool
	lines []string

	grid   []int
	row    []int // the end of grid, with room to grow
	corner *int
	second *int // is met before pairs, which it points into
	pairs  []struct{ a, b int }
	name   unique.Handle[string]
	noon   time.Time
	cause  error
	late   error // has a stand-in
	random *rand.Rand
	big    *big.Int
	sealed *sealed
	later  chare.Callback[float64]

	tray   []int64 // has a put that awaits Ready
	direct chare.Direct[int64]
}

// sealed has a codec.
type sealed struct{ reveal func() string }

func (k *keeper) Init(c *ctx, _ none) {
	k.grid = append(make([]int, 0, 200), 1, 2, 3, 4)
	k.row, k.corner = k.grid[2:], &k.grid[3]
	k.pairs = make([]struct{ a, b int }, 2)
	k.second = &k.pairs[1].b
	k.name, k.noon = unique.Make("kept"), time.Date(2020, 1, 2, 12, 0, 0, 0, time.FixedZone("Here", 3600))
	k.cause, k.big = fs.ErrNotExist, new(big.Int).Lsh(big.NewInt(1), 70)
	k.late = &net.DNSError{Err: "late", Name: "here", IsTimeout: true}
	k.random = rand.New(rand.NewSource(1))
	k.random.Int()
	k.sealed = &sealed{func() string { return "secret" }}
	k.later = chare.To(chare.Self[keeper](c), literal)
	k.tray = make([]int64, 1)
	k.Arrived(c)
	k.Put(c, 7)
}

func (k *keeper) Arrived(c *ctx) {
	k.direct = chare.NewDirect(c, chare.Expose(c, k.tray), 0, 1, chare.To(chare.Self[keeper](c), (*keeper).Landed))
}

func (k *keeper) Put(c *ctx, n int64) {
	k.direct.From(c, []int64{n}).Put(c, chare.To(chare.Self[keeper](c), (*keeper).Sent))
}

func (k *keeper) Landed(*ctx, none)    { k.say("landed", k.tray) }
func (*keeper) Sent(*ctx, error)       {}
func (k *keeper) Ready(c *ctx, _ none) { k.direct.Ready(c) }

func (k *keeper) say(a ...any) { k.lines = append(k.lines, strings.TrimSpace(fmt.Sprintln(a...))) }

func (k *keeper) Held(_ *ctx, n int) { k.say("held", n) }

func instance[T any](k *keeper, _ *ctx, n int) { k.say("instance", *new(T), n) }

// literal must stay the only entry of a keeper that takes a float64.
var literal = func(k *keeper, _ *ctx, x float64) { k.say("literal", x) }

func (k *keeper) Open(*ctx, none) { k.open = true }

func (k *keeper) Read(*ctx, none) []string {
	*k.corner, *k.second = 9, 6
	k.say(k.pairs, k.late, os.IsTimeout(k.late))
	k.say(k.grid, k.row, cap(k.row), k.name == unique.Make("kept"), k.noon, k.cause == fs.ErrNotExist) //nolint:errorlint // identity is meant
	k.say(k.random.Int63(), k.big, k.sealed.reveal())
	return k.lines
}

func (k *keeper) Later(c *ctx, _ none) { k.later.Send(c, 0.5) }

// writer is a group whose member 5 writes to itself, and then vanishes for a restart.
type writer struct{}

func (*writer) Regroup(*ctx, []writer) {}

func (*writer) Write(c *ctx, n int) {
	if c.Index()[0] == 5 {
		chare.NewChannel[int](c, chare.Self[writer](c), 0).Send(c, n)
	}
}

func (*writer) Read(c *ctx, _ none) [2]int {
	ch := chare.NewChannel[int](c, chare.Self[writer](c), 0)
	return [2]int{ch.Recv(c), ch.Recv(c)}
}

func init() {
	chare.RegisterCodec(
		func(s *sealed) ([]byte, error) { return []byte(s.reveal()), nil },
		func(b []byte, s *sealed) error { s.reveal = func() string { return string(b) }; return nil })
	chare.Entry((*keeper).Init)
	chare.Entry((*keeper).Open)
	chare.Entry((*keeper).Later)
	chare.Callable((*keeper).Read)
	chare.Entry(literal)
	chare.Entry((*keeper).Put)
	chare.Entry((*keeper).Landed)
	chare.Entry((*keeper).Sent)
	chare.Entry((*keeper).Ready)
	for _, e := range []func(*keeper, *ctx, int){(*keeper).Held, instance[bool], instance[uint]} {
		chare.Entry(e).When(func(k *keeper, _ int) bool { return k.open })
	}
	chare.Entry((*writer).Write)
	chare.Callable((*writer).Read).Threaded()
}

// writeSecond leaves a checkpoint of 4 PEs in dir, whose job once had 6.
func writeSecond(t *testing.T, dir string) {
	t.Helper()
	check(t, charetest.Simulate(charetest.Config{PEs: 6}, 1, func(c *ctx) error {
		return chare.Checkpoint(c, dir, secondRoot{writers: chare.NewGroup(c, (*writer).Write, 51)})
	}))
	cfg := charetest.Config{PEs: 4, PEsPerNode: 2, Args: []string{"+restart", dir, "+log-level", "error"}}
	check(t, charetest.Simulate(cfg, 1, func(c *ctx) error {
		var r secondRoot
		chare.Restored(c, &r)
		r.handles, r.keeper = begin(c), chare.NewArray(c, chare.Shape{1}, (*keeper).Init, none{})
		chare.Send(c, r.keeper.At(0), (*keeper).Held, 4, chare.Priority(4))
		chare.Broadcast(c, r.keeper, (*keeper).Held, 3, chare.Priority(3))
		chare.Send(c, r.keeper.At(0), instance[uint], 2, chare.Priority(2))
		chare.Send(c, r.keeper.At(0), (*keeper).Held, 1, chare.Priority(1))
		return chare.Checkpoint(c, dir, r)
	}))
}

func readSecond(t *testing.T, dir string) {
	t.Helper()
	for _, pes := range []int{1, 4, 7} {
		var journal []string
		check(t, chare.Run(chare.Config{PEs: pes, Args: []string{"+restart", dir, "+log-level", "error"}}, func(c *ctx) error {
			var r secondRoot
			chare.Restored(c, &r)
			chare.Send(c, r.keeper.At(0), (*keeper).Put, 8)
			for _, step := range []func(*keeper, *ctx, none){(*keeper).Open, (*keeper).Later, (*keeper).Ready} {
				chare.Send(c, r.keeper.At(0), step, none{})
				chare.WaitQuiescence(c)
			}
			want := []string{
				"landed [7]", "held 1", "instance 0 2", "held 3", "held 4", "literal 0.5", "landed [8]", "[{0 0} {0 6}] lookup here: late true",
				"[1 2 3 9] [3 9] 198 true 2020-01-02 12:00:00 +0100 Here true", "8674665223082153551 1180591620717411303424 secret",
			}
			if got := chare.Call(c, r.keeper.At(0), (*keeper).Read, none{}).Get(c); !slices.Equal(got, want) {
				return fmt.Errorf("the keeper has %q, want %q", got, want)
			}
			if pes > 5 {
				chare.Send(c, r.writers.At(5), (*writer).Write, 52)
				if got := chare.Call(c, r.writers.At(5), (*writer).Read, none{}).Get(c); got != [2]int{51, 52} {
					return fmt.Errorf("the member that came back has read %v", got)
				}
			}
			journal = finish(c, r.handles)
			return nil
		}))
		wantJournal(t, journal)
	}
}

func TestWhatFormat2AddsSurvives(t *testing.T) {
	dir := t.TempDir()
	writeSecond(t, dir)
	readSecond(t, dir)
}
