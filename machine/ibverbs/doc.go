// Package ibverbs is the [machine.Device] for InfiniBand and RoCE, through
// rdma-core's libibverbs. It needs Linux, cgo and the build tag ibverbs.
//
// Each pair of processes that talk has a reliable-connected queue pair, set up on
// first use by a handshake over unreliable datagrams, and closed by another when
// there are too many. All of an adapter's queue pairs share one completion queue,
// and one receive queue where it offers that. Posts are held until Flush, which
// starts them in one cgo call, and only work that is not lazy asks for a completion.
// A process that has several adapters stripes large reads and writes over them.
package ibverbs
