package client_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
)

func save(cl *chare.Client, dir string, counters chare.Array[counter]) error {
	return cl.Do(background, func(c *ctx) error { return chare.Checkpoint(c, dir, counters) })
}

func restore(t *testing.T, pes int, dir string) (cl *chare.Client, counters chare.Array[counter]) {
	cl = start(t, pes, "+restart", dir)
	do(t, cl, func(c *ctx) {
		if !chare.Restored(c, &counters) {
			t.Error("Restored is false")
		}
	})
	return cl, counters
}

func values(t *testing.T, cl *chare.Client, counters chare.Array[counter]) (all [numCounters]int) {
	for k := range all {
		var err error
		all[k], err = chare.Ask(background, cl, counters.At(k), (*counter).Add, 0)
		must(t, err)
	}
	return all
}

// Each Do takes one from a counter and gives it to another, so a checkpoint that cut through
// one would not add up. Counter 0 only grows.
func TestABusyServerIsSaved(t *testing.T) {
	const savers = 3
	cl, counters := startCounters(t, 3)
	var acknowledged atomic.Int64
	var load, saving sync.WaitGroup
	var over atomic.Bool
	for g := range 24 {
		load.Go(func() {
			for n := g; !over.Load(); n++ {
				_, err := chare.Ask(background, cl, counters.At(0), (*counter).AddAndMove, 1)
				acknowledged.Add(1)
				err = errors.Join(err, cl.Do(background, func(c *ctx) error {
					chare.Call(c, counters.At(1+n%7), (*counter).AddAndMove, -1).Get(c)
					chare.Call(c, counters.At(1+n%3), (*counter).Add, 1).Get(c)
					return nil
				}))
				if err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	var dirs [savers]string
	var least [savers]int64
	for i := range savers {
		dirs[i] = t.TempDir()
		saving.Go(func() {
			for range 4 {
				least[i] = acknowledged.Load()
				if err := save(cl, dirs[i], counters); err != nil {
					t.Error(err)
				}
			}
		})
	}
	saving.Wait()
	over.Store(true)
	load.Wait()
	must(t, cl.Close())
	for i, dir := range dirs {
		cl, counters := restore(t, 1+i, dir)
		all, sum := values(t, cl, counters), 0
		for _, n := range all[1:] {
			sum += n
		}
		if sum != 0 || int64(all[0]) < least[i] {
			t.Errorf("checkpoint %d has %v, after %d were acknowledged", i, all, least[i])
		}
		must(t, cl.Close())
	}
}

// slowState takes a minute to save.
type slowState struct{}

func (slowState) MarshalBinary() ([]byte, error) {
	time.Sleep(time.Minute)
	return nil, nil
}

func (*slowState) UnmarshalBinary([]byte) error { return nil }

func TestCheckpoint(t *testing.T) {
	inBubble(t, "holds new calls back", func(t *testing.T) {
		cl, counters := startCounters(t, 2, "+warn-after", "0")
		saved := later(func() error {
			return cl.Do(background, func(c *ctx) error { return chare.Checkpoint(c, t.TempDir(), &slowState{}) })
		})
		time.Sleep(time.Second)
		began := time.Now()
		function := later(func() error { return cl.Do(background, nothing) })
		_, err := chare.Ask(background, cl, counters.At(7), (*counter).Add, 1, chare.Priority(-1))
		if waited := time.Since(began); waited < 50*time.Second {
			t.Errorf("Ask waited only %v", waited)
		}
		must(t, errors.Join(err, <-function, <-saved))
	})
	inBubble(t, "lets a Go function that it waits for call, and no other", func(t *testing.T) {
		cl, counters := startCounters(t, 2, "+warn-after", "0")
		dir, proceed := t.TempDir(), make(chan none)
		function := later(func() error {
			return cl.Do(background, func(c *ctx) error {
				return chare.Go(c, func() error {
					<-proceed
					_, err := chare.Ask(background, cl, counters.At(7), (*counter).Add, 1)
					return errors.Join(err, cl.Do(background, nothing))
				}).Get(c)
			})
		})
		mustWait(t, "the Go function", function)
		saved := later(func() error { return save(cl, dir, counters) })
		mustWait(t, "Checkpoint", saved)
		ask := later(func() error {
			_, err := chare.Ask(background, cl, counters.At(7), (*counter).Add, 10)
			return err
		})
		mustWait(t, "Ask", ask)
		close(proceed)
		must(t, errors.Join(<-function, <-saved, <-ask, cl.Close()))
		cl, counters = restore(t, 1, dir)
		if all := values(t, cl, counters); all[7] != 1 {
			t.Errorf("the checkpoint has %v, want only the Go function's call", all)
		}
	})
	inBubble(t, "waits for calls that wait briefly", func(t *testing.T) {
		cl, s := startSloth(t, 1)
		ask := later(func() error {
			_, err := chare.Ask(background, cl, s, (*sloth).Nap, time.Second)
			return err
		})
		time.Sleep(time.Millisecond)
		must(t, briefly(time.Millisecond, func(brief context.Context) error {
			_, err := chare.Ask(brief, cl, s, (*sloth).Nap, 1500*time.Millisecond)
			return err
		}))
		must(t, errors.Join(save(cl, t.TempDir(), chare.Array[counter]{}), <-ask))
		if ended := slothsWork.Load(); ended != 2 {
			t.Errorf("%d calls had ended", ended)
		}
	})
	inBubble(t, "refuses a waiting Ask, and not one that was given up", func(t *testing.T) {
		cl, counters := startCounters(t, 2)
		dir := t.TempDir()
		patient, cancel := context.WithCancel(background)
		ask := askHeld(patient, cl, counters.At(7))
		mustWait(t, "Ask", ask)
		mustSay(t, save(cl, dir, counters), "cannot be saved", "a client's Ask waits for counter[7].AddOnceOpen")
		cancel()
		mustBe(t, <-ask, context.Canceled)
		must(t, errors.Join(save(cl, dir, counters), cl.Close()))

		cl, counters = restore(t, 3, dir)
		do(t, cl, func(c *ctx) {
			chare.Send(c, counters.At(7), (*counter).Open, none{})
			chare.WaitQuiescence(c)
		})
		if all := values(t, cl, counters); all[7] != 1 {
			t.Errorf("the held call did not run after the restart: %v", all)
		}
		must(t, cl.Close())
	})
	inBubble(t, "refuses a waiting function", func(t *testing.T) {
		cl, counters := startCounters(t, 2)
		function := later(func() error {
			return cl.Do(background, func(c *ctx) error { chare.NewFuture[none](c).GetWithin(c, time.Hour); return nil })
		})
		mustWait(t, "Do", function)
		mustSay(t, save(cl, t.TempDir(), counters), "a function of Client.Do waits for a Future")
		must(t, <-function)
	})
	inBubble(t, "must have been claimed", func(t *testing.T) {
		cl, counters := startCounters(t, 2)
		dir := t.TempDir()
		must(t, errors.Join(save(cl, dir, counters), cl.Close()))
		cl = start(t, 1, "+restart", dir)
		mustSay(t, save(cl, dir, counters), "chare.Restored")
		mustSay(t, cl.Close(), "chare.Restored")
	})
}

type opener struct{}

var openedClients = make(chan *chare.Client, 1)

func init() {
	chare.Entry((*opener).Open)
	chare.Entry((*opener).Save).Threaded()
}

func (*opener) Open(c *ctx, _ none) { openedClients <- chare.NewClient(c) }

func (*opener) Save(c *ctx, dir string) { c.Abort(fmt.Errorf("got %w", chare.Checkpoint(c, dir, 0))) }

func TestWhoMayCheckpoint(t *testing.T) {
	cl, counters := startCounters(t, 2)
	do(t, cl, func(c *ctx) { chare.New(c, (*opener).Open, none{}, chare.OnPE(1)) })
	must(t, save(<-openedClients, t.TempDir(), counters))
	mustSay(t, cl.Do(background, func(c *ctx) error {
		chare.New(c, (*opener).Save, t.TempDir())
		return chare.NewFuture[error](c).Get(c)
	}), "under Start, Checkpoint can be called only from a function of Client.Do")

	var saved <-chan error
	mustSay(t, chare.Run(chare.Config{PEs: 1}, func(c *ctx) error {
		cl := chare.NewClient(c)
		saved = later(func() error { return save(cl, t.TempDir(), counters) })
		return chare.NewFuture[error](c).Get(c)
	}), "Checkpoint can be called only from the body")
	mustSay(t, <-saved, "only from the body")
}
