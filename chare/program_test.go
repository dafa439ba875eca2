package chare_test

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
)

func init() {
	speak := callable(func(_ *mover, c *ctx, _ none) none {
		c.Log().Debug().Msg("said-debug")
		c.Log().Info().Msg("said-info")
		c.Log().Warn().Msg("said-warn")
		return none{}
	})
	programs["speak"] = func() {
		chare.Main(func(c *ctx) error {
			a := chare.NewArray(c, chare.Shape{2 * c.NumPEs()}, idle, none{})
			chare.Call(c, a.At(2*c.NumPEs()-1), speak, none{}).Get(c)
			fmt.Print(c.NumPEs())
			return nil
		})
	}
}

// speakAlone runs the program speak without a launcher, as if on three CPUs.
func speakAlone(t *testing.T, args ...string) jobtest.Result {
	t.Helper()
	cmd := exec.Command(jobtest.Self(t), args...)
	cmd.Env = slices.Concat(os.Environ(), jobtest.Env("speak"), []string{"GOMAXPROCS=3"})
	return jobtest.Command(t, cmd).Wait()
}

func TestLogIsTaggedAndFollowsTheLevel(t *testing.T) {
	line := regexp.MustCompile(`(?m)^.* said-(\w+) chare=\S*mover\[3\] pe=1$`)
	for args, want := range map[string]string{
		"": "warn\n", "+log-level info": "info\nwarn\n", "+log-level debug": "debug\ninfo\nwarn\n", "+log-level off": "",
	} {
		r := speakAlone(t, strings.Fields("+p2 "+args)...)
		if r.OK(t) != "2" || line.ReplaceAllString(r.Stderr, "$1") != want {
			t.Errorf("with %q, want only %q: %v", args, want, r)
		}
	}
}

func TestTheDefaultIsAPEForEachUsableCPU(t *testing.T) {
	if got := speakAlone(t).OK(t); got != "3" {
		t.Errorf("Main has %s PEs, want 3", got)
	}
	run(t, 0, func(c *ctx) { expect(c, "PEs of Run", c.NumPEs(), runtime.GOMAXPROCS(0)) })
}

func TestStatsComeFromEveryPEAndProcess(t *testing.T) {
	for _, transport := range jobtest.Transports() {
		r := jobtest.Run(t, jobtest.Job{Program: "speak", Args: []string{"+p2", "+transport", transport, "+stats"}})
		if r.OK(t) != "2" {
			t.Error(r)
		}
		for n := range 2 {
			for _, want := range []string{
				`PE #: messages_sent=[1-9]\d* messages_received=[1-9]\d* batches=\d+`,
				`process #: messages: sent=[1-9]\d* received=[1-9]\d* bytes=[1-9].* connections=1`,
				`process #: packets: sent=.*`, `process #: tokens: waits=.*`, `process #: pool: bytes=.*`,
				`process #: ` + transport + `: \S+=.*`,
			} {
				want = "(?m)^stats: " + strings.Replace(want, "#", strconv.Itoa(n), 1) + "$"
				if len(regexp.MustCompile(want).FindAllString(r.Stderr, -1)) != 1 {
					t.Errorf("%s: want one line of %s: %v", transport, want, r)
				}
			}
		}
	}
}

func TestParallelForRunsPartsAtOnce(t *testing.T) {
	if min(runtime.NumCPU(), runtime.GOMAXPROCS(0)) < 2 {
		t.Skip("needs two CPUs")
	}
	meet := make(chan none)
	run(t, 1, func(c *ctx) {
		chare.ParallelFor(c, 2, func(int, int) {
			select {
			case meet <- none{}:
			case <-meet:
			case <-time.After(20 * time.Second):
				panic("no other part ran beside this one")
			}
		})
	})
}

func TestEveryWayToSendKeepsItsPriority(t *testing.T) {
	var order []int
	note := entry(func(_ *mover, _ *ctx, n int) { order = append(order, n) })
	answer := callable(func(_ *mover, _ *ctx, n int) none {
		order = append(order, n)
		return none{}
	})
	type array = chare.Array[mover]
	for name, send := range map[string]func(c *ctx, a array, n int, p chare.Option){
		"Broadcast": func(c *ctx, a array, n int, p chare.Option) { chare.Broadcast(c, a, note, n, p) },
		"Call":      func(c *ctx, a array, n int, p chare.Option) { chare.Call(c, a.At(0), answer, n, p) },
		"Insert":    func(c *ctx, a array, n int, p chare.Option) { chare.Insert(c, a.At(1), note, n, p) },
		"ToAll":     func(c *ctx, a array, n int, p chare.Option) { chare.ToAll(a, note, p).Send(c, n) },
	} {
		for _, n := range []int{-2, 2} {
			order = nil
			run(t, 1, func(c *ctx) {
				a := chare.NewSparseArray[mover](c, chare.Shape{2})
				chare.Insert(c, a.At(0), idle, none{})
				a.DoneInserting(c)
				chare.WaitQuiescence(c)
				for _, p := range []int{3, 1, 0, -1, -3} {
					chare.Send(c, a.At(0), note, p, chare.Priority(int64(p)))
				}
				send(c, a, n, chare.Priority(int64(n)))
			})
			if len(order) != 6 || !slices.IsSorted(order) {
				t.Errorf("%s with priority %d: the order was %v", name, n, order)
			}
		}
	}
}
