package runtime

import (
	"fmt"

	"github.com/charmgo-hpc/charmgo/internal/onesided"
)

// maxUnseen is how many errors a PE keeps for a program that has not asked yet.
const maxUnseen = 1 << 16

// Op is a handle to an operation that has begun. It may be dropped, but an error
// is never lost: one that the program has not been told of fails the job at its
// end. The zero Op has completed.
type Op struct {
	pe    *PE
	state *opState // nil if it succeeded at once
}

type opState struct {
	raw   *onesided.Op // nil if it failed at once
	err   error
	order uint64 // among the PE's failures
	group *Group
}

func (s *opState) done() bool       { return s.raw == nil || s.raw.Done }
func (s *opState) sourceFree() bool { return s.raw == nil || s.raw.Freed }

// track makes the handle of an operation. local, if not nil, is delivered when
// it completes.
func (pe *PE) track(raw *onesided.Op, err error, local *Completion) Op {
	if raw == nil && err == nil {
		if local != nil {
			pe.deliver(*local)
		}
		return Op{pe: pe}
	}
	s, wanted, c := &opState{raw: raw}, local != nil, Completion{}
	if wanted {
		c = *local
	}
	finish := func(err error) {
		s.err = err
		c.Err = err
		if err != nil {
			pe.failed(s)
		}
		if g := s.group; g != nil {
			g.pending--
			g.note(pe, s)
		}
		if wanted {
			delete(pe.unseen, s)
			pe.deliver(c)
		}
	}
	if raw == nil {
		finish(err)
	} else {
		raw.Then = func() { finish(raw.Err) }
	}
	return Op{pe, s}
}

func (pe *PE) failed(s *opState) {
	if pe.unseen == nil {
		pe.unseen = map[*opState]struct{}{}
	}
	pe.failures++
	if pe.unseen[s], s.order = struct{}{}, pe.failures; len(pe.unseen) > maxUnseen {
		pe.s.Abort(pe.oldestUnseen())
	}
}

func (pe *PE) oldestUnseen() error {
	var oldest *opState
	for s := range pe.unseen {
		if oldest == nil || s.order < oldest.order {
			oldest = s
		}
	}
	if oldest == nil {
		return nil
	}
	return fmt.Errorf("%d operations failed and nobody asked; the first: %w", len(pe.unseen), oldest.err)
}

// Wait returns the outcome once the operation has completed: it has taken effect
// at the region, or has failed. A handler may call it only after [Op.Done] is true.
func (op Op) Wait() error {
	s := op.state
	if s == nil {
		return nil
	} else if !s.done() {
		op.pe.wait("Op.Wait", s.done)
	}
	delete(op.pe.unseen, s)
	return s.err
}

// WaitLocal returns at local completion, when the source of a put may be changed.
// The data may not have landed yet.
func (op Op) WaitLocal() {
	if s := op.state; s != nil && !s.sourceFree() {
		op.pe.wait("Op.WaitLocal", s.sourceFree)
	}
}

// Done reports whether the operation has completed. In the body it first yields
// if need be, so that a loop around it makes progress.
func (op Op) Done() bool {
	s := op.state
	if s != nil && !s.done() && op.pe.canWait() {
		op.pe.Yield()
	}
	return s == nil || s.done()
}

// Fetch is the [Op] of an atomic access.
type Fetch[W ~int64 | ~uint64] struct {
	Op
	old uint64
}

// Old is [Op.Wait], and also returns what the word held before.
func (f Fetch[W]) Old() (W, error) {
	if err := f.Wait(); err != nil {
		return 0, err
	} else if f.state != nil {
		return W(f.state.raw.Old), nil
	}
	return W(f.old), nil
}

// Group waits for any number of one PE's operations. The zero Group is empty. It
// must not be copied once it is in use.
type Group struct {
	pe      *PE
	pending int
	failure *opState // the first
}

// Add adds an operation, which may be in one group only.
func (g *Group) Add(op Op) {
	s := op.state
	if s == nil {
		return
	} else if s.group != nil {
		op.pe.s.Abortf("an Op was added to a Group twice")
	}
	g.pe = op.pe
	s.group = g
	if s.done() {
		g.note(op.pe, s)
	} else {
		g.pending++
	}
}

func (g *Group) note(pe *PE, s *opState) {
	if s.err != nil && g.failure == nil {
		g.failure = s
	} else {
		delete(pe.unseen, s)
	}
}

// Wait returns when all the operations have completed, with the first error
// among them. The group is then empty.
func (g *Group) Wait() error {
	if g.pending > 0 {
		g.pe.wait("Group.Wait", func() bool { return g.pending == 0 })
	}
	first := Op{g.pe, g.failure}
	g.failure = nil
	return first.Wait()
}
