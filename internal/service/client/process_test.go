package client_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
)

const callersInProcess, asksOfCaller = 12, 4 * numCounters

// porter has a client in each process.
type porter struct{}

type errand struct {
	Counters chare.Array[counter]
	Done     chare.Callback[none]
}

func init() {
	chare.Entry((*porter).Load)
	chare.Entry((*porter).Report)
	programs["porters"] = func() {
		chare.Main(func(c *ctx) error {
			counters, done := newCounters(c), chare.NewFuture[none](c)
			chare.NewNodeGroup(c, (*porter).Load, errand{counters, done.Callback()})
			done.Get(c)
			sum := 0
			for k := range numCounters {
				sum += chare.Call(c, counters.At(k), (*counter).Add, 0).Get(c)
			}
			fmt.Println("asks in each process:", sum/c.NumNodes())
			if len(os.Args) > 1 {
				chare.NewFuture[none](c).Get(c)
			}
			return nil
		})
	}
}

func (*porter) Report(c *ctx, done chare.Callback[none]) { chare.Arrive(c, done) }

// Load returns at once, so only the open client keeps the job alive.
func (*porter) Load(c *ctx, e errand) {
	cl, self := chare.NewClient(c), chare.Self[porter](c)
	go func() {
		var all sync.WaitGroup
		for g := range callersInProcess {
			all.Go(func() {
				for i := range asksOfCaller {
					_, err := chare.Ask(background, cl, e.Counters.At((g+i)%numCounters), (*counter).AddAndMove, 1, chare.Priority(int64(i%3-1)))
					if err != nil {
						panic(err)
					}
				}
			})
		}
		all.Wait()
		err := cl.Do(background, func(c *ctx) error {
			chare.Send(c, self, (*porter).Report, e.Done)
			return nil
		})
		if err = errors.Join(err, cl.Close()); err != nil && !errors.Is(err, chare.ErrClosed) && len(os.Args) == 1 {
			panic(err)
		}
	}()
}

func TestEveryProcessHasCallers(t *testing.T) {
	for _, transport := range jobtest.Transports() {
		t.Run(transport, func(t *testing.T) {
			args := strings.Fields("+p6 ++ppn 2 +transport " + transport)
			out := jobtest.Run(t, jobtest.Job{Program: "porters", Args: args}).OK(t)
			if want := fmt.Sprintln("asks in each process:", callersInProcess*asksOfCaller); out != want {
				t.Errorf("got %q, want %q", out, want)
			}
			jobtest.Run(t, jobtest.Job{Program: "porters", Args: append(args, "and wait")}).Fails(t, "deadlock", "the body waits for a Future")
		})
	}
}
