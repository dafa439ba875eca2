package task_test

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
	"github.com/charmgo-hpc/charmgo/chare/task"
)

// scenarios share no variable between PEs, so they also run in real processes.
var scenarios = []struct {
	name string
	run  func(c *ctx)
}{
	{"each input once", eachInputOnce},
	{"twins", twinsAreToldApart},
	{"reused input", inputsAreCopiedWhenDrawn},
	{"errors", errorsTravel},
	{"late codec", aLaterCodecCounts},
	{"recursion", recursion},
	{"pipeline", oneMapFeedsAnother},
	{"inputs that wait", inputsWait},
	{"twice or never", rangedTwiceOrNever},
	{"tasks that wait for each other", tasksWaitForEachOther},
	{"callers that move", elementsMapAtOnceAndMove},
	{"new group", aTaskSeesANewGroup},
	{"tasks that use chares", tasksMakeAndEndArrays},
	{"node group", aNodeGroupMaps},
	{"finish", finishCoversTasks},
	{"leaving", leavingLeavesNothing},
	{"priorities", prioritiesAndHeldMessages},
}

func TestScenarios(t *testing.T) {
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			simulate(t, charetest.Config{PEs: 4, PEsPerNode: 2, Migrate: 0.3, Seeds: 10}, s.run)
			simulate(t, charetest.Config{PEs: 11, Seeds: 3}, s.run)
			simulate(t, charetest.Config{PEs: 1, Seeds: 1}, s.run)
			runOn(t, 2, s.run)
		})
	}
}

func eachInputOnce(c *ctx) {
	for _, n := range []int{0, 1, 2, 7, 600} {
		expectEqual(c, collect(c, square.Map(c, upTo(n))), squares(n))
		expectEqual(c, slices.Sorted(values(c, square.MapUnordered(c, upTo(n)))), squares(n))
	}
}

//go:noinline
func adder(k int) func(*ctx, int) (int, error) {
	return func(_ *ctx, n int) (int, error) { return n + k, nil }
}

func nameOf[T any](*ctx, int) (string, error) { return fmt.Sprintf("%T", *new(T)), nil }

var (
	addOne, addTwo = task.Register(adder(1)), task.Register(adder(2))
	ofInt, ofBool  = task.Register(nameOf[int]), task.Register(nameOf[bool])
)

func twinsAreToldApart(c *ctx) {
	inputs := slices.Values(slices.Repeat([]int{5}, 20))
	for want, f := range []*task.Func[int, int]{6: addOne, 7: addTwo, 25: square} {
		if f != nil {
			expectEqual(c, slices.Compact(collect(c, f.Map(c, inputs))), []int{want})
		}
	}
	expectEqual(c, slices.Compact(collect(c, ofInt.Map(c, inputs))), []string{"int"})
	expectEqual(c, slices.Compact(collect(c, ofBool.Map(c, inputs))), []string{"bool"})
}

var spoil = task.Register(func(_ *ctx, words []int) (int, error) {
	first := words[0]
	words[0], words[1] = -1, -1
	return first, nil
})

func inputsAreCopiedWhenDrawn(c *ctx) {
	buffer := make([]int, 100)
	inputs := func(yield func([]int) bool) {
		for buffer[0] = 0; buffer[0] < 50 && yield(buffer); buffer[0]++ {
		}
	}
	expectEqual(c, collect(c, spoil.Map(c, inputs)), slices.Collect(upTo(50)))
	expect(c, buffer[1] == 0, "a task wrote to its caller's memory")
}

var (
	errOdd = errors.New("odd")
	halve  = task.Register(func(_ *ctx, n int) (int, error) {
		switch n % 4 {
		case 1:
			return n / 2, fmt.Errorf("halving %d: %w", n, errOdd)
		case 3:
			return n / 2, &fs.PathError{Op: "halve", Path: "odd", Err: fs.ErrNotExist}
		}
		return n / 2, nil
	})
)

func errorsTravel(c *ctx) {
	n := 0
	for half, err := range halve.Map(c, upTo(40)) {
		want := []error{nil, errOdd, nil, fs.ErrNotExist}[n%4]
		expect(c, half == n/2 && errors.Is(err, want), "%d gave %d, %v", n, half, err)
		expect(c, n%4 != 1 || err.Error() == fmt.Sprintf("halving %d: odd", n), "%d gave %v", n, err)
		n++
	}
	expect(c, n == 40, "an error ended the sequence after %d", n)
}

// A lazy cannot travel without its codec, and a terse would travel as its bytes.
type (
	lazy  struct{ text func() string }
	terse struct{ kept, lost byte }
)

