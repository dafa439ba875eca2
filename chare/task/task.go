package task

import (
	"errors"
	"fmt"
	"iter"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/internal/assembly"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/service/tasks"
)

// Func is a function from A to R that any PE can run. [Register] makes one.
type Func[A, R any] struct{ registered *tasks.Func }

// Register lets every PE run f. Call it before [chare.Main] or [chare.Run], at
// package level or in an init function. Registering twice is harmless, and a nil
// f panics.
//
// A and R are checked when a job starts, so a later [chare.RegisterCodec] still
// counts. If one cannot travel, the job fails with an error that names f.
func Register[A, R any](f func(*chare.Ctx, A) (R, error)) *Func[A, R] {
	if f == nil {
		panic(errors.New("task: Register was given a nil func"))
	}
	return &Func[A, R]{tasks.Register(f, func(c *object.Context, input A) (R, error) { return f((*chare.Ctx)(c), input) })}
}

// Map runs the function on each input, on whichever PEs are idle, and yields the
// results and errors in the order of the inputs. An error does not end the
// sequence. The caller must be threaded.
//
// Nothing runs until the sequence is ranged over, and each loop ranges over
// inputs anew, on the caller's goroutine. inputs may wait, and may be endless:
// it is drawn a bounded way ahead of the loop, so an input must not depend on an
// earlier result. Each input is copied as it is drawn.
//
// Range over the sequence in the calling method. iter.Pull would run it on
// another goroutine, where c is not valid.
//
// Leaving the loop drops the tasks that have not begun, and does not wait for
// the others. [chare.Finish] around the loop does.
func (f *Func[A, R]) Map(c *chare.Ctx, inputs iter.Seq[A]) iter.Seq2[R, error] {
	return f.sequence(c, tasks.AsDrawn, inputs)
}

// MapUnordered is [Func.Map], but yields the results as they come. A slow task
// then holds up no other.
func (f *Func[A, R]) MapUnordered(c *chare.Ctx, inputs iter.Seq[A]) iter.Seq2[R, error] {
	return f.sequence(c, tasks.AsFinished, inputs)
}

func (f *Func[A, R]) sequence(c *chare.Ctx, order tasks.Order, inputs iter.Seq[A]) iter.Seq2[R, error] {
	core := (*object.Context)(c)
	pool := assembly.Of(core).Tasks
	switch {
	case f == nil || f.registered == nil:
		c.Abort(fmt.Errorf("%s was called on a nil or zero Func; task.Register makes one", order.Name()))
	case inputs == nil:
		c.Abort(fmt.Errorf("%s was given nil for its inputs", order.Name()))
	}
	pool.Check(core, f.registered, order)
	return func(yield func(R, error) bool) { tasks.Map(pool, core, f.registered, order, inputs, yield) }
}
