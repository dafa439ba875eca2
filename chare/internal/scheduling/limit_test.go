package scheduling_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
)

type hoarder struct{}

func (*hoarder) Init(*ctx, none)      {}
func (*hoarder) Never(*ctx, []byte)   {}
func (*hoarder) Unheard(*ctx, []byte) {}
func (*hoarder) Feed(c *ctx, b []byte) {
	chare.NewChannel[[]byte](c, chare.Self[hoarder](c), 0).Send(c, b)
}

func init() {
	chare.Entry((*hoarder).Init)
	chare.Entry((*hoarder).Never).When(func(*hoarder, []byte) bool { return false })
	chare.Entry((*hoarder).Unheard)
	chare.Entry((*hoarder).Feed)
}

func TestTheQueueLimitCountsMessagesThatCannotRun(t *testing.T) {
	for _, c := range []struct {
		fullest string
		index   int
		method  func(*hoarder, *ctx, []byte)
	}{{"hoarder.Never", 0, (*hoarder).Never}, {"hoarder.Unheard", 1, (*hoarder).Unheard}, {"Channel.Send", 0, (*hoarder).Feed}} {
		sent := 0
		err := chare.Run(chare.Config{PEs: 1, Args: []string{"+queue-limit", "1M"}}, func(body *ctx) error {
			a := chare.NewSparseArray[hoarder](body, chare.Shape{2})
			chare.Insert(body, a.At(0), (*hoarder).Init, none{})
			for ; sent < 200; sent++ {
				chare.Send(body, a.At(c.index), c.method, make([]byte, 16<<10))
				chare.WaitQuiescence(body)
			}
			return nil
		})
		want := regexp.MustCompile(`\(\+queue-limit\); the fullest is ` + strings.ReplaceAll(c.fullest, ".", `\.`) + `, .* cannot run until`)
		if !want.MatchString(fmt.Sprint(err)) || sent < 60 || sent > 75 {
			t.Errorf("%s: after %d messages of 16 KiB: %v", c.fullest, sent, err)
		}
	}
}

func TestTheQueueLimitForgetsMessagesThatHaveRun(t *testing.T) {
	shut := entry(func(a *actor, _ *ctx, _ none) { a.open = false })
	ran = nil
	run(t, 1, func(c *ctx) {
		to := chare.New(c, idle, none{})
		for range 10 {
			for range 40 {
				chare.Send(c, to, whenOpen, job{padding: make([]byte, 16<<10)})
			}
			for _, step := range []func(*actor, *ctx, none){open, shut} {
				chare.Send(c, to, step, none{})
				chare.WaitQuiescence(c)
			}
		}
	}, "+queue-limit", "1M")
	checkOrder(t, 400)
}

func TestTheQueueLimitCountsEachHeldBroadcastOnce(t *testing.T) {
	for _, group := range []bool{false, true} {
		for _, priority := range []int{0, 1} {
			sent := 0
			err := chare.Run(chare.Config{PEs: 1, Args: []string{"+queue-limit", "1M"}}, func(c *ctx) error {
				a, g := chare.NewArray(c, chare.Shape{3}, (*hoarder).Init, none{}), chare.NewGroup(c, (*hoarder).Init, none{})
				payload := make([]byte, 16<<10)
				for range 100 { // these run, so they do not count
					chare.Broadcast(c, a, (*hoarder).Unheard, payload, at(priority))
					chare.WaitQuiescence(c)
				}
				for ; sent < 200; sent++ {
					if group {
						chare.Broadcast(c, g, (*hoarder).Never, payload, at(priority))
					} else {
						chare.Broadcast(c, a, (*hoarder).Never, payload, at(priority))
					}
					chare.WaitQuiescence(c)
				}
				return nil
			})
			if !strings.Contains(fmt.Sprint(err), "(+queue-limit); the fullest is hoarder.Never") || sent < 60 || sent > 75 {
				t.Errorf("group %v, priority %d: after %d broadcasts of 16 KiB: %v", group, priority, sent, err)
			}
		}
	}
}
