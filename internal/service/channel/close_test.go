package channel_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
	"github.com/charmgo-hpc/charmgo/internal/data/checkpoint"
)

func (*talker) Regroup(*chare.Ctx, []talker) {}

// A couple is two talkers. part destroys the first.
type couple struct {
	A, B chare.Proxy[talker]
	part func(*chare.Ctx) `chare:"-"`
}

func (p couple) ofA(c *chare.Ctx) chare.Channel[int] { return chare.NewChannel[int](c, p.B, 7) }
func (p couple) ofB(c *chare.Ctx) chare.Channel[int] { return chare.NewChannel[int](c, p.A, 7) }

func selfDestroying(a, b chare.Proxy[talker]) couple {
	return couple{a, b, func(c *chare.Ctx) { chare.Send(c, a, (*talker).Do, do((*chare.Ctx).Destroy)) }}
}

// couples has each sort of chare as the first. The second is on another PE, and stays.
var couples = map[string]func(*chare.Ctx) couple{
	"an element": func(c *chare.Ctx) couple {
		a := pair(c)
		return selfDestroying(a.At(0), a.At(1))
	},
	"an element beside a bound one": func(c *chare.Ctx) couple {
		a := pair(c)
		chare.NewArray(c, a.Shape(), (*talker).Do, nothing, chare.BoundTo(a))
		return selfDestroying(a.At(0), a.At(1))
	},
	"a single chare": func(c *chare.Ctx) couple {
		return selfDestroying(chare.New(c, (*talker).Do, nothing, chare.OnPE(2)), pair(c).At(1))
	},
	"an array":     func(c *chare.Ctx) couple { a := pair(c); return couple{a.At(0), pair(c).At(1), a.Destroy} },
	"a group":      func(c *chare.Ctx) couple { return inGroup(c, chare.NewGroup(c, (*talker).Do, nothing)) },
	"a node group": func(c *chare.Ctx) couple { return inGroup(c, chare.NewNodeGroup(c, (*talker).Do, nothing)) },
}

func inGroup(c *chare.Ctx, g chare.Group[talker]) couple {
	return couple{g.At(1), pair(c).At(0), g.Destroy}
}

var restless = charetest.Config{PEs: 4, PEsPerNode: 2, Migrate: 0.3}

// then has a talker do something, and returns when it has, though its messages may be on their way.
func then(c *chare.Ctx, to chare.Proxy[talker], f func(*chare.Ctx)) {
	done := chare.NewFuture[chare.None](c)
	chare.Send(c, to, (*talker).Do, do(func(c *chare.Ctx) {
		f(c)
		done.Callback().Send(c, chare.None{})
	}))
	done.Get(c)
}

func sendAndClose(c *chare.Ctx, ch chare.Channel[int], first, n int) {
	for i := range n {
		ch.Send(c, first+i)
	}
	ch.Close(c)
}

func receive(c *chare.Ctx, ch chare.Channel[int], first, n int) {
	for i := range n {
		if got := ch.Recv(c); got != first+i {
			c.Abort(fmt.Errorf("received %d, want %d", got, first+i))
		}
	}
}

// ends returns how many ends of channels, and notices for them, the job has anywhere.
func ends(t *testing.T, c *chare.Ctx, dir string) (n int64) {
	t.Helper()
	if err := chare.Checkpoint(c, dir, 0); err != nil {
		t.Fatal(err)
	}
	manifest, err := checkpoint.ReadManifest(dir)
	if err != nil {
		t.Fatal(err)
	}
	for _, item := range manifest.Contents {
		if item.Kind == "channel" || item.Kind == "parked message" {
			n += item.Count
		}
	}
	return n
}

// The tag is used again as soon as the rules allow, so the notices of several lives are on their way at once.
func TestATagIsFreeOnceBothEndsHaveClosed(t *testing.T) {
	for name, meet := range couples {
		t.Run(name, func(t *testing.T) {
			charetest.Run(t, restless, func(c *chare.Ctx) error {
				p := meet(c)
				for life := range 12 {
					then(c, p.A, func(c *chare.Ctx) { sendAndClose(c, p.ofA(c), 10*life, life%3) })
					then(c, p.B, func(c *chare.Ctx) {
						ch := p.ofB(c)
						receive(c, ch, 10*life, life%3)
						ch.Close(c)
					})
					if life%4 != 1 {
						p.A, p.B = p.B, p.A
					}
				}
				chare.WaitQuiescence(c)
				return nil
			})
		})
	}
}

