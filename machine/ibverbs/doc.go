// Package ibverbs is the [machine.Device] for InfiniBand and RoCE, through
// rdma-core's libibverbs. It needs Linux, cgo and the build tag ibverbs.
//
// Each pair of processes that talk has a reliable-connected queue pair, set up on
// first use by a handshake over unreliable datagrams. All of a process's queue
// pairs share one receive queue and one completion queue. Posts are held until
// Flush, which starts them in one cgo call, and only work that is not lazy asks
// for a completion.
package ibverbs
