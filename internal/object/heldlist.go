package object

import (
	"cmp"
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
)

// fewHeld is the most messages that are searched for a tag. More are found in a map.
const fewHeld = 8

// isAheadOf reports whether m is more urgent than other, which may be nil.
func (m *heldMessage) isAheadOf(other *heldMessage) bool {
	return other == nil || m.Priority < other.Priority
}

// heldList is messages by priority, and equal ones in the order they came. Those that came out of
// order are sorted only when the list is next searched.
type heldList struct {
	messages []*heldMessage
	sorted   int // how many at the front are
}

func (l *heldList) add(m *heldMessage) {
	if n := len(l.messages); l.sorted == n && (n == 0 || !m.isAheadOf(l.messages[n-1])) {
		l.sorted++
	}
	l.messages = append(l.messages, m)
}

func (l *heldList) inOrder() []*heldMessage {
	if l.sorted < len(l.messages) {
		l.sort()
	}
	return l.messages
}

// sort merges the late messages into the others, from the back.
func (l *heldList) sort() {
	late, end := slices.Clone(l.messages[l.sorted:]), l.sorted
	slices.SortStableFunc(late, func(a, b *heldMessage) int { return cmp.Compare(a.Priority, b.Priority) })
	for i, m := range slices.Backward(late) {
		at, _ := slices.BinarySearchFunc(l.messages[:end], m, func(old, m *heldMessage) int {
			if m.isAheadOf(old) {
				return 1
			}
			return -1
		})
		copy(l.messages[at+i+1:], l.messages[at:end])
		l.messages[at+i] = m
		end = at
	}
	l.sorted = len(l.messages)
}

// remove takes out a message that was found in order. It costs no more than that search did.
func (l *heldList) remove(m *heldMessage) {
	i := slices.Index(l.messages, m)
	l.sorted--
	if len(l.messages) <= fewHeld { // it keeps all of its memory
		l.messages = slices.Delete(l.messages, i, i+1)
		return
	}
	copy(l.messages[1:], l.messages[:i])
	l.messages[0] = nil
	l.messages = l.messages[1:]
}

func (l *heldList) each(visit func(*heldMessage)) {
	for _, m := range l.messages {
		visit(m)
	}
}

// heldQueue has the messages that one entry's guard refused.
type heldQueue struct {
	entry *Entry
	list  heldList
	byTag map[int]heldList // in place of list, if not empty
}

func (q *heldQueue) add(m *heldMessage) {
	if len(q.byTag) > 0 {
		q.addByTag(m)
		return
	}
	q.list.add(m)
	if len(q.list.messages) > fewHeld && q.entry.Want != nil {
		for _, m := range q.list.inOrder() {
			q.addByTag(m)
		}
		clear(q.list.messages)
		q.list = heldList{messages: q.list.messages[:0]}
	}
}

func (q *heldQueue) addByTag(m *heldMessage) {
	list := q.byTag[m.tag]
	list.add(m)
	mapx.Put(&q.byTag, m.tag, list)
}

// firstReady returns the first message that ch is ready for, if that is ahead of rival, or else nil.
func (q *heldQueue) firstReady(ch *Chare, rival *heldMessage) (first *heldMessage) {
	if len(q.list.messages) == 0 && len(q.byTag) == 0 {
		return nil
	}
	e, want := q.entry, 0
	c := ch.enterGuard(e)
	if e.Want != nil {
		want = e.Want(ch.state)
	}
	for _, m := range q.candidates(want) {
		if !m.isAheadOf(rival) {
			break
		}
		if m.tag == want && (e.When == nil || e.When(c, ch.state, m.Arg)) {
			first = m
			break
		}
	}
	c.leaveGuard()
	return first
}

// candidates returns, in order, some messages that include all those with a tag.
func (q *heldQueue) candidates(tag int) []*heldMessage {
	if len(q.byTag) == 0 {
		return q.list.inOrder()
	}
	list := q.byTag[tag]
	if list.sorted < len(list.messages) {
		list.sort()
		q.byTag[tag] = list
	}
	return list.messages
}

// remove takes out a message that firstReady returned.
func (q *heldQueue) remove(m *heldMessage) {
	if len(q.byTag) == 0 {
		q.list.remove(m)
		return
	}
	list := q.byTag[m.tag]
	if len(list.messages) == 1 {
		delete(q.byTag, m.tag)
		return
	}
	list.remove(m)
	q.byTag[m.tag] = list
}

func (q *heldQueue) each(visit func(*heldMessage)) {
	q.list.each(visit)
	for _, list := range mapx.Sorted(q.byTag) {
		list.each(visit)
	}
}
