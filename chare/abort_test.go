package chare_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
)

// deeds are what actor.Do can be told to do, by number.
var deeds []func(a *actor, c *ctx)

func (a *actor) Init(*ctx, none)     {}
func (a *actor) Do(c *ctx, n int)    { deeds[n](a, c) }
func (a *actor) Wait(c *ctx, n int)  { deeds[n](a, c) }
func (a *actor) Hold(*ctx, int)      {}
func (a *actor) Stranger(*ctx, none) {}
func (a *actor) Ask(*ctx, none) int  { return 0 }

func init() {
	chare.Entry((*actor).Init)
	chare.Entry((*actor).Do)
	chare.Entry((*actor).Wait).Threaded()
	chare.Entry((*actor).Hold).WhenTag(func(a *actor) int { return a.n }, func(n int) int { return n })
}

func deed(f func(a *actor, c *ctx)) int {
	deeds = append(deeds, f)
	return len(deeds) - 1
}

func actors(c *ctx) chare.Array[actor] {
	return chare.NewArray(c, chare.Shape{2}, (*actor).Init, none{})
}

// inElement returns a body in which element 1, on PE 1, does f.
func inElement(f func(a *actor, c *ctx)) func(*ctx) {
	n := deed(f)
	return func(c *ctx) { chare.Send(c, actors(c).At(1), (*actor).Do, n) }
}

func inAll(f func(a *actor, c *ctx)) func(*ctx) {
	n := deed(f)
	return func(c *ctx) { chare.Broadcast(c, actors(c), (*actor).Wait, n) }
}

func toHold(c *ctx) chare.Callback[int] {
	return chare.To(chare.ArrayOf[actor](c).At(0), (*actor).Hold)
}

var ignore = entry(func(*actor, *ctx, []int) {})

const inDo = `^PE 1 in actor\[1\]\.Do: `

