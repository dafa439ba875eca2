package chare_test

import "github.com/charmgo-hpc/charmgo/chare"

// A conversation is a channel with a fresh tag. The speaker sends some values and closes, and may then
// move or die. The permanent cell reads them and closes some steps later, so a checkpoint may find the
// channel half closed.

var churnTalks = newChurnKind("channel that is closed")

// The variants of a conversation.
const (
	churnCellSpeaks     = iota
	churnCellIsAnswered // on the same tag, as soon as both have closed
	churnSingleSpeaks   // and is destroyed
	churnArraySpeaks    // likewise, with its array
	churnSpeakers
)

func init() {
	addChurnTaskTypes(churnTaskType{kind: churnTalks, draw: drawChurnTalk, run: (*churnCell).startTalk})
	chare.Entry((*churnSpeaker).Init)
	chare.Entry((*churnCell).Listen).Threaded().When(func(cell *churnCell, t churnTalk) bool { return cell.next >= t.Task.NotBefore })
}

type churnSpeaker struct{}

// churnTalk asks a cell to read what one of the two has said.
type churnTalk struct {
	Task    churnTask
	Cell    chare.Proxy[churnCell]
	Speaker chare.Proxy[churnSpeaker]
}

func drawChurnTalk(g *churnGenerator, key int, t *churnTask) bool {
	t.To = g.permanentKey()
	t.Size = g.IntN(4)
	t.Variant = g.IntN(churnSpeakers)
	if key == t.To { // its two ends would be one
		t.Variant = churnSingleSpeaks + t.Variant%2
	}
	g.expect(t.Kind, t.ID, t.Size)
	if t.Variant == churnCellIsAnswered {
		g.expect(t.Kind, t.ID, t.Size)
	}
	return true
}

func churnChannelOf[T any](c *ctx, peer chare.Proxy[T], t churnTask) chare.Channel[[]int] {
	return chare.NewChannel[[]int](c, peer, churnChannelTag+t.ID)
}

func (talk churnTalk) speak(c *ctx, to chare.Proxy[churnCell]) {
	t := talk.Task
	ch := churnChannelOf(c, to, t)
	for i := range t.Size {
		ch.Send(c, upTo(t.ID%5+i))
	}
	ch.Close(c)
	chare.Send(c, to, (*churnCell).Listen, talk, churnPriority(t.Priority)...)
}

func (cell *churnCell) startTalk(c *ctx, t churnTask) {
	switch t.Variant {
	case churnSingleSpeaks:
		chare.New(c, (*churnSpeaker).Init, t, churnOptions(c, t.PE, t.Priority)...)
	case churnArraySpeaks:
		chare.NewArray(c, chare.Shape{1}, (*churnSpeaker).Init, t).Destroy(c)
	default:
		churnTalk{Task: t, Cell: cell.self(c)}.speak(c, churnCellAt(c, t.To))
	}
}

func (*churnSpeaker) Init(c *ctx, t churnTask) {
	churnTalk{Task: t, Speaker: chare.Self[churnSpeaker](c)}.speak(c, churnCellAt(c, t.To))
	if t.Variant == churnSingleSpeaks {
		c.Destroy()
	}
}

func (cell *churnCell) Listen(c *ctx, talk churnTalk) {
	t := talk.Task
	var ch chare.Channel[[]int]
	if t.Variant >= churnSingleSpeaks {
		ch = churnChannelOf(c, talk.Speaker, t)
	} else {
		ch = churnChannelOf(c, talk.Cell, t)
	}
	var value []int
	for i := range t.Size {
		ch.RecvInto(c, &value)
		expect(c, "the value", value, upTo(t.ID%5+i))
	}
	ch.Close(c)
	cell.note(c, t.Kind, t.ID, t.Size)
	if t.Variant == churnCellIsAnswered {
		t.Variant = churnCellSpeaks
		churnTalk{Task: t, Cell: cell.self(c)}.speak(c, talk.Cell)
	}
}
