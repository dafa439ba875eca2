// Package runtime runs one function on every PE of a job, with active messages
// and one-sided access to each other's memory. It is for library writers and for
// programs that need no chares. They start under charmrun like any other, and
// behave alike on every transport.
//
// # Waiting
//
// A PE is one scheduler, and a node is a process with one or more PEs. A PE runs
// handlers only while its body waits: in [PE.Barrier], [PE.Until], [PE.Yield],
// [Op.Wait] and the like. So the body and its handlers share variables without
// locks. Handlers must not wait.
//
// # Active messages
//
// [NewHandler] makes a [Handler]. [Handler.Send] sends it arguments, with or
// without a payload, to a [Target]. [Handler.Long] has the payload land in a
// region first.
//
// # Remote memory
//
// [Expose] and [Allocate] make a [Region], and [Allgather] or a message passes it
// on. [Region.Put], [Region.Get] and the atomic accesses return an [Op] at once.
// Wait for that, add it to a [Group], or ask for a [Completion] at either end.
//
// # Errors
//
// An access that is out of bounds, or whose region is gone, fails at its origin
// and touches no memory. Other mistakes abort: the whole job ends with one message
// that names the PE and the cause. So does a panic, and so does a deadlock.
package runtime
