package chare

import (
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object"
)

// When holds a message until ready is true. Held messages are looked at again
// after each method of their chare, and move and are saved with it. ready must
// neither change nor keep its arguments.
func (m *Method[T, A]) When(ready func(*T, A) bool) *Method[T, A] {
	m.changeGuard(func(e *object.Entry, g *guard[T, A]) {
		g.ready = ready
		e.When = func(c *object.Context, state raw.Pointer, wire []byte) bool {
			var arg A
			object.Peek(c, wire, &arg)
			return ready(raw.As[T](state), arg)
		}
	})
	return m
}

// WhenTag holds a message until its tag is the one that the chare wants. Unlike
// [Method.When], its cost does not grow with the number of held messages.
func (m *Method[T, A]) WhenTag(want func(*T) int, tag func(A) int) *Method[T, A] {
	m.changeGuard(func(e *object.Entry, g *guard[T, A]) {
		g.want, g.tag = want, tag
		e.Want = func(state raw.Pointer) int { return want(raw.As[T](state)) }
		e.Tag = func(c *object.Context, wire []byte) int {
			var arg A
			object.Peek(c, wire, &arg)
			return tag(arg)
		}
	})
	return m
}

// guard is an entry's When and WhenTag, with their types. Any func may be nil.
type guard[T, A any] struct {
	method func(*T, *Ctx, A) // nil for a Callable, which has no loop
	want   func(*T) int
	tag    func(A) int
	ready  func(*T, A) bool
}

func (m *Method[T, A]) changeGuard(edit func(*object.Entry, *guard[T, A])) {
	m.entry.Change(func(e *object.Entry) {
		g, _ := e.Guard.(guard[T, A])
		edit(e, &g)
		e.Guard = g
		if g.method != nil {
			e.Invoke = guardedLoop(g)
		}
	})
}

// guardedLoop is the loop of [Entry] for one that has a guard. The core has asked that about the
// first call. The loop asks about the others, with the argument that the method will get.
func guardedLoop[T, A any](g guard[T, A]) func(*object.Context, object.Call) {
	return func(c *object.Context, call object.Call) {
		for asked := true; call.State.At != nil; call, asked = c.Next(), false {
			var arg A
			object.DecodeArg(c, call.Arg, &arg)
			state, tag := raw.As[T](call.State), 0
			if !asked {
				if g.tag != nil {
					tag = g.tag(arg)
				}
				if g.tag != nil && tag != g.want(state) || g.ready != nil && !g.ready(state, arg) {
					c.Refuse(call, tag)
					return
				}
			}
			g.method(state, (*Ctx)(c), arg)
		}
	}
}
