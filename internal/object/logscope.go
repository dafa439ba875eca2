package object

import (
	"github.com/charmgo-hpc/charmgo/internal/base/deque"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// A broadcast inside a Finish is as many tokens as its members have weight. Each member retires its
// own weight when it runs the method, wherever it is by then. So the PEs without members have no part
// in it. A member that dies first leaves its weight to the root.

// coveredEntries is, on the root, the entries that have tokens and that no mark has passed.
type coveredEntries struct{ deque.Deque[coveredEntry] }

type coveredEntry struct {
	n     uint64
	token sched.Token
}

// coverNext returns the tokens of the entry that the root is about to number.
func (c *Collection) coverNext() sched.Token {
	s := c.pe.s
	if !s.Covered() {
		return sched.Token{}
	}
	token := s.NewTokens(c.reductions.Total().Lo)
	c.broadcasts.covered.PushBack(coveredEntry{c.broadcasts.next, token})
	return token
}

// missedBy returns a dead member's part of the entries that it had not reached.
func (all *coveredEntries) missedBy(dead membership) (tokens []sched.Token) {
	for i := all.Len() - 1; i >= 0 && all.At(i).n >= dead.Cursor; i-- {
		tokens = append(tokens, all.At(i).token.Part(dead.Weight.Lo))
	}
	return tokens
}

func (all *coveredEntries) dropBefore(n uint64) {
	for all.Len() > 0 && all.At(0).n < n {
		all.PopFront()
	}
}

// firstToken returns the token of the first entry from a cursor on that has one, or else zero.
func (b *broadcasts) firstToken(cursor uint64) sched.Token {
	for n := cursor; n < min(b.log.End(), cursor+markEntries); n++ {
		if entry := b.log.At(n); entry.kind != logAdmission && entry.token.Covered() {
			return entry.token
		}
	}
	return sched.Token{}
}

// coveredRun is the most elements that get a covered broadcast in one run.
const coveredRun = 128

// runCovered is the run of sweepSome, which begins with first, for an entry that has tokens.
func (c *Collection) runCovered(first *Chare, next *logEntry) {
	s, run, token := c.pe.s, &c.pe.plain.run, next.token
	// A method may give some of its weight to a child, so they are all weighed first.
	var sums [coveredRun]uint64
	sum := first.Weight.Lo
	sums[0] = sum
	rest := c.live[c.broadcasts.swept:]
	run.limit = min(run.limit, coveredRun, 1+len(rest))
	for i, ch := range rest[:max(run.limit-1, 0)] {
		sum += ch.Weight.Lo
		sums[1+i] = sum
	}
	outer := s.Swap(token.Part(0))
	c.pe.deliver(first, next.entry, next.arg, ident.Ref{})
	s.Resume(token.Part(sums[run.calls-1]))
	s.Resume(outer)
}
