// Package chare runs a program made of many small objects, called chares, that
// call each other's methods asynchronously. The runtime places, schedules,
// moves and checkpoints them, in one process or in many.
//
// A chare is a plain struct. An entry is one of its methods, registered before
// [Main]:
//
//	type Greeter struct{}
//
//	func init() { chare.Entry((*Greeter).Init) }
//
//	func (g *Greeter) Init(c *chare.Ctx, done chare.Callback[int]) {
//		chare.Contribute(c, c.Index()[0], chare.Sum[int](), done)
//	}
//
//	func main() {
//		chare.Main(func(c *chare.Ctx) error {
//			sum := chare.NewFuture[int](c)
//			chare.NewArray(c, chare.Shape{100}, (*Greeter).Init, sum.Callback())
//			fmt.Println(sum.Get(c))
//			return nil
//		})
//	}
//
// # PEs and methods
//
// A PE is one scheduler, and a node is a process with one or more PEs. One
// method runs at a time on a PE, until it returns or, if it is threaded, waits.
// So a chare needs no lock.
//
// # Messages
//
// Every message is delivered exactly once, and two may arrive in either order.
// Its argument is copied deeply before the send returns, unexported fields too;
// the tag `chare:"-"` skips a field. Chare state moves by the same rules. The
// handles of this package ([Proxy], [Array], [Group], [Section], [Callback],
// [Future]) are small values that travel in arguments and in state.
//
// # Collectives
//
// The members of an array, a group or a section reduce values with [Contribute],
// or wait for each other in the collectives that MPI has; see [Barrier].
//
// # Goroutines
//
// A goroutine outside the job, such as an HTTP handler, calls in through a
// [Client]. [Start] runs a job for a program that is mainly something else.
//
// # Errors
//
// A mistake, such as an index out of range or a wait in a method that is not
// threaded, aborts: the whole job ends with one message that names the chare,
// the method, the PE and the cause. So does a panic, and so does a deadlock.
package chare