var mistakes = map[string]struct {
	body func(*ctx)
	want string
}{
	"panic": {inElement(func(a *actor, _ *ctx) { a.log[3]++ }), inDo + `panic: runtime error: index out of range(?s:.*)\(\*actor\)\.Do\n.*abort_test.go:\d+$`},
	"panic in a thread": {inAll(func(a *actor, c *ctx) {
		if c.PE() == 1 {
			panic("oops")
		}
	}), `^PE 1 in actor\[1\]\.Wait: panic: oops\n(?s:.*)abort_test.go`},
	"panic in Go":          {inElement(func(_ *actor, c *ctx) { chare.Go(c, func() int { panic("oops") }) }), `^PE 1 in a Go function of actor\[1\]\.Do: panic: oops`},
	"panic in ParallelFor": {inElement(func(_ *actor, c *ctx) { chare.ParallelFor(c, 9, func(int, int) { panic("oops") }) }), `actor\[1\]\.Do: panic: oops`},
	"Goexit":               {inElement(func(*actor, *ctx) { runtime.Goexit() }), inDo + `runtime.Goexit`},
	"Goexit in the body":   {func(*ctx) { runtime.Goexit() }, `^PE 0 in the body: runtime.Goexit`},
	"Abort":                {inElement(func(_ *actor, c *ctx) { c.Abort(io.EOF) }), inDo + `EOF$`},
	"Abort, recovered": {inElement(func(_ *actor, c *ctx) {
		defer func() { _ = recover() }()
		c.Abort(io.EOF)
	}), inDo + `EOF$`},
	"Exit": {inElement(func(_ *actor, c *ctx) { c.Exit(3) }), `exited with code 3`},
	"unregistered": {inElement(func(_ *actor, c *ctx) { chare.Send(c, chare.Self[actor](c), (*actor).Stranger, none{}) }),
		inDo + `actor.Stranger is not registered.*\n\tchare.Entry\(\(\*actor\).Stranger\)$`},
	"unregistered call":     {func(c *ctx) { chare.Call(c, actors(c).At(0), (*actor).Ask, none{}) }, `chare.Callable\(\(\*actor\).Ask\)`},
	"unregistered callback": {func(c *ctx) { chare.To(actors(c).At(0), (*actor).Stranger) }, `chare.Entry\(\(\*actor\).Stranger\)`},
	"wait": {inElement(func(_ *actor, c *ctx) { chare.NewFuture[int](c).Get(c) }),
		inDo + `Future.Get waits.*\n\tchare.Entry\(\(\*actor\).Do\).Threaded\(\)$`},
	"field":      {inElement(func(_ *actor, c *ctx) { c.MigrateTo(0) }), `^PE 1: actor\[1\] cannot move: .*actor.*Stuck.*func`},
	"index":      {inElement(func(_ *actor, c *ctx) { chare.ArrayOf[actor](c).At(2) }), inDo + `.*index \[2\] is out of range for shape \[2\]`},
	"dimensions": {func(c *ctx) { actors(c).AtIndex(chare.Index{0, 1}) }, `index \[0,1\] does not have the 1 dimensions`},
	"member":     {func(c *ctx) { chare.Send(c, chare.NewGroup(c, idle, none{}).At(-1), idle, none{}) }, `index -1 is out of range for a group of 2`},
	"shape":      {func(c *ctx) { chare.NewArray(c, chare.Shape{1 << 21, 1 << 21, 1 << 21}, idle, none{}) }, `more indices than fit in 63 bits`},
	"no extent":  {func(c *ctx) { chare.NewArray(c, chare.Shape{3, 0}, idle, none{}) }, `extent below 1`},
	"PE":         {inElement(func(_ *actor, c *ctx) { c.MigrateTo(2) }), inDo + `PE 2 is out of range`},
	"OnPE":       {func(c *ctx) { chare.New(c, idle, none{}, chare.OnPE(-1)) }, `PE -1 is out of range`},
	"placement": {func(c *ctx) { chare.NewArray(c, chare.Shape{1}, idle, none{}, chare.Placed(nowhere)) },
		`the placement of mover\[0\] gave PE 2, which is out of range`},
	"duplicate": {func(c *ctx) { chare.Insert(c, actors(c).At(1), (*actor).Init, none{}, chare.OnPE(0)) }, `duplicate insert: actor\[1\]`},
	"option":    {func(c *ctx) { chare.New(c, idle, none{}, chare.Tag(1)) }, `Tag does not apply to New`},
	"destroyed": {func(c *ctx) {
		p := chare.New(c, (*actor).Do, suicide, chare.OnPE(1))
		chare.Send(c, p, (*actor).Hold, 0)
	}, `a message for actor.Hold .* has been destroyed`},
	"zero proxy":    {func(c *ctx) { chare.Send(c, chare.Proxy[mover]{}, idle, none{}) }, `zero Proxy`},
	"zero callback": {func(c *ctx) { chare.Callback[int]{}.Send(c, 1) }, `zero Callback`},
	"zero array":    {func(c *ctx) { chare.Broadcast(c, chare.Array[mover]{}, idle, none{}) }, `zero Array`},
	"wrong self":    {inElement(func(_ *actor, c *ctx) { chare.Self[mover](c) }), inDo + `the running chare's type is actor, not mover`},
	"read twice": {func(c *ctx) {
		f := chare.Go(c, func() int { return 1 })
		f.Get(c)
		f.Get(c)
	}, `read twice`},
	"read here and elsewhere": {func(c *ctx) {
		f := chare.NewFuture[int](c)
		chare.New(c, readFuture, f, chare.OnPE(1))
		f.Get(c)
	}, `read twice`},
	"stale Ctx": {inElement(func(_ *actor, c *ctx) { chare.ParallelFor(c, 1, func(int, int) { c.PE() }) }), `a Ctx was used after its method returned, or on another goroutine, near .*abort_test.go`},
	"Ctx kept": {func(c *ctx) {
		chare.Send(c, actors(c).At(0), (*actor).Wait, keepCtx)
		chare.WaitQuiescence(c)
		kept.PE()
	}, `a Ctx was used after its method returned.* near .*abort_test.go`},
	"unset readonly": {func(c *ctx) { unset.Get(c) }, `read before it was set`},
	"cycle": {func(c *ctx) {
		loop := &link{}
		loop.next = loop
		chare.New(c, takeLink, loop)
	}, `cannot be sent: .*cycl`},
	"reducers": {inAll(func(_ *actor, c *ctx) {
		chare.Contribute(c, 1, []chare.Reducer[int]{chare.Sum[int](), chare.Max[int]()}[c.PE()], toHold(c))
	}), `elements disagree in reduction 1 of the actor elements`},
	"types": {inAll(func(_ *actor, c *ctx) {
		if c.PE() == 0 {
			chare.Allreduce(c, 1, chare.Sum[int]())
		}
		chare.Allreduce(c, 1, chare.Sum[float64]())
	}), `elements disagree.*float64`},
	"lengths":    {inAll(func(_ *actor, c *ctx) { chare.Allreduce(c, make([]int, 1+c.PE()), chare.Sum[[]int]()) }), `reduction 1 of the actor elements: .*length`},
	"no numbers": {inAll(func(_ *actor, c *ctx) { chare.Allreduce(c, "a", chare.Sum[string]()) }), `Sum.*string`},
	"outsider": {inElement(func(_ *actor, c *ctx) {
		chare.Contribute(c, 1, chare.Sum[int](), toHold(c), chare.Over(chare.ArrayOf[actor](c).Section(c, []chare.Index{{0}})))
	}), `contributed over a Section that it is not in`},
	"freed": {func(c *ctx) {
		s := actors(c).Section(c, []chare.Index{{0}})
		s.Free(c)
		chare.WaitQuiescence(c)
		chare.Broadcast(c, s, ignore, nil)
	}, `used after Free`},
	"member twice":         {func(c *ctx) { actors(c).Section(c, []chare.Index{{1}, {0}, {1}}) }, `names actor\[1\] twice`},
	"init that never ends": {func(c *ctx) { chare.NewGroup(c, (*actor).Wait, forever).Local(c) }, `deadlock(?s:.*)the body waits for the init of actor`},
	"moving group":         {func(c *ctx) { chare.NewGroup(c, (*actor).Do, suicide) }, `a member of a group cannot be destroyed`},
	"channel types": {inAll(func(_ *actor, c *ctx) {
		peer := chare.ArrayOf[actor](c).At(1 - c.PE())
		chare.NewChannel[int](c, peer, 0).Send(c, 1)
		chare.NewChannel[float64](c, peer, 0).Recv(c)
	}), `the ends of the Channel with tag 0 disagree`},
}

