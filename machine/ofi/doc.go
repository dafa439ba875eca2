// Package ofi is a [machine.Device] over a libfabric reliable datagram endpoint:
// tagged messages, reads, writes and atomics. It needs Linux, cgo and the build tag
// ofi. libfabric's own environment variables choose and tune its provider.
package ofi