func TestNothingIsLeftOfAClosedChannel(t *testing.T) {
	dir := t.TempDir()
	for name, meet := range couples {
		t.Run(name, func(t *testing.T) {
			job := restless
			job.Seeds = 3
			charetest.Run(t, job, func(c *chare.Ctx) error {
				for script := range 36 {
					p, values := meet(c), script%3
					steps := []func(){
						func() { then(c, p.A, func(c *chare.Ctx) { sendAndClose(c, p.ofA(c), 0, values) }) },
						func() { p.part(c) },
						func() {
							then(c, p.B, func(c *chare.Ctx) { receive(c, p.ofB(c), 0, values); p.ofB(c).Close(c) })
						},
					}
					order := [][]int{{0, 2}, {0, 1, 2}, {0, 2, 1}}[script/3%3]
					for i, step := range order {
						if steps[step](); script/9>>i&1 == 1 {
							chare.WaitQuiescence(c)
						}
					}
				}
				if n := ends(t, c, dir); n != 0 {
					return fmt.Errorf("%d ends are left", n)
				}
				p := meet(c)
				tell(c, p.A, func(c *chare.Ctx) { p.ofA(c).Close(c) })
				if n := ends(t, c, dir); n != 2 {
					return fmt.Errorf("a channel that is half closed has %d ends", n)
				}
				return nil
			})
		})
	}
}

func TestNothingIsLeftOfAChannelToAChareWithNoHeir(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"a single chare", "an array", "a group", "a node group"} {
		t.Run(name, func(t *testing.T) {
			job := restless
			job.Seeds = 3
			charetest.Run(t, job, func(c *chare.Ctx) error {
				for script := range 24 {
					p, values := couples[name](c), script%3
					if script/3%2 == 0 {
						then(c, p.B, func(c *chare.Ctx) { p.ofB(c).Send(c, 5) })
						then(c, p.A, func(c *chare.Ctx) { receive(c, p.ofA(c), 5, 1) })
					}
					then(c, p.A, func(c *chare.Ctx) {
						for i := range values {
							p.ofA(c).Send(c, i)
						}
					})
					if p.part(c); script/6%2 == 0 {
						chare.WaitQuiescence(c)
					}
					then(c, p.B, func(c *chare.Ctx) {
						if receive(c, p.ofB(c), 0, values); script/12 == 0 {
							p.ofB(c).Close(c)
						}
					})
				}
				if n := ends(t, c, dir); n != 0 {
					return fmt.Errorf("%d ends are left", n)
				}
				return nil
			})
		})
	}
}

const (
	neverRead = `closed the Channel with .* and tag 7, but a value that was sent on it was never read`
	pastLast  = `Do waits for a value on the Channel with .* and tag 7, but the other end has closed`
)