type link struct{ next *link }

var (
	nowhere    = chare.NewPlacement(func(_ chare.Index, _ chare.Shape, pes int) int { return pes })
	unset      = chare.NewReadonly[int]()
	suicide    = deed(func(_ *actor, c *ctx) { c.Destroy() })
	forever    = deed(func(_ *actor, c *ctx) { chare.NewFuture[int](c).Get(c) })
	kept       *ctx
	keepCtx    = deed(func(_ *actor, c *ctx) { kept = c })
	takeLink   = entry(func(*actor, *ctx, *link) {})
	readFuture = threaded(func(_ *actor, c *ctx, f chare.Future[int]) { f.Get(c) })
)

func TestMistakesAbortAndSayWhy(t *testing.T) {
	for name, m := range mistakes {
		t.Run(name, func(t *testing.T) {
			body := succeeding(m.body)
			for _, err := range []error{chare.Run(chare.Config{PEs: 2}, body), charetest.Simulate(charetest.Config{PEs: 2}, 1, body)} {
				if err == nil || !regexp.MustCompile(m.want).MatchString(err.Error()) {
					t.Errorf("got %v\nwant %s", err, m.want)
				}
			}
		})
	}
}

var halfContributes = deed(func(_ *actor, c *ctx) { chare.Contribute(c, 1, chare.Sum[int](), toHold(c), chare.Tag(6)) })

func deadlock(c *ctx) error {
	a := actors(c)
	chare.Send(c, a.At(1), (*actor).Hold, 5)
	chare.Send(c, a.At(0), (*actor).Do, halfContributes)
	chare.Send(c, chare.NewSparseArray[actor](c, chare.Shape{9}).At(8), (*actor).Hold, 0)
	return chare.NewFuture[error](c).Get(c)
}

var deadlockReport = []string{
	"deadlock", "PE 0: the body waits for a Future", "PE 1: actor[1] holds a message for actor.Hold with tag 5, and wants tag 0",
	"a message for actor.Hold is parked until actor[8] is inserted", "reduction 1 of the actor elements with tag 6 is unfinished, with 1 contributions",
}

func TestADeadlockIsReported(t *testing.T) {
	err := chare.Run(chare.Config{PEs: 2}, deadlock)
	for _, want := range deadlockReport {
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q is not in:\n%v", want, err)
		}
	}
}

