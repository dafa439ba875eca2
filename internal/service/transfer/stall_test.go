package transfer_test

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
)

// A feeder is a sender on another PE than the one that logs.
type feeder struct{}

func init() { chare.Entry((*feeder).put) }

func (*feeder) put(c *chare.Ctx, to chare.Direct[int64]) { to.From(c, []int64{8}).Put(c, done{}) }

// stall leaves a put unread, and goes on as its last argument says.
func stall(c *chare.Ctx) error {
	how := os.Args[len(os.Args)-1]
	d := newDesk(c, inArrived, false)
	leaveUnread(c, d)
	if how != "unmoved" {
		settled(c, d, (*desk).move)
	}
	channel := chare.Call(c, d, (*desk).channel, 2).Get(c)
	switch how {
	case "no-put":
		channel.From(c, []int64{8})
	case "unmoved":
		channel.From(c, []int64{8}).Put(c, done{})
	default:
		chare.New(c, (*feeder).put, channel, chare.OnPE(1))
	}
	switch how {
	case "timer": // the test ends the job
		c.After(time.Hour, chare.To(d, (*desk).move))
		chare.NewFuture[none](c).Get(c)
	case "checkpoint":
		fmt.Println(chare.Checkpoint(c, os.Args[len(os.Args)-2], 0))
	case "read":
		chare.Send(c, d, (*desk).ready, 2)
		deskHas(c, d, 7, 0, 8, 7, 4)
	default:
		deskHas(c, d, 7, 0, 7, 7, 3)
		deskHas(c, d, 7, 0, 7, 7, 3)
	}
	return nil
}

const stallText = "has not called Ready for the put that landed in state.trays[2].words[0] before it moved"

func TestAPutBehindAnUnreadOneIsWarnedOfOnce(t *testing.T) {
	for how, want := range map[string]int{"quiescence": 1, "checkpoint": 1, "unmoved": 0, "no-put": 0, "read": 0} {
		result := jobtest.Run(t, jobtest.Job{Program: "stalls", Args: []string{"+p3", t.TempDir(), how}})
		out := result.OK(t)
		if strings.Count(result.Stderr, "Ready on PE") != want || strings.Count(result.Stderr, stallText) != want {
			t.Errorf("%s: want %d warnings in:\n%s", how, want, result.Stderr)
		}
		if how == "checkpoint" && (!strings.Contains(out, stallText) || !strings.Contains(out, "before or after the move")) {
			t.Errorf("Checkpoint returned %s", out)
		}
	}
}

func TestAPutBehindAnUnreadOneIsWarnedOfBesideATimer(t *testing.T) {
	job := jobtest.Start(t, jobtest.Job{Program: "stalls", Args: []string{"+p3", "timer"}})
	job.Await(1, regexp.QuoteMeta(stallText))
}