var closingMistakes = map[string]struct {
	body func(*chare.Ctx, couple)
	want string
}{
	"a value that has come is not read": {func(c *chare.Ctx, p couple) {
		tell(c, p.A, func(c *chare.Ctx) { p.ofA(c).Send(c, 1) })
		tell(c, p.B, func(c *chare.Ctx) { p.ofB(c).Close(c) })
	}, neverRead},
	"a value comes after Close": {func(c *chare.Ctx, p couple) {
		then(c, p.A, func(c *chare.Ctx) { p.ofA(c).Close(c) })
		tell(c, p.B, func(c *chare.Ctx) { p.ofB(c).Send(c, 1) })
	}, neverRead},
	"the last value is not read": {func(c *chare.Ctx, p couple) {
		then(c, p.A, func(c *chare.Ctx) { sendAndClose(c, p.ofA(c), 0, 2) })
		p.part(c)
		tell(c, p.B, func(c *chare.Ctx) { receive(c, p.ofB(c), 0, 1); p.ofB(c).Close(c) })
	}, neverRead},
	"the end that does not read is destroyed": {func(c *chare.Ctx, p couple) {
		then(c, p.A, func(c *chare.Ctx) { p.ofA(c).Close(c) })
		p.part(c)
		chare.WaitQuiescence(c)
		tell(c, p.B, func(c *chare.Ctx) { sendAndClose(c, p.ofB(c), 0, 1) })
	}, neverRead + `|Channel.Send .*destroyed`},
	"Recv after the last": {func(c *chare.Ctx, p couple) {
		tell(c, p.A, func(c *chare.Ctx) { sendAndClose(c, p.ofA(c), 0, 2) })
		tell(c, p.B, func(c *chare.Ctx) { receive(c, p.ofB(c), 0, 3) })
	}, pastLast},
	"Close during a Recv": {func(c *chare.Ctx, p couple) {
		tell(c, p.B, func(c *chare.Ctx) { p.ofB(c).RecvInto(c, new(int)) })
		tell(c, p.A, func(c *chare.Ctx) { p.ofA(c).Close(c) })
	}, pastLast},
	"Recv after the last of a destroyed chare": {func(c *chare.Ctx, p couple) {
		then(c, p.A, func(c *chare.Ctx) { sendAndClose(c, p.ofA(c), 0, 1) })
		p.part(c)
		chare.WaitQuiescence(c)
		tell(c, p.B, func(c *chare.Ctx) { receive(c, p.ofB(c), 0, 1) })
		tell(c, p.B, func(c *chare.Ctx) { p.ofB(c).Recv(c) })
	}, pastLast},
	"Send after Close": {func(c *chare.Ctx, p couple) {
		tell(c, p.B, func(c *chare.Ctx) { p.ofB(c).Close(c) })
		var ch chare.Channel[int]
		tell(c, p.A, func(c *chare.Ctx) { ch = p.ofA(c); ch.Close(c) })
		tell(c, p.A, func(c *chare.Ctx) { ch.Send(c, 1) })
	}, `used after Close`},
	"Close twice": {func(c *chare.Ctx, p couple) {
		tell(c, p.A, func(c *chare.Ctx) { ch := p.ofA(c); ch.Close(c); ch.Close(c) })
	}, `used after Close`},
	"Close beside its own Recv": {func(c *chare.Ctx, p couple) {
		tell(c, p.A, func(c *chare.Ctx) { p.ofA(c).Recv(c) })
		tell(c, p.A, func(c *chare.Ctx) { p.ofA(c).Close(c) })
	}, `was closed while .*Do waits on it`},
	"the tag is used again too soon": {func(c *chare.Ctx, p couple) {
		tell(c, p.A, func(c *chare.Ctx) { p.ofA(c).Close(c); p.ofA(c).Send(c, 1) })
	}, `used its tag, 7, again, but the other end has not closed`},
	"RecvInto nothing": {func(c *chare.Ctx, p couple) {
		tell(c, p.A, func(c *chare.Ctx) { p.ofA(c).RecvInto(c, nil) })
	}, `RecvInto was given a nil pointer`},
}

func TestMistakesInClosingAbort(t *testing.T) {
	for what, mistake := range closingMistakes {
		want := regexp.MustCompile(mistake.want)
		for name, meet := range couples {
			for seed := range uint64(5) {
				err := charetest.Simulate(restless, seed, func(c *chare.Ctx) error {
					mistake.body(c, meet(c))
					return nil
				})
				if !want.MatchString(fmt.Sprint(err)) {
					t.Errorf("%s, with %s and seed %d: got %v", what, name, seed, err)
				}
			}
		}
	}
}

// restarted saves a couple after first, and returns the error of second after a restart on each count of PEs.
func restarted(t *testing.T, meet func(*chare.Ctx) couple, first, second func(*chare.Ctx, couple), pes ...int) (err error) {
	t.Helper()
	dir := t.TempDir()
	err = charetest.Simulate(charetest.Config{PEs: 4}, 1, func(c *chare.Ctx) error {
		p := meet(c)
		first(c, p)
		return chare.Checkpoint(c, dir, p)
	})
	for run, n := range pes {
		if err != nil {
			t.Fatal(err)
		}
		err = charetest.Simulate(charetest.Config{PEs: n, Args: []string{"+restart", dir, "+log-level", "error"}}, 1, func(c *chare.Ctx) error {
			var p couple
			if chare.Restored(c, &p); run < len(pes)-1 {
				return chare.Checkpoint(c, dir, p)
			}
			second(c, p)
			if n := ends(t, c, t.TempDir()); n != 0 {
				return fmt.Errorf("%d ends are left", n)
			}
			return nil
		})
	}
	return err
}

