package reduction

import "github.com/charmgo-hpc/charmgo/internal/sched"

// cover says which calls of Finish all of a partial's contributions were made in. Its callback is in
// the innermost of those.
//
// On its way to the root a partial keeps them from ending. There it does so only once it is whole:
// until then the missing contributions do that, if they are covered too.
type cover struct {
	token  sched.Token // of one contribution; without weight on the root, unless held
	levels int         // how many of that token's levels the others share
	held   bool
}

// coverFirst follows the making of p, for a contribution that is covered.
func (n *Node) coverFirst(p *partial) {
	s := n.cfg.Combiner.Port.Sched()
	switch {
	case p.To.Entry == 0: // the runtime's own
	case n.IsRoot():
		p.token = s.Scope()
	default:
		p.token = s.NewToken()
	}
	p.levels = p.token.Levels()
}

// narrow notes that a contribution shares at most so many of p's levels.
func (c *cover) narrow(s *sched.PE, levels int) {
	c.levels = min(c.levels, levels, s.SharedLevels(c.token))
	if c.levels == 0 {
		s.Retire(c.token)
		*c = cover{}
	}
}

// Cover returns the token for the callback of a reserved stream's oldest reduction, which must be whole.
func (n *Node) Cover(s Stream) sched.Token {
	scheduler := n.cfg.Combiner.Port.Sched()
	p := n.open.get(Round{ID: n.cfg.ID, Stream: s, N: n.Oldest(s).N})
	if p == nil { // its members have all died
		return scheduler.NewToken()
	}
	n.hold(p)
	return p.token
}

// hold has a whole partial keep the Finish of its callback from ending, on the root.
func (n *Node) hold(p *partial) {
	if p.levels > 0 && !p.held {
		n.holdCovered(&p.cover)
	}
}

// holdCovered needs that Finish to be waiting for what has made the partial whole. That may be a death from outside
// it, if the dead member has missed one of its broadcasts.
func (n *Node) holdCovered(c *cover) {
	s := n.cfg.Combiner.Port.Sched()
	outer := s.NewToken()
	nearest := &outer
	for i, t := range n.missed {
		if t.Shares(c.token) > nearest.Shares(c.token) {
			nearest = &n.missed[i]
		}
	}
	s.Resume(*nearest)
	c.narrow(s, c.levels)
	c.token = s.Widen(c.levels)
	c.held = true
	*nearest = s.NewToken()
	s.Resume(outer)
}