var abridge = task.Register(func(_ *ctx, l *lazy) (terse, error) { return terse{l.text()[0], 1}, nil })

func init() {
	chare.RegisterCodec(
		func(l *lazy) ([]byte, error) { return []byte(l.text()), nil },
		func(b []byte, l *lazy) error { l.text = func() string { return string(b) }; return nil })
	chare.RegisterCodec(
		func(t *terse) ([]byte, error) { return []byte{t.kept}, nil },
		func(b []byte, t *terse) error { t.kept = b[0]; return nil })
}

func aLaterCodecCounts(c *ctx) {
	inputs := slices.Repeat([]*lazy{{func() string { return "xyz" }}}, 9)
	expectEqual(c, slices.Compact(collect(c, abridge.Map(c, slices.Values(inputs)))), []terse{{kept: 'x'}})
}

var fib *task.Func[int, int]

func init() { fib = task.Register(fibOf) }

func fibOf(c *ctx, n int) (sum int, _ error) {
	if n < 2 {
		return n, nil
	}
	for part := range values(c, fib.MapUnordered(c, slices.Values([]int{n - 1, n - 2}))) {
		sum += part
	}
	return sum, nil
}

func recursion(c *ctx) {
	expectEqual(c, collect(c, fib.Map(c, upTo(11))), []int{0, 1, 1, 2, 3, 5, 8, 13, 21, 34, 55})
}

func oneMapFeedsAnother(c *ctx) {
	n := 0
	for got := range values(c, negate.Map(c, values(c, square.Map(c, upTo(600))))) {
		expect(c, got == -n*n, "result %d is %d", n, got)
		if n++; n == 200 {
			break
		}
	}
}

func inputsWait(c *ctx) {
	inputs := func(yield func(int) bool) {
		for i := range 10 {
			sleep(c, time.Microsecond)
			if !yield(chare.Go(c, func() int { return i }).Get(c)) {
				return
			}
		}
	}
	expectEqual(c, collect(c, square.Map(c, inputs)), squares(10))
}

func rangedTwiceOrNever(c *ctx) {
	loops := 0
	results := square.Map(c, func(yield func(int) bool) {
		loops++
		upTo(9)(yield)
	})
	chare.WaitQuiescence(c)
	expect(c, loops == 0, "inputs were drawn before the loop")
	for range results {
		expectEqual(c, collect(c, results), squares(9))
	}
	expect(c, loops == 10, "ten loops ranged over the inputs %d times", loops)
}

// A link waits for the next task's number, and passes on one more.
type link struct {
	From chare.Future[int]
	To   chare.Callback[int]
}

var relay = task.Register(func(c *ctx, l link) (int, error) {
	n := l.From.Get(c)
	l.To.Send(c, n+1)
	return n, nil
})

func tasksWaitForEachOther(c *ctx) {
	const n = 100
	first := chare.NewFuture[int](c)
	to := first.Callback()
	var links []link
	for range n {
		from := chare.NewFuture[int](c)
		links = append(links, link{from, to})
		to = from.Callback()
	}
	to.Send(c, 0)
	got := collect(c, relay.Map(c, slices.Values(links)))
	slices.Reverse(got)
	expectEqual(c, got, slices.Collect(upTo(n)))
	expect(c, first.Get(c) == n, "the chain is broken")
}

type desk struct {
	Notes int
	Open  bool
}

func init() {
	chare.Entry((*desk).Init)
	chare.Entry((*desk).Note)
	chare.Entry((*desk).Unlock)
	chare.Entry((*desk).Report)
	chare.Callable((*desk).Count)
	chare.Callable((*desk).Double).When(func(d *desk, _ int) bool { return d.Open })
	chare.Callable((*desk).MapAndMove).Threaded()
	chare.Callable((*desk).MapInPlace).Threaded()
}

func (*desk) Init(*ctx, none)          {}
func (d *desk) Note(*ctx, none)        { d.Notes++ }
func (d *desk) Unlock(*ctx, none)      { d.Open = true }
func (d *desk) Count(*ctx, none) int   { return d.Notes }
func (*desk) Double(_ *ctx, n int) int { return 2 * n }

func (*desk) MapInPlace(c *ctx, n int) []int { return collect(c, square.Map(c, upTo(n))) }

func (d *desk) MapAndMove(c *ctx, n int) []int {
	c.MigrateTo((c.PE() + 1) % c.NumPEs())
	return d.MapInPlace(c, n)
}

func elementsMapAtOnceAndMove(c *ctx) {
	desks := chare.NewArray(c, chare.Shape{5}, (*desk).Init, none{})
	for range 3 {
		var calls []chare.Future[[]int]
		for i := range 5 {
			calls = append(calls, chare.Call(c, desks.At(i), (*desk).MapAndMove, 10*i))
		}
		for i, call := range calls {
			expectEqual(c, call.Get(c), squares(10*i))
		}
	}
}

