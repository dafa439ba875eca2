// Package verbs binds the part of libibverbs that the ibverbs device uses. It
// makes no decisions. It needs cgo and the build tag ibverbs.
//
// An Adapter has one completion queue, and at most one shared receive queue, which
// all of its queue pairs use. Work is posted and polled in batches, one cgo call each.
//
// Memory is named by address. Its owner keeps it mapped, or pinned, from Register
// until Deregister, and so C never holds a pointer that the collector may free.
package verbs
