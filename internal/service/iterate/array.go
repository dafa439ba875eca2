package iterate

import (
	"fmt"

	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/object/reduction"
)

// An array's loops are numbered as the rounds of reduction.Loops. Each PE tells the root once of each
// loop that its members are in, so the root sees a call that comes too soon. The root tells every PE
// when a loop has begun, and when it is over.

// array is what a PE has of an array that has had a loop.
type array struct {
	*object.Collection
	announced uint64 // the first loop that this PE has yet to tell the root of
	news      news
}

// news says how far an array's loops have come.
type news struct {
	Begun, Over uint64         // the first loop that has not begun, and the first that is not over
	Done        ident.Callback // of the last that has begun
}

// notice tells the root that a member has made a call, which it may only if all its earlier loops are over.
type notice struct {
	ident.Ref
	Round uint64
	Call  call
	Done  ident.Callback
}

type call uint64

const (
	callIterate call = iota
	callAtSync
)

func (c call) tooSoon(element string) error {
	if c == callAtSync {
		return fmt.Errorf("%s called AtSync while its array iterates; Iterate balances it without that", element)
	}
	return fmt.Errorf("%s called Iterate again before its array's loop had sent done", element)
}

func (s *Service) adopt(c *object.Collection) {
	if c.ID.Class() == ident.ClassArray {
		c.Reductions().Reserve(reduction.Loops, func() { s.review(c) })
	}
}

func (s *Service) forget(c *object.Collection) { delete(s.arrays, c.ID) }

func (s *Service) arrayOf(c *object.Collection) *array {
	if s.arrays[c.ID] == nil {
		mapx.Put(&s.arrays, c.ID, &array{Collection: c})
	}
	return s.arrays[c.ID]
}

// roundOf returns the number of a member's current or last loop.
func roundOf(ch *object.Chare, l *loop) uint64 {
	if l.Phase == ended && !ch.IsGuest() {
		return ch.NextRound(reduction.Loops) - 1
	}
	return ch.NextRound(reduction.Loops)
}

// announce sees to it that the root hears of ch's loop. A guest has no round until it is a member.
func (s *Service) announce(ch *object.Chare, l *loop) {
	a := s.arrayOf(ch.Collection())
	if round := roundOf(ch, l); !ch.IsGuest() && round >= a.announced {
		a.announced = round + 1
		s.notify(ch, notice{Round: round, Call: callIterate, Done: l.Done})
	}
}

func (s *Service) notify(ch *object.Chare, n notice) {
	n.Ref = ch.Ref
	s.pe.Sched().Aside(func() { message.Send(s.pe.Port(), s.envelope(ch.Collection().Root(), labelNotice), n) })
}

func (s *Service) onNotice(m message.Message) {
	n := raw.Load[notice](m.Body)
	c := s.pe.Known(n.ID, m)
	if c == nil || !c.AtRoot(m) {
		return
	}
	switch a, oldest := s.arrayOf(c), c.Reductions().Oldest(reduction.Loops).N; {
	case n.Round > oldest:
		s.pe.Sched().Abort(n.Call.tooSoon(c.Name(n.Ref)))
	case n.Round < oldest: // after a restart, nobody may have heard that it is over
		s.publish(a, news{Begun: oldest, Over: oldest})
	case n.Call == callIterate:
		s.publish(a, news{Begun: oldest + 1, Over: oldest, Done: n.Done})
	}
}

// publish tells every PE, if it is news. The root itself knows at once, and no Finish waits for the others.
func (s *Service) publish(a *array, n news) {
	if s.learn(a, n) {
		s.pe.Sched().Aside(func() { message.Send(s.pe.Port(), s.envelope(message.EveryPE, labelNews), a.ID, raw.BytesOf(&n)) })
	}
}

func (s *Service) onNews(m message.Message) {
	id, body := raw.Open[ident.ID](m.Body)
	c := s.pe.Known(id, m)
	if c != nil {
		s.learn(s.arrayOf(c), raw.Load[news](body))
		s.review(c)
	}
}

// learn takes news, unless later news has overtaken it.
func (s *Service) learn(a *array, n news) (fresh bool) {
	if n.Begun <= a.news.Begun && n.Over <= a.news.Over {
		return false
	}
	a.news = n
	s.balancer.Looping(a.Collection, n.Begun > n.Over)
	return true
}

// review sends done, on the root, if an array's loop is over. It is called whenever that may be so.
func (s *Service) review(c *object.Collection) {
	node := c.Reductions()
	if !node.IsRoot() || s.arrays[c.ID] == nil && !node.HasOpen(reduction.Loops) {
		return
	}
	a := s.arrayOf(c)
	for {
		oldest := node.Oldest(reduction.Loops)
		if !oldest.Whole || !oldest.Begun && a.news.Begun <= oldest.N {
			return
		}
		done := oldest.To
		if !oldest.Begun { // every element was destroyed in the loop
			done = a.news.Done
		}
		token := node.Cover(reduction.Loops)
		node.Skip(reduction.Loops)
		s.publish(a, news{Begun: oldest.N + 1, Over: oldest.N + 1})
		s.pe.Sched().Within(token, func() { s.pe.Fire(done, nil) })
	}
}

func (s *Service) report(r *object.Report) {
	for _, a := range mapx.Sorted(s.arrays) {
		for _, ch := range a.Live() {
			switch l := s.loops.Of(ch); {
			case ch.Gone():
			case l != nil && l.Phase == within:
				r.Add("elements in an iteration", func() string { return fmt.Sprintf("%v is in iteration %d", ch, l.Begun-1) })
			case l != nil && l.Phase == between && s.halting.halted:
				r.Add("halted elements", func() string {
					return fmt.Sprintf("%v is halted before iteration %d, until the body calls Restored", ch, l.Begun)
				})
			case l != nil && l.Phase == ended && roundOf(ch, l) >= a.news.Over:
				r.Add("elements that have ended their loops", func() string { return fmt.Sprintf("%v has ended its loop with iteration %d", ch, l.Begun-1) })
			case !ch.IsGuest() && !s.mustIterate(ch) && ch.NextRound(reduction.Loops) < a.news.Begun:
				r.Add("elements that have not called Iterate", func() string { return ch.String() + " has not called Iterate, as others of its array have" })
			}
		}
	}
}
