// Package ucx is a [machine.Device] over UCX's UCP: tagged messages, put, get and
// atomics. It needs Linux, cgo and the build tag ucx. UCX's own environment
// variables choose and tune its transports.
package ucx
