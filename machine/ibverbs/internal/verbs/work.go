//go:build ibverbs

package verbs

/*
#cgo LDFLAGS: -libverbs
#cgo noescape post_requests
#cgo nocallback post_requests
#cgo noescape refill_and_poll
#cgo nocallback refill_and_poll
#include "batch.h"
*/
import "C"

import (
	"fmt"
	"syscall"
	"unsafe"
)

// MaxBatch is the most completions that one Poll returns.
const MaxBatch = C.max_batch

// Opcode is the operation of a Request.
type Opcode uint32

// The operations.
const (
	Send           Opcode = C.IBV_WR_SEND
	Write          Opcode = C.IBV_WR_RDMA_WRITE
	WriteImmediate Opcode = C.IBV_WR_RDMA_WRITE_WITH_IMM
	Read           Opcode = C.IBV_WR_RDMA_READ
	FetchAdd       Opcode = C.IBV_WR_ATOMIC_FETCH_AND_ADD
	CompareSwap    Opcode = C.IBV_WR_ATOMIC_CMP_AND_SWP
)

// The flags of a Request.
const (
	Signaled = C.IBV_SEND_SIGNALED
	Inline   = C.IBV_SEND_INLINE
)

// Request is a work request for a send queue.
type Request struct {
	QP                 Handle
	ID, Addr, Remote   uint64
	CompareAdd, Swap   uint64
	Length, LKey, RKey uint32
	Opcode             Opcode
	Flags              uint32
}

// Receive is a work request for a receive queue.
type Receive struct {
	QP           Handle // 0 for the shared queue
	ID, Addr     uint64
	Length, LKey uint32
}

// Completion is a work completion. Only ID and QPN are valid if Err is not nil.
type Completion struct {
	ID                     uint64
	Status, vendor, opcode uint32
	Length, QPN            uint32
}

// The three are passed to C as they are, so neither side may grow alone.
var (
	_ [C.sizeof_struct_request]byte    = [unsafe.Sizeof(Request{})]byte{}
	_ [C.sizeof_struct_receive]byte    = [unsafe.Sizeof(Receive{})]byte{}
	_ [C.sizeof_struct_completion]byte = [unsafe.Sizeof(Completion{})]byte{}
)

// Received reports whether c is of a receive.
func (c *Completion) Received() bool { return c.opcode&C.IBV_WC_RECV != 0 }

// Written reports whether a receive was consumed by a write with an immediate.
func (c *Completion) Written() bool { return c.opcode == C.IBV_WC_RECV_RDMA_WITH_IMM }

// Flushed reports whether c only says that its queue pair had stopped.
func (c *Completion) Flushed() bool { return c.Status == C.IBV_WC_WR_FLUSH_ERR }

// Err describes the status of a failed completion.
func (c *Completion) Err() error {
	if c.Status == C.IBV_WC_SUCCESS {
		return nil
	}
	return fmt.Errorf("completion status %d (%s), vendor error %#x", c.Status, C.GoString(C.ibv_wc_status_str(c.Status)), c.vendor)
}

// Post posts requests, in order.
func (a *Adapter) Post(requests []Request) error {
	first := (*C.struct_request)(unsafe.Pointer(unsafe.SliceData(requests)))
	return check("ibv_post_send", C.post_requests(first, C.int(len(requests))))
}

// Poll posts refill, then fills out with completions.
func (a *Adapter) Poll(refill []Receive, out []Completion) (int, error) {
	first := (*C.struct_receive)(unsafe.Pointer(unsafe.SliceData(refill)))
	room := (*C.struct_completion)(unsafe.Pointer(unsafe.SliceData(out)))
	n := C.refill_and_poll(a.srq, first, C.int(len(refill)), a.cq, room, C.int(len(out)))
	if n < 0 {
		return 0, check("posting receives, or ibv_poll_cq", -n)
	}
	return int(n), nil
}

// PostDatagram sends to the datagram queue pair qpn behind to.
func (*Adapter) PostDatagram(r Request, to AH, qpn uint32) error {
	return check("ibv_post_send", C.post_datagram(*(*C.struct_request)(unsafe.Pointer(&r)), to.ah, C.uint32_t(qpn), qkey))
}

// check turns the result of a call that returns an errno into an error.
func check(call string, errno C.int) error {
	if errno == 0 {
		return nil
	}
	return fmt.Errorf("%s: %w", call, syscall.Errno(max(errno, -errno)))
}

// failed is the error of a call that returned NULL, with or without setting errno.
func failed(call string, errno error) error {
	if errno == nil {
		return fmt.Errorf("%s failed", call)
	}
	return fmt.Errorf("%s: %w", call, errno)
}
