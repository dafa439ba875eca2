package chare_test

import "github.com/charmgo-hpc/charmgo/chare"

// This file has tallies: a cell makes an array whose members reduce under so many tags that those are
// retired. Each member goes at its own pace, so some use a tag again before they hear of that, and they
// move, split and die meanwhile. One may wait for a later step, so that a checkpoint finds tags open.

var churnTagged = newChurnKind("reduction under one of many tags")

const (
	churnTagTurns    = 8 // each is a message from a member to itself
	churnTagsPerTurn = 7
)

// What a tally does, in a task's At.
const (
	churnTagsInSection = 1 << iota // so a member that dies has an heir, in place of a child
	churnTagsAllreduce
	churnTagsPause
	churnTagTraits
)

func init() {
	addChurnTaskTypes(churnTaskType{kind: churnTagged, draw: drawChurnTags, run: (*churnCell).runTags})
	chare.Entry((*churnTagger).Init)
	chare.Entry((*churnTagger).Inherit)
	chare.Entry((*churnTagger).Turn).Threaded()
	chare.Entry((*churnCell).ResumeTagger).When(func(cell *churnCell, r churnTagResumption) bool { return cell.next >= r.NotBefore })
	chare.Entry((*churnRecorder).TagSum)
}

// tagOf returns the tag of a tally's nth reduction. A third are fresh, and the rest go round.
func (t churnTask) tagOf(n int) int {
	if n%3 == 0 {
		return 100 + n
	}
	return churnHash(t.ID, n) % t.Variant
}

// fateOf returns the turns before which a first member splits and dies. Member 0 never dies.
func (t churnTask) fateOf(key int) (splits, dies int) {
	dice := churnHash(t.ID, -1-key)
	splits, dies = 1+dice%(2*churnTagTurns), 1+dice/64%(2*churnTagTurns)
	if key == 0 || key >= t.Size {
		dies = churnTagTurns
	}
	if key >= t.Size || splits > dies || t.has(churnTagsInSection) {
		splits = churnTagTurns
	}
	return splits, dies
}

// taggersIn returns a bit for each member that takes a turn.
func (t churnTask) taggersIn(turn int) (keys int) {
	for key := range t.Size {
		splits, dies := t.fateOf(key)
		if turn < dies || t.has(churnTagsInSection) {
			keys |= 1 << key
		}
		if turn >= splits {
			keys |= 1 << (key + t.Size)
		}
	}
	return keys
}

func drawChurnTags(g *churnGenerator, _ int, t *churnTask) bool {
	if !g.oneIn(4) { // it is dear
		return false
	}
	t.At, t.Size, t.Variant = g.IntN(churnTagTraits), 1+g.IntN(4), 2+g.IntN(30)
	if t.has(churnTagsPause) { // a waiting method cannot be saved
		t.At &^= churnTagsAllreduce
	}
	for n := range churnTagTurns * churnTagsPerTurn {
		if !t.allreduces(n) {
			keys := t.taggersIn(n / churnTagsPerTurn)
			g.expect(t.Kind, t.ID, n, keys)
		}
	}
	return true
}

func (t churnTask) allreduces(n int) bool { return t.has(churnTagsAllreduce) && n%4 == 1 }

type churnTagger struct {
	Task    churnTask
	Section chare.Section[churnTagger]
	Next    int  // turn
	Ready   bool // it has met its fate, and paused, for that turn
}

// A churnTagSum has its task's ID and its number once for each member.
type churnTagSum struct{ Members, IDs, Numbers, Keys int }

type churnTagResumption struct {
	Tagger    chare.Proxy[churnTagger]
	NotBefore int
}

func (cell *churnCell) runTags(c *ctx, t churnTask) {
	taggers := chare.NewArray(c, chare.Shape{2 * t.Size}, (*churnTagger).Init, t.Size)
	first := churnTagger{Task: t}
	if t.has(churnTagsInSection) {
		var members []chare.Index
		for key := range t.Size {
			members = append(members, chare.Index{key})
		}
		first.Section = taggers.Section(c, members)
	}
	chare.Broadcast(c, taggers, (*churnTagger).Inherit, first)
}

// Init leaves room for the children.
func (*churnTagger) Init(c *ctx, size int) {
	if c.Index()[0] >= size {
		c.Destroy()
	}
}

func (w *churnTagger) Inherit(c *ctx, from churnTagger) {
	*w = from
	chare.Send(c, chare.Self[churnTagger](c), (*churnTagger).Turn, none{})
}

func (w *churnTagger) Turn(c *ctx, _ none) {
	t, key := w.Task, c.Index()[0]
	if !w.Ready && !w.prepare(c, key) {
		return
	}
	for n := w.Next * churnTagsPerTurn; n < (w.Next+1)*churnTagsPerTurn; n++ {
		w.contribute(c, key, n)
	}
	w.Next++
	w.Ready = false
	if dice := churnHash(t.ID, key, w.Next); dice%3 == 0 {
		c.MigrateTo(dice / 3 % c.NumPEs())
	}
	if w.Next < churnTagTurns {
		chare.Send(c, chare.Self[churnTagger](c), (*churnTagger).Turn, none{}, churnPriority(t.Priority)...)
	}
}

// prepare reports whether the member takes its turn now.
func (w *churnTagger) prepare(c *ctx, key int) bool {
	t, taggers := w.Task, chare.ArrayOf[churnTagger](c)
	splits, dies := t.fateOf(key)
	w.Ready = true
	if w.Next == splits {
		chare.Insert(c, taggers.At(key+t.Size), (*churnTagger).Inherit, *w, churnOptions(c, t.PE, 0)...)
	}
	if w.Next == dies {
		c.Destroy()
		if t.has(churnTagsInSection) {
			chare.Insert(c, taggers.At(key), (*churnTagger).Inherit, *w, churnOptions(c, t.PE, 0)...)
		}
		return false
	}
	if key == 0 && w.Next == churnTagTurns/2 && t.has(churnTagsPause) {
		chare.Send(c, churnCellAt(c, t.To), (*churnCell).ResumeTagger, churnTagResumption{taggers.At(0), t.NotBefore})
		return false
	}
	return true
}

func (cell *churnCell) ResumeTagger(c *ctx, r churnTagResumption) {
	chare.Send(c, r.Tagger, (*churnTagger).Turn, none{})
}

func (w *churnTagger) contribute(c *ctx, key, n int) {
	t := w.Task
	opts := []chare.Option{chare.Tag(t.tagOf(n))}
	if t.has(churnTagsInSection) {
		opts = append(opts, chare.Over(w.Section))
	}
	if t.allreduces(n) {
		expect(c, "the members under a tag", chare.Allreduce(c, 1<<key, chare.Sum[int](), opts...), t.taggersIn(w.Next))
		return
	}
	to := chare.To(churnWorldOf(c).Recorder, (*churnRecorder).TagSum, churnPriority(t.Priority)...)
	chare.Contribute(c, churnTagSum{1, t.ID, n, 1 << key}, chare.Sum[churnTagSum](), to, opts...)
}

func (r *churnRecorder) TagSum(c *ctx, sum churnTagSum) {
	expect(c, "members in one reduction", sum.Numbers%sum.Members, 0)
	churnReport(c, churnTagged, sum.IDs/sum.Members, sum.Numbers/sum.Members, sum.Keys)
}
