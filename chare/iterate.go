package chare

import (
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object"
)

// Iterate starts the running element's loop, and returns at once. Every element
// of the array calls it, with the same done. The runtime then calls step with
// 0, 1, 2 and so on until it returns false, and sends done when all elements
// have ended their loops or been destroyed. An element may call Iterate again
// after done; sooner aborts. [Array.Destroy] ends each loop after its
// present iteration, without done. So if steps wait for each other, have them
// return false first.
//
// step is registered with [Callable]. It may be threaded, so an iteration can
// be straight-line code that sends, receives and reduces. Elements do not wait
// for each other between iterations, and their other methods may run then.
//
// Between two iterations an element has no stack, so the runtime can move and
// save it. A [Balanced] array is balanced whenever the measured gain is worth
// the measured cost. Until done it takes no part in the steps of [AtSync], and
// calling that aborts. The body may call [Checkpoint] at any time.
func Iterate[T any](c *Ctx, step func(*T, *Ctx, int) bool, done Callback[None]) {
	c.services().Loops.Iterate(c.core(), entryOf[T, int](c, step), done.raw)
}

// allowIterate lets a Callable of the right type be the step of a loop too.
func allowIterate[T, F any](e *object.Entry, m F) {
	step, ok := any(m).(func(*T, *Ctx, int) bool)
	if !ok {
		return
	}
	answerCall := e.Invoke
	e.Invoke = func(c *object.Context, call object.Call) {
		if c.HasCaller() {
			answerCall(c, call)
			return
		}
		more := step(raw.As[T](call.State), (*Ctx)(c), raw.Load[int](call.Arg))
		(*Ctx)(c).services().Loops.Stepped(c, more)
	}
}