// On one PE the groups have lost the member that closed.
func TestAHalfClosedChannelIsSaved(t *testing.T) {
	closed := func(c *chare.Ctx, p couple) { tell(c, p.A, func(c *chare.Ctx) { sendAndClose(c, p.ofA(c), 0, 2) }) }
	parted := func(c *chare.Ctx, p couple) { closed(c, p); p.part(c) }
	reading := func(values int) func(*chare.Ctx, couple) {
		return func(c *chare.Ctx, p couple) {
			tell(c, p.B, func(c *chare.Ctx) { receive(c, p.ofB(c), 0, values); p.ofB(c).Close(c) })
		}
	}
	for name, meet := range couples {
		for _, first := range []func(*chare.Ctx, couple){closed, parted} {
			for _, pes := range [][]int{{1}, {1, 5}} {
				if err := restarted(t, meet, first, reading(2), pes...); err != nil {
					t.Errorf("%s, on %v PEs: %v", name, pes, err)
				}
			}
			for values, want := range map[int]string{1: neverRead, 3: pastLast} {
				if err := restarted(t, meet, first, reading(values), 3); !regexp.MustCompile(want).MatchString(fmt.Sprint(err)) {
					t.Errorf("%s: reading %d of 2 values gave %v", name, values, err)
				}
			}
		}
	}
}

func TestANoticeWaitsForItsElement(t *testing.T) {
	var a chare.Array[talker]
	err := restarted(t, func(c *chare.Ctx) couple {
		a = chare.NewSparseArray[talker](c, chare.Shape{2})
		chare.Insert(c, a.At(0), (*talker).Do, nothing)
		return couple{A: a.At(0), B: a.At(1)}
	}, func(c *chare.Ctx, p couple) {
		tell(c, p.A, func(c *chare.Ctx) { sendAndClose(c, p.ofA(c), 0, 2) })
	}, func(c *chare.Ctx, p couple) {
		chare.Insert(c, p.B, (*talker).Do, do(func(c *chare.Ctx) { receive(c, p.ofB(c), 0, 2); p.ofB(c).Close(c) }))
	}, 3)
	if err != nil {
		t.Error(err)
	}
}

func TestADeadlockNamesThePeerAndTheTag(t *testing.T) {
	err := charetest.Simulate(charetest.Config{}, 1, func(c *chare.Ctx) error {
		a := pair(c)
		tell(c, a.At(0), func(c *chare.Ctx) { toOther(c, 4).Send(c, 1); toOther(c, 4).Send(c, 2) })
		tell(c, a.At(1), func(c *chare.Ctx) { toOther(c, 5).Send(c, 1); toOther(c, 3).Recv(c) })
		return chare.NewFuture[error](c).Get(c)
	})
	for _, want := range []string{
		"talker[1].Do waits for a value from talker[0] with tag 3; it has 2 unread values from talker[0] with tag 4",
		"talker[0] has 1 unread value from talker[1] with tag 5",
	} {
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q is not in:\n%v", want, err)
		}
	}
}

// The peer's Close is in no Finish, and the value waits for the answer that follows from that.
func TestFinishCoversAValueOnATagThatIsUsedAgain(t *testing.T) {
	charetest.Run(t, charetest.Config{Seeds: 100}, func(c *chare.Ctx) error {
		p, got := couples["an element"](c), 0
		then(c, p.A, func(c *chare.Ctx) { p.ofA(c).Close(c) })
		chare.Send(c, p.B, (*talker).Do, do(func(c *chare.Ctx) {
			p.ofB(c).Close(c)
			chare.Send(c, p.A, (*talker).Do, do(func(c *chare.Ctx) {
				chare.Finish(c, func() { p.ofA(c).Send(c, 1) })
				then(c, p.B, func(c *chare.Ctx) {
					if got == 0 {
						t.Error("Finish returned before the value had come")
					}
				})
			}))
			got = p.ofB(c).Recv(c)
		}))
		chare.WaitQuiescence(c)
		return nil
	})
}