func TestAFullQueueNamesItsEntry(t *testing.T) {
	err := chare.Run(chare.Config{PEs: 1, Args: []string{"+queue-limit", "1M"}}, succeeding(func(c *ctx) {
		to := actors(c).At(0)
		chare.Send(c, to, (*actor).Hold, 0)
		for range 10000 {
			chare.Send(c, to, ignore, make([]int, 100))
		}
	}))
	if err == nil || !regexp.MustCompile(`over the limit of 1048576 \(\+queue-limit\); the fullest is actor\.\S*func`).MatchString(err.Error()) {
		t.Error(err)
	}
}

func TestRunReturnsTheBodysErrorAndRunsBesideOthers(t *testing.T) {
	var jobs sync.WaitGroup
	for n := range 4 {
		jobs.Go(func() {
			err := chare.Run(chare.Config{PEs: 2}, func(c *ctx) error { return fmt.Errorf("%d: %w", fib(c, 5+n, true)[0], io.EOF) })
			if want := fmt.Sprint([]int{8, 13, 21, 34}[n], ": EOF"); !errors.Is(err, io.EOF) || err.Error() != want {
				t.Errorf("got %v, want %s", err, want)
			}
		})
	}
	jobs.Wait()
}

func TestBadConfigsAndRegistrations(t *testing.T) {
	for want, cfg := range map[string]chare.Config{
		"-1 PEs": {PEs: -1}, "+balancer": {Args: []string{"+balncer", "greedy"}},
		`"-v" in Config.Args`: {Args: []string{"-v"}}, "+p3": {PEs: 2, Args: []string{"+p3"}},
	} {
		if err := chare.Run(cfg, func(*ctx) error { return nil }); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%+v: got %v, want %q", cfg, err, want)
		}
	}
	type wired struct{ Inner struct{ Feed chan int } }
	for want, register := range map[string]func(){
		"Inner.Feed":                 func() { chare.Entry(func(*actor, *ctx, wired) {}) },
		"the result of":              func() { chare.Callable(func(*actor, *ctx, none) wired { return wired{} }) },
		"both Threaded and Borrowed": func() { chare.Entry((*actor).Wait).Borrowed() },
	} {
		func() {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, want) {
					t.Errorf("got %s, want %q", got, want)
				}
			}()
			register()
		}()
	}
}

var ping = callable(func(*actor, *ctx, none) none { return none{} })

// Before quiescence, a duplicate looks like an insert that has overtaken a Destroy.
func TestADuplicateInsertThatTheJobOutranIsAWarning(t *testing.T) {
	r := jobtest.Run(t, jobtest.Job{Program: "fail", Args: []string{"+p1", "late duplicate"}})
	if r.OK(t); !strings.Contains(r.Stderr, "duplicate insert: actor[0]") {
		t.Error(r)
	}
}

var killSelf = inElement(func(*actor, *ctx) {
	self, _ := os.FindProcess(os.Getpid())
	_ = self.Kill()
	select {}
})

func init() {
	programs["fail"] = func() {
		chare.Main(func(c *ctx) error {
			switch how := os.Args[1]; how {
			case "deadlock":
				return deadlock(c)
			case "error":
				return io.ErrUnexpectedEOF
			case "late duplicate":
				a := actors(c)
				chare.Insert(c, a.At(0), (*actor).Init, none{})
				chare.Call(c, a.At(0), ping, none{}).Get(c) // on one PE, messages keep their order
				return nil
			case "kill":
				killSelf(c)
			default:
				mistakes[how].body(c)
			}
			for { // a method that never ends must not keep the job alive
				runtime.Gosched()
			}
		})
	}
}

func TestAFailureEndsEveryProcessWithOneMessage(t *testing.T) {
	for _, transport := range jobtest.Transports() {
		for how, want := range map[string][]string{
			"panic": {"PE 1 in actor[1].Do: panic", "abort_test.go"}, "Abort": {"PE 1 in actor[1].Do: EOF"},
			"error": {"unexpected EOF"}, "deadlock": deadlockReport, "kill": {"process 1"}, "Exit": nil,
		} {
			t.Run(transport+" "+how, func(t *testing.T) {
				t.Parallel()
				r := jobtest.Run(t, jobtest.Job{Program: "fail", Args: []string{"+p2", "+transport", transport, how}})
				r.Fails(t, want...)
				if how == "Exit" && (r.Code != 3 || r.Stderr != "") || how != "Exit" && strings.Count(r.Stderr, want[0]) != 1 {
					t.Error(r)
				}
			})
		}
	}
}
