package collective_test

import (
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
)

// mixture is a section of two arrays, a group and a node group.
type mixture struct {
	A, B    chare.Array[cell]
	Group   chare.Group[cell]
	Nodes   chare.Group[cell]
	Section chare.Section[cell]
}

var setMark = entry(func(e *cell, c *ctx, base int) { e.Mark = base + c.Index()[0] })

var mixtureMarks = []int{22, 31, 10, 40, 20, 12, 30}

func newMixture(c *ctx) mixture {
	m := mixture{
		A: chare.NewArray(c, chare.Shape{3}, setMark, 10), B: chare.NewArray(c, chare.Shape{3}, setMark, 20),
		Group: chare.NewGroup(c, setMark, 30), Nodes: chare.NewNodeGroup(c, setMark, 40),
	}
	m.Section = chare.NewSection(c, m.members())
	return m
}

func (m mixture) members() []chare.Proxy[cell] {
	return []chare.Proxy[cell]{m.B.At(2), m.Group.At(1), m.A.At(0), m.Nodes.At(0), m.B.At(0), m.A.At(2), m.Group.At(0)}
}

type survey struct {
	Over    chare.Section[cell]
	Tag     int
	Only    int // the one that answers, unless it is 0
	Padding []byte
	To      chare.Callback[[]int]
}

var answer = entry(func(e *cell, c *ctx, s survey) {
	if s.Only == 0 || s.Only == e.Mark {
		chare.Gather(c, e.Mark, s.To, chare.Over(s.Over), chare.Tag(s.Tag))
	}
})

func (m mixture) ask(c *ctx, s survey) chare.Future[[]int] {
	got := chare.NewFuture[[]int](c)
	s.Over, s.To = m.Section, got.Callback()
	chare.Broadcast(c, m.Section, answer, s)
	return got
}

var twoByTwo = charetest.Config{PEs: 4, PEsPerNode: 2, Seeds: 60}

func TestASectionOfAnythingHasBroadcastsAndReductions(t *testing.T) {
	for _, cfg := range []charetest.Config{twoByTwo, {PEs: 7, Migrate: 0.2}} {
		charetest.Run(t, cfg, func(c *ctx) error {
			m := newMixture(c)
			for tag := range 40 { // so that tags are retired
				expect(c, "the members", m.ask(c, survey{Tag: tag, Padding: make([]byte, tag%4*1000)}).Get(c), mixtureMarks)
			}
			m.Section.Free(c)
			chare.WaitQuiescence(c)
			return nil
		})
	}
}

func TestASectionEndsWithTheFirstOfItsCollections(t *testing.T) {
	for name, destroy := range map[string]func(c *ctx, m mixture){
		"the first's": func(c *ctx, m mixture) { m.B.Destroy(c) },
		"another":     func(c *ctx, m mixture) { m.A.Destroy(c) },
		"a group":     func(c *ctx, m mixture) { m.Group.Destroy(c) },
		"all":         func(c *ctx, m mixture) { m.A.Destroy(c); m.B.Destroy(c); m.Nodes.Destroy(c); m.Group.Destroy(c) },
	} {
		t.Run(name, func(t *testing.T) {
			charetest.Run(t, twoByTwo, func(c *ctx) error {
				m, all := newMixture(c), chare.NewFuture[[]int](c)
				for tag := range 17 { // a retirement may be under way at the end
					m.ask(c, survey{Tag: 1 + tag}).Get(c)
				}
				var calls []chare.Future[none]
				for _, member := range m.members() {
					calls = append(calls, chare.Call(c, member, (*cell).Answer, survey{Over: m.Section, To: all.Callback()}))
				}
				for _, call := range calls {
					call.Get(c)
				}
				destroy(c, m)
				expect(c, "what all had contributed to", all.Get(c), mixtureMarks)
				chare.WaitQuiescence(c)
				m.Section.Free(c) // as one that a Destroy has overtaken
				chare.WaitQuiescence(c)
				return nil
			})
			fails(t, twoByTwo, func(c *ctx) error {
				m := newMixture(c)
				chare.WaitQuiescence(c)
				chare.Finish(c, func() { destroy(c, m) })
				chare.WaitQuiescence(c)
				m.ask(c, survey{}).Get(c)
				return nil
			}, "a Section was used after Free, or after one of its arrays or groups was destroyed")
			fails(t, twoByTwo, func(c *ctx) error {
				m := newMixture(c)
				chare.Finish(c, func() { m.ask(c, survey{Only: 12}) })
				destroy(c, m)
				chare.WaitQuiescence(c)
				return nil
			}, "an array or a group of a Section was destroyed during reduction 1")
		})
	}
}

func init() { chare.Callable((*cell).Answer) }

func (e *cell) Answer(c *ctx, s survey) none {
	answer(e, c, s)
	return none{}
}

