//go:build long

package scheduling_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
)

func TestMain(m *testing.M) {
	jobtest.Dispatch(map[string]func(){"floods": func() { chare.Main(floodEveryWay) }})
	m.Run()
}

const (
	floodMessages = 200
	floodBytes    = 1 << 20
	mostWaiting   = 140 // of those messages
)

var (
	taken int // on the last PE

	take = entry(func(_ *actor, c *ctx, _ []byte) {
		if c.PE() == c.NumPEs()-1 {
			time.Sleep(time.Millisecond) // a slow receiver only makes the test able to fail
			taken++
		}
	})
	countTaken = callable(func(*actor, *ctx, none) int { return taken })
	reset      = entry(func(_ *actor, c *ctx, _ none) {
		if c.PE() == c.NumPEs()-1 {
			taken = 0
		}
	})
)

func init() { chare.Entry(take).Borrowed() }

var floods = map[string]func(c *ctx, g chare.Group[actor], payload []byte){
	"Send": func(c *ctx, g chare.Group[actor], payload []byte) {
		chare.Send(c, g.At(c.NumPEs()-1), take, payload, at(5))
	},
	"New": func(c *ctx, _ chare.Group[actor], payload []byte) {
		chare.New(c, take, payload, at(-5), chare.OnPE(c.NumPEs()-1))
	},
	"Broadcast": func(c *ctx, g chare.Group[actor], payload []byte) { chare.Broadcast(c, g, take, payload, at(-5)) },
}

// flood sends to the last PE as fast as it may. An urgent call then finds how much had run there.
func flood(c *ctx, way string) error {
	g, payload := chare.NewGroup(c, reset, none{}), make([]byte, floodBytes)
	chare.WaitQuiescence(c)
	for range floodMessages {
		floods[way](c, g, payload)
	}
	waiting := floodMessages - chare.Call(c, g.At(c.NumPEs()-1), countTaken, none{}, urgent).Get(c)
	if waiting > mostWaiting {
		return fmt.Errorf("%s: %d MiB waited when the last had been sent", way, waiting)
	}
	return nil
}

// floodEveryWay broadcasts to several groups, since a group's root may be the sender, the receiver or neither.
func floodEveryWay(c *ctx) error {
	for _, way := range []string{"Broadcast", "Broadcast", "Broadcast", "Send", "New"} {
		if err := flood(c, way); err != nil {
			return err
		}
		chare.WaitQuiescence(c)
	}
	return nil
}

func TestAFloodWithAPriorityIsSlowed(t *testing.T) {
	if err := chare.Run(chare.Config{PEs: 3}, floodEveryWay); err != nil {
		t.Error(err)
	}
	for _, transport := range jobtest.Transports() {
		jobtest.Run(t, jobtest.Job{Program: "floods", Args: []string{"+p2", "++ppn", "1", "+transport", transport}}).OK(t)
	}
}

func TestPEsThatFloodEachOtherFinish(t *testing.T) {
	var got [3]int
	count := entry(func(_ *actor, c *ctx, _ []byte) { got[c.PE()]++ })
	chare.Entry(count).Borrowed()
	start := entry(func(_ *actor, c *ctx, _ none) {
		payload := make([]byte, floodBytes)
		for range 90 {
			chare.Send(c, chare.GroupOf[actor](c).At((c.PE()+1)%c.NumPEs()), count, payload, at(1))
		}
	})
	run(t, len(got), func(c *ctx) { chare.NewGroup(c, start, none{}) })
	if got != [3]int{90, 90, 90} {
		t.Errorf("they got %v", got)
	}
}
