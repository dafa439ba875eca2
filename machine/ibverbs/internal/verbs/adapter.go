//go:build ibverbs

package verbs

/*
#include <infiniband/verbs.h>

// cgo cannot call macros.
static int query_port(struct ibv_context *c, uint8_t port, struct ibv_port_attr *attr)
{
	return ibv_query_port(c, port, attr);
}

static struct ibv_mr *register_memory(struct ibv_pd *pd, uintptr_t addr, size_t n, unsigned access)
{
	return ibv_reg_mr(pd, (void *)addr, n, access);
}
*/
import "C"

import (
	"errors"
	"fmt"
	"unsafe"
)

// Limits are what an adapter and its port report.
type Limits struct {
	SendQueue, SharedQueue, CompletionQueue int // entries; SharedQueue is 0 if the adapter has none
	QueuePairs                              int
	ResponderReads, InitiatorReads          int // at once, on one queue pair
	MessageBytes                            int
	Atomics                                 bool // atomic among themselves
	CoherentAtomics                         bool // and against the processor's
	MTUCode                                 int  // enum ibv_mtu
	NeedsGRH                                bool
}

// Adapter is an open port with its protection domain and shared queues.
type Adapter struct {
	Limits  Limits
	Model   string // the PCI vendor and part, and the firmware
	port    C.uint8_t
	context *C.struct_ibv_context
	pd      *C.struct_ibv_pd
	channel *C.struct_ibv_comp_channel
	cq      *C.struct_ibv_cq
	srq     *C.struct_ibv_srq
}

// devices yields the adapters for which libibverbs has a provider.
func devices(yield func(name string, device *C.struct_ibv_device) bool) {
	var n C.int
	list := C.ibv_get_device_list(&n)
	if list == nil {
		return
	}
	defer C.ibv_free_device_list(list)
	for _, device := range unsafe.Slice(list, n) {
		if !yield(C.GoString(C.ibv_get_device_name(device)), device) {
			return
		}
	}
}

// Names lists the adapters for which libibverbs has a provider.
func Names() (names []string) {
	for name := range devices {
		names = append(names, name)
	}
	return names
}

// Open opens a port of the named adapter.
func Open(name string, port int) (*Adapter, error) {
	for found, device := range devices {
		if found != name {
			continue
		}
		context, errno := C.ibv_open_device(device)
		if context == nil {
			return nil, failed("ibv_open_device", errno)
		}
		a := &Adapter{context: context, port: C.uint8_t(port)}
		if err := a.query(); err != nil {
			return nil, errors.Join(err, a.Close())
		}
		a.pd, errno = C.ibv_alloc_pd(context)
		if a.pd == nil {
			return nil, errors.Join(failed("ibv_alloc_pd", errno), a.Close())
		}
		return a, nil
	}
	return nil, fmt.Errorf("libibverbs does not list %s", name)
}

func (a *Adapter) query() error {
	var device C.struct_ibv_device_attr
	var port C.struct_ibv_port_attr
	if err := check("ibv_query_device", C.ibv_query_device(a.context, &device)); err != nil {
		return err
	}
	if err := check("ibv_query_port", C.query_port(a.context, a.port, &port)); err != nil {
		return err
	}
	a.Limits = Limits{
		SendQueue:       int(device.max_qp_wr),
		QueuePairs:      int(device.max_qp),
		CompletionQueue: int(device.max_cqe),
		ResponderReads:  int(device.max_qp_rd_atom),
		InitiatorReads:  int(device.max_qp_init_rd_atom),
		MessageBytes:    int(port.max_msg_sz),
		Atomics:         device.atomic_cap != C.IBV_ATOMIC_NONE,
		CoherentAtomics: device.atomic_cap == C.IBV_ATOMIC_GLOB,
		MTUCode:         int(port.active_mtu),
		NeedsGRH:        port.flags&C.IBV_QPF_GRH_REQUIRED != 0,
	}
	if device.max_srq > 0 {
		a.Limits.SharedQueue = int(device.max_srq_wr)
	}
	a.Model = fmt.Sprintf("vendor %#x, part %d, firmware %s", device.vendor_id, device.vendor_part_id, C.GoString(&device.fw_ver[0]))
	return nil
}

// CreateQueues makes the completion queue and the shared receive queue unless receives is 0.
func (a *Adapter) CreateQueues(completions, receives int) (errno error) {
	a.channel, errno = C.ibv_create_comp_channel(a.context)
	if a.channel == nil {
		return failed("ibv_create_comp_channel", errno)
	}
	a.cq, errno = C.ibv_create_cq(a.context, C.int(completions), nil, a.channel, 0)
	if a.cq == nil {
		return failed("ibv_create_cq", errno)
	}
	if receives == 0 {
		return nil
	}
	init := C.struct_ibv_srq_init_attr{attr: C.struct_ibv_srq_attr{max_wr: C.uint32_t(receives), max_sge: 1}}
	a.srq, errno = C.ibv_create_srq(a.pd, &init)
	if a.srq == nil {
		return failed("ibv_create_srq", errno)
	}
	return nil
}

// Close releases the adapter. Its queue pairs, address handles and memory regions
// must have gone first.
func (a *Adapter) Close() error {
	var errs []error
	if a.srq != nil {
		errs = append(errs, check("ibv_destroy_srq", C.ibv_destroy_srq(a.srq)))
	}
	if a.cq != nil {
		errs = append(errs, check("ibv_destroy_cq", C.ibv_destroy_cq(a.cq)))
	}
	if a.channel != nil {
		errs = append(errs, check("ibv_destroy_comp_channel", C.ibv_destroy_comp_channel(a.channel)))
	}
	if a.pd != nil {
		errs = append(errs, check("ibv_dealloc_pd", C.ibv_dealloc_pd(a.pd)))
	}
	if result, errno := C.ibv_close_device(a.context); result != 0 {
		errs = append(errs, failed("ibv_close_device", errno))
	}
	return errors.Join(errs...)
}

// Access is a set of rights to a memory region. Local reads are always allowed.
type Access uint32

// The rights. RemoteWrite and RemoteAtomic need LocalWrite.
const (
	LocalWrite   Access = C.IBV_ACCESS_LOCAL_WRITE
	RemoteRead   Access = C.IBV_ACCESS_REMOTE_READ
	RemoteWrite  Access = C.IBV_ACCESS_REMOTE_WRITE
	RemoteAtomic Access = C.IBV_ACCESS_REMOTE_ATOMIC
	// Relaxed lets the adapter's writes to the region pass earlier ones. It is an
	// optional flag, which a kernel or an adapter that lacks it ignores.
	Relaxed Access = C.IBV_ACCESS_RELAXED_ORDERING
)

// MR is a registered memory region.
type MR struct {
	LKey, RKey uint32
	mr         *C.struct_ibv_mr
}

// Register registers n bytes at addr.
func (a *Adapter) Register(addr uint64, n int, access Access) (MR, error) {
	mr, errno := C.register_memory(a.pd, C.uintptr_t(addr), C.size_t(n), C.unsigned(access))
	if mr == nil {
		return MR{}, failed("ibv_reg_mr", errno)
	}
	return MR{LKey: uint32(mr.lkey), RKey: uint32(mr.rkey), mr: mr}, nil
}

// Deregister undoes Register.
func (a *Adapter) Deregister(m MR) error { return check("ibv_dereg_mr", C.ibv_dereg_mr(m.mr)) }