var hasMember = task.Register(func(c *ctx, g chare.Group[desk]) (bool, error) { return g.Local(c) != nil, nil })

func aTaskSeesANewGroup(c *ctx) {
	groups := func(yield func(chare.Group[desk]) bool) {
		for i := 0; i < 8 && yield(chare.NewGroup(c, (*desk).Init, none{})); i++ {
		}
	}
	expectEqual(c, collect(c, hasMember.Map(c, groups)), slices.Repeat([]bool{true}, 8))
}

func (d *desk) Report(c *ctx, to chare.Callback[int]) {
	chare.Contribute(c, d.Notes, chare.Sum[int](), to)
}

var countDesks = task.Register(func(c *ctx, n int) (int, error) {
	desks := chare.NewArray(c, chare.Shape{chare.Go(c, func() int { return n + 1 }).Get(c)}, (*desk).Init, none{})
	defer desks.Destroy(c)
	chare.Finish(c, func() { chare.Broadcast(c, desks, (*desk).Note, none{}) })
	notes := chare.NewFuture[int](c)
	chare.Broadcast(c, desks, (*desk).Report, notes.Callback())
	return notes.Get(c), nil
})

func tasksMakeAndEndArrays(c *ctx) {
	expectEqual(c, collect(c, countDesks.Map(c, upTo(5))), []int{1, 2, 3, 4, 5})
}

func aNodeGroupMaps(c *ctx) {
	member := chare.NewNodeGroup(c, (*desk).Init, none{}).At(c.NumNodes() - 1)
	first, second := chare.Call(c, member, (*desk).MapInPlace, 30), chare.Call(c, member, (*desk).MapInPlace, 40)
	expectEqual(c, first.Get(c), squares(30))
	expectEqual(c, second.Get(c), squares(40))
}

// noteTwice leaves a message behind it, and another after a wait.
var noteTwice = task.Register(func(c *ctx, d chare.Proxy[desk]) (none, error) {
	chare.Send(c, d, (*desk).Note, none{})
	sleep(c, 20*time.Microsecond)
	chare.Send(c, d, (*desk).Note, none{}, chare.Priority(1))
	return none{}, nil
})

func finishCoversTasks(c *ctx) {
	d := chare.New(c, (*desk).Init, none{}, chare.OnPE(c.NumPEs()-1))
	notes := func() int { return chare.Call(c, d, (*desk).Count, none{}).Get(c) }
	inputs := slices.Values(slices.Repeat([]chare.Proxy[desk]{d}, 60))
	chare.Finish(c, func() { collect(c, noteTwice.Map(c, inputs)) })
	expect(c, notes() == 120, "Finish returned before the tasks' messages had run")
	chare.Finish(c, func() {
		for range noteTwice.MapUnordered(c, inputs) {
			break
		}
	})
	atFinish := notes()
	chare.WaitQuiescence(c)
	expect(c, notes() == atFinish && atFinish%2 == 0, "Finish returned before the tasks that had begun")
}

func leavingLeavesNothing(c *ctx) {
	for _, apply := range bothOrders(square) {
		chare.Finish(c, func() { // it would wait for a task that was kept
			for range apply(c, upTo(600)) {
				break
			}
			for n := range apply(c, upTo(600)) {
				if n > 400 {
					return
				}
			}
		})
		chare.Finish(c, func() {
			defer func() { expect(c, recover() == "enough", "the loop's panic was lost") }()
			for range apply(c, upTo(600)) {
				panic("enough")
			}
		})
	}
	expectEqual(c, collect(c, square.Map(c, upTo(30))), squares(30))
}

type errand struct {
	Desk chare.Proxy[desk]
	N    int
}

var askDesk = task.Register(func(c *ctx, e errand) (string, error) {
	if e.N == 29 {
		chare.Send(c, e.Desk, (*desk).Unlock, none{}, chare.Priority(5))
	}
	return strings.Repeat("x", chare.Call(c, e.Desk, (*desk).Double, e.N, chare.Priority(int64(e.N%5-2))).Get(c)), nil
})

func prioritiesAndHeldMessages(c *ctx) {
	d := chare.NewArray(c, chare.Shape{3}, (*desk).Init, none{}).At(2)
	var errands []errand
	for n := range 30 {
		errands = append(errands, errand{d, n})
	}
	for n, got := range collect(c, askDesk.Map(c, slices.Values(errands))) {
		expect(c, len(got) == 2*n, "result %d has %d bytes", n, len(got))
	}
}
