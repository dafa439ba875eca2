package task_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/task"
)

type hasty struct{}

func init() { chare.Entry((*hasty).Init) }

func (*hasty) Init(c *ctx, _ none) { square.MapUnordered(c, upTo(1)) }

func TestMistakesOfACaller(t *testing.T) {
	expectFailure(t, func(c *ctx) {
		chare.New(c, (*hasty).Init, none{})
		chare.WaitQuiescence(c)
	}, "MapUnordered waits, but this method is not threaded", "chare.Entry((*hasty).Init).Threaded()")
	expectFailure(t, func(c *ctx) { (*task.Func[int, int])(nil).Map(c, upTo(1)) }, "Map was called on a nil or zero Func")
	expectFailure(t, func(c *ctx) { new(task.Func[int, int]).Map(c, upTo(1)) }, "Map was called on a nil or zero Func")
	expectFailure(t, func(c *ctx) { square.Map(c, nil) }, "Map was given nil for its inputs")
	expectFailure(t, func(c *ctx) { task.Register(adder(3)).Map(c, upTo(1)) }, "adder.func1 was registered after the job had started")
}

func TestRegisteringTwiceIsHarmless(t *testing.T) {
	runOn(t, 2, func(c *ctx) { expectEqual(c, collect(c, task.Register(squareOf).Map(c, upTo(9))), squares(9)) })
}

func TestRegisterRefusesNil(t *testing.T) {
	defer func() {
		if got := fmt.Sprint(recover()); !strings.Contains(got, "Register was given a nil func") {
			t.Errorf("recovered %s", got)
		}
	}()
	task.Register[int, int](nil)
}

func TestMistakesInATaskNameIt(t *testing.T) {
	peer := func(c *ctx) chare.Proxy[desk] { return chare.New(c, (*desk).Init, none{}) }
	sum := func(c *ctx) chare.Callback[int] { return chare.NewFuture[int](c).Callback() }
	for cause, mistake := range map[string]func(c *ctx){
		"panic: oops": func(*ctx) { panic("oops") },
		"a task is not a chare, so it cannot be moved":                   func(c *ctx) { c.MigrateTo(0) },
		"a task is not a chare, so it cannot be destroyed":               func(c *ctx) { c.Destroy() },
		"a task is not a chare, so it is no desk":                        func(c *ctx) { chare.Self[desk](c) },
		"a task is not a chare, so it cannot open a Channel":             func(c *ctx) { chare.NewChannel[int](c, peer(c), 0) },
		"only an element of an array or a member of a group can contrib": func(c *ctx) { chare.Contribute(c, 1, chare.Sum[int](), sum(c)) },
		"only an element of an array or a member of a group":             func(c *ctx) { chare.Barrier(c) },
		"Checkpoint can be called only from the body":                    func(c *ctx) { _ = chare.Checkpoint(c, t.TempDir(), 0) },
	} {
		script = func(c *ctx, _ int) int {
			mistake(c)
			return 0
		}
		expectFailure(t, func(c *ctx) { collect(c, scripted.Map(c, upTo(4))) }, " in task.runScript: "+cause)
	}
}

func TestADeadlockNamesTheTaskAndItsCaller(t *testing.T) {
	script = func(c *ctx, n int) int {
		if n == 2 {
			chare.NewFuture[none](c).Get(c)
		}
		return n
	}
	expectFailure(t, func(c *ctx) { collect(c, scripted.Map(c, upTo(5))) },
		"deadlock", "the body waits for a Map of runScript", "task.runScript waits for ")
	expectFailure(t, func(c *ctx) { collect(c, scripted.Map(c, endless(new(int)))) },
		"the body waits for a Map of runScript, which has drawn as many inputs as it may")
}
