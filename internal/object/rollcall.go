package object

// A roll call tells its root when every PE has answered. Answers are added up
// on their way through the spanning tree.
type rollCall struct {
	Topic topic
	ID    ID
	N     uint64
	Root  int64
}

type topic uint64

const (
	groupKnown topic = iota
	epochClosed
	readonlySet
	topics
)

// rollCalled has, for each topic, what its root does with the sum.
var rollCalled [topics]func(pe *PE, call rollCall, sum uint64)

type rollCount struct {
	missing int
	sum     uint64
}

type rollAnswer struct {
	Call rollCall
	Sum  uint64
}

func init() {
	handlers[kindRollCall] = func(pe *PE, _ uint16, body []byte) {
		a, _ := open[rollAnswer](body)
		pe.answer(a.Call, a.Sum)
	}
}

// answer counts this PE's answer, or a child's.
func (pe *PE) answer(call rollCall, n uint64) {
	node, count := pe.s.Node(), pe.rollCalls[call]
	if count == nil {
		count = &rollCount{missing: 1 + len(node.AppendChildren(nil, pe.id, int(call.Root)))}
		put(&pe.rollCalls, call, count)
	}
	count.sum += n
	if count.missing--; count.missing > 0 {
		return
	}
	delete(pe.rollCalls, call)
	if parent := node.Parent(pe.id, int(call.Root)); parent >= 0 {
		send(pe, envelope{to: parent, kind: kindRollCall}, rollAnswer{call, count.sum})
	} else {
		rollCalled[call.Topic](pe, call, count.sum)
	}
}
