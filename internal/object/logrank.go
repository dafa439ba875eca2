package object

import (
	"sort"

	"github.com/charmgo-hpc/charmgo/internal/base/deque"
)

// logRanks finds the most urgent open entry of a log from any place on. It is brought up to date
// only when asked.
type logRanks struct {
	leaders deque.Deque[logLeader] // the entries that are more urgent than every later one
	end     uint64                 // the place after the last that it has seen
}

type logLeader struct {
	place    uint64
	priority int64
}

// rank returns the priority at which an open entry runs: its own, or that of a more urgent one that
// must wait for it. Admissions have no rank, since they wait for no member.
func (b *broadcasts) rank(place uint64) int64 {
	leaders := &b.ranks.leaders
	for n := max(b.ranks.end, b.log.First()); n < b.open(); n++ {
		entry := b.log.At(n)
		if entry.kind == logAdmission {
			continue
		}
		for leaders.Len() > 0 && leaders.At(leaders.Len()-1).priority >= entry.priority {
			leaders.PopBack()
		}
		leaders.PushBack(logLeader{n, entry.priority})
	}
	b.ranks.end = b.open()
	for leaders.At(0).place < b.log.First() {
		leaders.PopFront()
	}
	first := sort.Search(leaders.Len(), func(i int) bool { return leaders.At(i).place >= place })
	return leaders.At(first).priority
}