func TestADeadlockNamesTheMembersOfAnySection(t *testing.T) {
	fails(t, twoByTwo, func(c *ctx) error {
		newMixture(c).ask(c, survey{Only: 12}).Get(c)
		return nil
	}, `in a section is unfinished, with 1 contributions; it waits for 6 members: cell\[0\] at rank 2, cell\[0\] at rank 4, cell\[2\] at rank 0, `)
}

func TestBadMembersAreRefused(t *testing.T) {
	for want, members := range map[string]func(c *ctx, m mixture) []chare.Proxy[cell]{
		`names cell\[1\] twice`: func(_ *ctx, m mixture) []chare.Proxy[cell] {
			return []chare.Proxy[cell]{m.A.At(1), m.B.At(1), m.A.At(1)}
		},
		"use of a zero Proxy": func(_ *ctx, m mixture) []chare.Proxy[cell] { return []chare.Proxy[cell]{m.A.At(1), {}} },
		"member 1 of a new Section is a single chare": func(c *ctx, m mixture) []chare.Proxy[cell] {
			return []chare.Proxy[cell]{m.A.At(1), chare.New(c, idle, none{})}
		},
		"index 4 is out of range for a group of 4": func(_ *ctx, m mixture) []chare.Proxy[cell] {
			return []chare.Proxy[cell]{m.A.At(1), m.Group.At(4)}
		},
		"a new Section came after its array was destroyed": func(c *ctx, m mixture) []chare.Proxy[cell] {
			chare.WaitQuiescence(c)
			chare.Finish(c, func() { m.B.Destroy(c) })
			return []chare.Proxy[cell]{m.A.At(1), m.B.At(1)}
		},
	} {
		fails(t, twoByTwo, func(c *ctx) error {
			chare.NewSection(c, members(c, newMixture(c)))
			chare.WaitQuiescence(c)
			return nil
		}, want)
	}
}

func TestAnEmptySectionCanBeSavedAndFreed(t *testing.T) {
	dir := t.TempDir()
	for _, args := range [][]string{nil, {"+restart", dir}} {
		charetest.Run(t, charetest.Config{Seeds: 1, Args: args}, func(c *ctx) error {
			var empty chare.Section[cell]
			if !chare.Restored(c, &empty) {
				return chare.Checkpoint(c, dir, chare.NewSection[cell](c, nil))
			}
			chare.Broadcast(c, empty, idle, none{})
			empty.Free(c)
			chare.WaitQuiescence(c)
			return nil
		})
	}
}

func TestASectionOfAGroupOutlastsARestartThatKeepsItsMembers(t *testing.T) {
	type state struct {
		Section chare.Section[cell]
		Last    chare.Proxy[cell]
		Got     chare.Future[[]int]
	}
	gather := entry(func(_ *cell, c *ctx, s state) {
		chare.Gather(c, c.PE(), s.Got.Callback(), chare.Over(s.Section))
	})
	save := func(unfinished bool) (dir string) {
		dir = t.TempDir()
		charetest.Run(t, charetest.Config{PEs: 4, Seeds: 1}, func(c *ctx) error {
			g := chare.NewGroup(c, idle, none{})
			s := state{chare.NewSection(c, []chare.Proxy[cell]{g.At(2), g.At(0)}), g.At(2), chare.NewFuture[[]int](c)}
			chare.Broadcast(c, s.Section, gather, s)
			s.Got.Get(c)
			if s.Got = chare.NewFuture[[]int](c); unfinished {
				chare.Send(c, g.At(0), gather, s)
			}
			return chare.Checkpoint(c, dir, s)
		})
		return dir
	}
	restarted := func(then func(c *ctx, s state)) func(c *ctx) error {
		return func(c *ctx) error {
			var s state
			chare.Restored(c, &s)
			then(c, s)
			chare.WaitQuiescence(c)
			return nil
		}
	}
	on := func(pes int, dir string) charetest.Config {
		return charetest.Config{PEs: pes, Seeds: 3, Args: []string{"+restart", dir}}
	}
	finished, unfinished := save(false), save(true)
	for _, pes := range []int{3, 4, 6} {
		charetest.Run(t, on(pes, unfinished), restarted(func(c *ctx, s state) {
			chare.Send(c, s.Last, gather, s)
			expect(c, "the members", s.Got.Get(c), []int{2, 0})
		}))
	}
	charetest.Run(t, on(2, finished), restarted(func(c *ctx, s state) { s.Section.Free(c) }))
	fails(t, on(2, finished), restarted(func(c *ctx, s state) { chare.Broadcast(c, s.Section, gather, s) }), "has lost a member, since its group has restarted with fewer")
	fails(t, on(2, unfinished), restarted(func(*ctx, state) {}), "a Section of a group was saved with an unfinished reduction")
}
