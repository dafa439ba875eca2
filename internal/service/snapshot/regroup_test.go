package snapshot_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
)

// actor does as it is told. The simulator's PEs share one memory.
type actor struct {
	arrived bool `chare:"-"`
}

var (
	deeds                []func(*ctx)
	onArrived, onRegroup func(*ctx)
)

func init() {
	chare.Entry((*actor).Init)
	chare.Entry((*actor).Do).Threaded()
}

func (a *actor) Init(*ctx, none)   { a.arrived = true }
func (*actor) Do(c *ctx, deed int) { deeds[deed](c) }

func (a *actor) Arrived(c *ctx) {
	a.arrived = true
	if onArrived != nil {
		onArrived(c)
	}
}

func (*actor) Regroup(c *ctx, _ []actor) {
	if onRegroup != nil {
		onRegroup(c)
	}
}

func deed(f func(*ctx)) int {
	deeds = append(deeds, f)
	return len(deeds) - 1
}

// lives runs a job on each layout in turn, of PEs and PEs in a process. Each restarts the one before.
func lives[S any](t *testing.T, seed uint64, layouts [][2]int, begin func(*ctx) S, live func(c *ctx, life int, root S)) {
	t.Helper()
	dir := t.TempDir()
	var args []string
	for life, layout := range layouts {
		err := charetest.Simulate(charetest.Config{PEs: layout[0], PEsPerNode: layout[1], Args: append(args, "+log-level", "error")}, seed, func(c *ctx) error {
			var root S
			if !chare.Restored(c, &root) {
				root = begin(c)
			}
			live(c, life, root)
			if life == len(layouts)-1 {
				chare.WaitQuiescence(c)
				return nil
			}
			return chare.Checkpoint(c, dir, root)
		})
		if err != nil {
			t.Fatalf("seed %d, life %d of %v: %v", seed, life, layouts, err)
		}
		args = []string{"+restart", dir}
	}
}

// Members of a group and of a node group, and elements, write to each other and read some of it.
// The last life has every member back, and reads the rest.
func TestChannelsOutlastTheirMembers(t *testing.T) {
	type root struct {
		group, nodes chare.Group[actor]
		array        chare.Array[actor]
	}
	ends := func(c *ctx, r root) []chare.Proxy[actor] {
		all := []chare.Proxy[actor]{r.array.At(0)}
		for i := range c.NumPEs() {
			all = append(all, r.group.At(i))
		}
		for i := range c.NumNodes() {
			all = append(all, r.nodes.At(i))
		}
		return all
	}
	for seed := range uint64(6) {
		random := rand.New(rand.NewPCG(seed, 0))
		layouts := [][2]int{{4, 1}, {2, 1}, {3, 1}, {1, 1}, {4, 2}, {2, 2}, {4, 1}}
		between := layouts[1 : len(layouts)-1]
		random.Shuffle(len(between), func(i, j int) { between[i], between[j] = between[j], between[i] })
		type way struct{ from, to chare.Proxy[actor] }
		sent, received := map[way]int{}, map[way]int{}
		lives(t, seed, layouts, func(c *ctx) root {
			return root{
				chare.NewGroup(c, (*actor).Init, none{}), chare.NewNodeGroup(c, (*actor).Init, none{}),
				chare.NewArray(c, chare.Shape{1}, (*actor).Init, none{}),
			}
		}, func(c *ctx, life int, r root) {
			for _, from := range ends(c, r) {
				for _, to := range ends(c, r) {
					w, writes := way{from, to}, random.IntN(3)
					reads := sent[w] + writes - received[w]
					if life < len(layouts)-1 {
						reads = random.IntN(reads + 1)
					}
					chare.Send(c, from, (*actor).Do, deed(func(c *ctx) {
						for range writes {
							chare.NewChannel[int](c, to, 0).Send(c, sent[w])
							sent[w]++
						}
					}))
					chare.Send(c, to, (*actor).Do, deed(func(c *ctx) {
						for range reads {
							if got := chare.NewChannel[int](c, from, 0).Recv(c); got != received[w] {
								t.Errorf("seed %d, life %d: got value %d, want %d", seed, life, got, received[w])
							}
							received[w]++
						}
					}))
				}
			}
		})
		for w, n := range sent {
			if received[w] != n {
				t.Fatalf("seed %d: %d of %d values came", seed, received[w], n)
			}
		}
	}
}

func TestARestartMayMakeAndSendAnything(t *testing.T) {
	type root struct {
		nodes, group chare.Group[actor]
		array        chare.Array[actor]
		single       chare.Proxy[actor]
	}
	var r root
	var want, got int
	count := deed(func(c *ctx) {
		got++
		if !r.group.Local(c).arrived || !r.nodes.Local(c).arrived {
			t.Error("a method ran before the Arrived of its PE's members")
		}
	})
	everything := func(c *ctx) {
		chare.NewGroup(c, (*actor).Do, count)
		chare.NewNodeGroup(c, (*actor).Do, count)
		made := chare.NewArray(c, chare.Shape{3}, (*actor).Do, count)
		chare.Broadcast(c, made.Section(c, []chare.Index{{0}, {2}}), (*actor).Do, count)
		chare.Insert(c, chare.NewSparseArray[actor](c, chare.Shape{9}).At(5), (*actor).Do, count)
		for range 4 { // so that some are not stolen
			chare.New(c, (*actor).Do, count)
		}
		chare.Send(c, r.single, (*actor).Do, count)
		chare.Broadcast(c, r.group, (*actor).Do, count)
		chare.Broadcast(c, r.array, (*actor).Do, count)
		want += 2*c.NumPEs() + c.NumNodes() + 3 + 2 + 1 + 4 + 1 + 2
	}
	t.Cleanup(func() { onArrived, onRegroup = nil, nil })
	for name, hook := range map[string]*func(*ctx){"Arrived": &onArrived, "Regroup": &onRegroup} {
		for seed, layout := range [][2]int{{1, 1}, {3, 1}, {4, 2}, {6, 3}} {
			t.Run(fmt.Sprint(name, layout), func(t *testing.T) {
				onArrived, onRegroup, want, got = nil, nil, 0, 0
				lives(t, uint64(seed), [][2]int{{5, 1}, layout}, func(c *ctx) root {
					r = root{
						chare.NewNodeGroup(c, (*actor).Init, none{}), chare.NewGroup(c, (*actor).Init, none{}),
						chare.NewArray(c, chare.Shape{2}, (*actor).Init, none{}), chare.New(c, (*actor).Init, none{}, chare.OnPE(1)),
					}
					chare.WaitQuiescence(c)
					*hook = everything
					return r
				}, func(*ctx, int, root) {})
				if got != want || want == 0 {
					t.Errorf("%d of %d methods ran", got, want)
				}
			})
		}
	}
}
