//go:build ibverbs

package verbs

// #include <infiniband/verbs.h>
import "C"

import (
	"errors"
	"unsafe"

	"github.com/charmgo-hpc/charmgo/internal/transport/rdma"
)

// qkey admits datagrams. Its top bit is clear, as it must be without privileges.
const qkey = 0x43484152

// GRHBytes precede every datagram in its receive buffer.
const GRHBytes = 40

// QP is a queue pair.
type QP struct {
	Number      uint32
	InlineBytes int
	qp          *C.struct_ibv_qp
}

// Handle names a queue pair in a Request.
type Handle uint64

// Handle returns the name of q.
func (q *QP) Handle() Handle { return Handle(uintptr(unsafe.Pointer(q.qp))) }

func (a *Adapter) create(init C.struct_ibv_qp_init_attr) (*QP, error) {
	init.send_cq = a.cq
	init.recv_cq = a.cq
	init.cap.max_send_sge = 1
	qp, errno := C.ibv_create_qp(a.pd, &init)
	if qp == nil {
		return nil, failed("ibv_create_qp", errno)
	}
	return &QP{Number: uint32(qp.qp_num), InlineBytes: int(init.cap.max_inline_data), qp: qp}, nil
}

func (q *QP) move(state string, attr C.struct_ibv_qp_attr, mask C.int) error {
	return check("ibv_modify_qp to "+state, C.ibv_modify_qp(q.qp, &attr, C.IBV_QP_STATE|mask))
}

// CreateDatagram makes an unreliable datagram queue pair that is ready to send.
func (a *Adapter) CreateDatagram(sends, receives, pkeyIndex int) (*QP, error) {
	q, err := a.create(C.struct_ibv_qp_init_attr{
		qp_type: C.IBV_QPT_UD,
		cap:     C.struct_ibv_qp_cap{max_send_wr: C.uint32_t(sends), max_recv_wr: C.uint32_t(receives), max_recv_sge: 1},
	})
	if err != nil {
		return nil, err
	}
	err = q.move("INIT", C.struct_ibv_qp_attr{qp_state: C.IBV_QPS_INIT, port_num: a.port, pkey_index: C.uint16_t(pkeyIndex), qkey: qkey},
		C.IBV_QP_PKEY_INDEX|C.IBV_QP_PORT|C.IBV_QP_QKEY)
	if err == nil {
		err = q.move("RTR", C.struct_ibv_qp_attr{qp_state: C.IBV_QPS_RTR}, 0)
	}
	if err == nil {
		err = q.move("RTS", C.struct_ibv_qp_attr{qp_state: C.IBV_QPS_RTS}, C.IBV_QP_SQ_PSN)
	}
	if err != nil {
		return nil, errors.Join(err, a.Destroy(q))
	}
	return q, nil
}

// Shape describes a reliable queue pair.
type Shape struct {
	Sends, InlineBytes int
	Receives           int // 0 to use the shared queue
	PKeyIndex          int
}

// CreateReliable makes a reliable-connected queue pair, in the INIT state.
func (a *Adapter) CreateReliable(s Shape) (*QP, error) {
	q, err := a.create(C.struct_ibv_qp_init_attr{
		qp_type: C.IBV_QPT_RC,
		srq:     a.srq,
		cap: C.struct_ibv_qp_cap{
			max_send_wr: C.uint32_t(s.Sends), max_inline_data: C.uint32_t(s.InlineBytes),
			max_recv_wr: C.uint32_t(s.Receives), max_recv_sge: C.uint32_t(min(s.Receives, 1)),
		},
	})
	if err != nil {
		return nil, err
	}
	access := RemoteRead | RemoteWrite
	if a.Limits.Atomics {
		access |= RemoteAtomic
	}
	err = q.move("INIT", C.struct_ibv_qp_attr{qp_state: C.IBV_QPS_INIT, port_num: a.port, pkey_index: C.uint16_t(s.PKeyIndex), qp_access_flags: C.uint(access)},
		C.IBV_QP_PKEY_INDEX|C.IBV_QP_PORT|C.IBV_QP_ACCESS_FLAGS)
	if err != nil {
		return nil, errors.Join(err, a.Destroy(q))
	}
	return q, nil
}

// Connect takes a reliable queue pair through RTR to RTS.
func (*Adapter) Connect(q *QP, path rdma.Path, psn, remoteQPN, remotePSN uint32) error {
	err := q.move("RTR", C.struct_ibv_qp_attr{
		qp_state:           C.IBV_QPS_RTR,
		ah_attr:            route(path.Route),
		path_mtu:           uint32(path.MTU),
		dest_qp_num:        C.uint32_t(remoteQPN),
		rq_psn:             C.uint32_t(remotePSN),
		max_dest_rd_atomic: C.uint8_t(path.MaxDestReads),
		min_rnr_timer:      C.uint8_t(path.MinRNRTimer),
	}, C.IBV_QP_AV|C.IBV_QP_PATH_MTU|C.IBV_QP_DEST_QPN|C.IBV_QP_RQ_PSN|C.IBV_QP_MAX_DEST_RD_ATOMIC|C.IBV_QP_MIN_RNR_TIMER)
	if err != nil {
		return err
	}
	return q.move("RTS", C.struct_ibv_qp_attr{
		qp_state:      C.IBV_QPS_RTS,
		sq_psn:        C.uint32_t(psn),
		max_rd_atomic: C.uint8_t(path.MaxReads),
		retry_cnt:     C.uint8_t(path.Retries),
		rnr_retry:     C.uint8_t(path.ReceiverRetries),
		timeout:       C.uint8_t(path.Timeout),
	}, C.IBV_QP_SQ_PSN|C.IBV_QP_MAX_QP_RD_ATOMIC|C.IBV_QP_RETRY_CNT|C.IBV_QP_RNR_RETRY|C.IBV_QP_TIMEOUT)
}

// WritesInOrder reports whether the bytes of each write that arrives on q land in
// order, so that its last byte may be polled.
func (*Adapter) WritesInOrder(q *QP) bool {
	return C.ibv_query_qp_data_in_order(q.qp, C.IBV_WR_RDMA_WRITE, 0) == 1
}

// Destroy destroys q, abandoning its work and those of its completions not yet polled.
func (*Adapter) Destroy(q *QP) error { return check("ibv_destroy_qp", C.ibv_destroy_qp(q.qp)) }

func route(r rdma.Route) C.struct_ibv_ah_attr {
	attr := C.struct_ibv_ah_attr{dlid: C.uint16_t(r.DLID), sl: C.uint8_t(r.ServiceLevel), port_num: C.uint8_t(r.Port)}
	if r.Global {
		attr.is_global = 1
		attr.grh = C.struct_ibv_global_route{
			dgid:          r.DGID,
			sgid_index:    C.uint8_t(r.SGIDIndex),
			hop_limit:     C.uint8_t(r.HopLimit),
			traffic_class: C.uint8_t(r.TrafficClass),
		}
	}
	return attr
}

// AH is an address handle: the destination of datagrams.
type AH struct{ ah *C.struct_ibv_ah }

// CreateAH makes an address handle.
func (a *Adapter) CreateAH(r rdma.Route) (AH, error) {
	attr := route(r)
	ah, errno := C.ibv_create_ah(a.pd, &attr)
	if ah == nil {
		return AH{}, failed("ibv_create_ah", errno)
	}
	return AH{ah}, nil
}

// Close destroys h, which no unfinished request may use.
func (h AH) Close() error { return check("ibv_destroy_ah", C.ibv_destroy_ah(h.ah)) }
