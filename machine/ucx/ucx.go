//go:build ucx

package ucx

/*
#cgo CFLAGS: -I${SRCDIR}/../../internal/transport/fabric
#cgo LDFLAGS: -lucp -lucs -lucm -ldl
#cgo noescape worker_post
#cgo nocallback worker_post
#cgo noescape worker_poll
#cgo nocallback worker_poll
#include <stdlib.h>
#include "worker.h"
*/
import "C"

import (
	"errors"
	"fmt"
	"math"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"unsafe"

	"github.com/charmgo-hpc/charmgo/internal/transport/fabric"
	"github.com/charmgo-hpc/charmgo/internal/transport/rdma"
	"github.com/charmgo-hpc/charmgo/machine"
	"github.com/charmgo-hpc/charmgo/mempool"
)

// Ops are outside Go's heap, so their pointers can pass to and from C as integers.
var _ [C.sizeof_struct_op]byte = [unsafe.Sizeof(fabric.Op{})]byte{}

func addresses(ops []*fabric.Op) *C.uintptr_t {
	return (*C.uintptr_t)(unsafe.Pointer(unsafe.SliceData(ops)))
}

type library struct {
	w      *C.struct_worker
	chosen []string // the settings that prefer changed
	traits fabric.Traits
}

// Open starts a UCP worker.
func Open(env machine.Env) (machine.Device, error) {
	var l *library
	err := fabric.OnFreePort(env, func(port int) error {
		l = &library{w: (*C.struct_worker)(C.calloc(1, C.sizeof_struct_worker))}
		if err := fabric.Guard(func() error { return l.open(env, port) }); err != nil {
			return errors.Join(fmt.Errorf("%w; `ucx_info -d` lists the transports that UCX_TLS and UCX_NET_DEVICES may name", err), l.Close())
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return fabric.NewDevice(env, l)
}

func (l *library) open(env machine.Env, port int) error {
	ports := rdma.Scan(os.DirFS("/"))
	l.traits = fabric.Traits{
		Name: "ucx", Can: machine.CanRead | machine.CanWrite, Pins: len(ports) > 0,
		MaxTransfer: math.MaxInt, MaxReceives: math.MaxInt, TagMask: math.MaxUint64,
	}
	var config *C.ucp_config_t
	if err := check("ucp_config_read", C.ucp_config_read(nil, nil, &config)); err != nil {
		return err
	}
	defer C.ucp_config_release(config)

	// Only in this mode are UCX's atomics atomic against the target's own.
	mode, err := l.prefer(config, "ATOMIC_MODE", "cpu")
	// Its newer protocols, the default from 1.16, have none for endpoints that report a lost peer.
	if strings.EqualFold(mode, "cpu") && olderThan(16) && os.Getenv("UCX_PROTO_ENABLE") == "" {
		l.traits.Can |= machine.CanAtomics
	}
	if err == nil && fabric.ListenIP(env).IsLoopback() {
		devices := "lo" // a one-host job listens on no other interface
		for _, p := range ports {
			devices += fmt.Sprintf(",%s:%d", p.Device, p.Number)
		}
		_, err = l.prefer(config, "WARN_INVALID_CONFIG", "n") // one of those ports may be down
		if err == nil {
			_, err = l.prefer(config, "NET_DEVICES", devices)
		}
	}
	if err == nil && len(ports) > 0 && os.Getenv(envOrdering) == "" && os.Getenv("UCX_PCI_RELAXED_ORDERING") == "" {
		// UCX asks for it only on some processors. It is safe because nothing polls memory.
		err = os.Setenv(envOrdering, relaxedOrdering())
		defer os.Unsetenv(envOrdering) // a child may have another release
	}
	if err == nil && port != 0 {
		// Not through config, where releases of UCX differ in the setting's name.
		err = os.Setenv("UCX_TCP_PORT_RANGE", strconv.Itoa(port))
		defer os.Unsetenv("UCX_TCP_PORT_RANGE") // a child must not ask for the same port
	}
	if err != nil {
		return err
	}
	status := C.worker_open(l.w, config, C.int(env.Size), C.int(port))
	if status == C.UCS_ERR_BUSY && port != 0 {
		return syscall.EADDRINUSE
	}
	if err := check("starting UCX", status); err != nil {
		if status == C.UCS_ERR_IO_ERROR && len(ports) > 0 && olderThan(17) {
			return fmt.Errorf("%w; an adapter with no shared receive queue, such as Intel's E810, needs UCX 1.19 or +transport ofi", err)
		}
		return err
	}

	var address *C.ucp_address_t
	var size C.size_t
	if err := check("ucp_worker_get_address", C.ucp_worker_get_address(l.w.ucp, &address, &size)); err != nil {
		return err
	}
	defer C.ucp_worker_release_address(l.w.ucp, address)
	l.traits.Card = C.GoBytes(unsafe.Pointer(address), C.int(size))

	transports := l.transports()
	l.traits.Description = l.describe(transports)
	l.traits.OverSockets = !slices.ContainsFunc(transports, usesAdapter.MatchString)

	var fd C.int
	err = check("ucp_worker_get_efd", C.ucp_worker_get_efd(l.w.ucp, &fd))
	l.traits.FD = int(fd)
	return err
}

const envOrdering = "UCX_IB_PCI_RELAXED_ORDERING"

// relaxedOrdering returns the value that asks for it, and does not insist.
func relaxedOrdering() string {
	if olderThan(15) {
		return "on"
	}
	return "try"
}

// olderThan reports whether the library that is loaded came before UCX 1.release.
func olderThan(release C.unsigned) bool {
	var major, minor, patch C.unsigned
	C.ucp_get_version(&major, &minor, &patch)
	return major == 1 && minor < release
}

var usesAdapter = regexp.MustCompile(`^(rc|dc|ud|srd|ugni|gga)`)

// transports lists the worker's, each with its device, as in rc_verbs/mlx5_0:1.
func (l *library) transports() (transports []string) {
	text := C.worker_resources(l.w)
	defer C.free(unsafe.Pointer(text))
	for line := range strings.Lines(C.GoString(text)) {
		if words := strings.Fields(line); len(words) > 2 && words[1] == "resource" {
			transports = append(transports, words[len(words)-1])
		}
	}
	return transports
}

func (l *library) describe(transports []string) string {
	return fmt.Sprintf("UCX: %s\nAPI: %d.%d\ntransports: %s\nvariables: %s\n",
		C.GoString(C.ucp_get_version_string()), C.UCP_API_MAJOR, C.UCP_API_MINOR,
		strings.Join(transports, " "), fabric.Variables([]string{"UCX_"}, l.chosen...))
}

// prefer changes a setting unless the environment has it, and returns its value.
func (l *library) prefer(config *C.ucp_config_t, name, value string) (string, error) {
	if given, ok := os.LookupEnv("UCX_" + name); ok {
		return given, nil
	}
	l.chosen = append(l.chosen, "UCX_"+name+"="+value)
	cName, cValue := C.CString(name), C.CString(value)
	defer C.free(unsafe.Pointer(cName))
	defer C.free(unsafe.Pointer(cValue))
	return value, check("setting UCX_"+name, C.ucp_config_modify(config, cName, cValue))
}

func check(doing string, status C.ucs_status_t) error {
	if status == C.UCS_OK {
		return nil
	}
	return fmt.Errorf("%s: UCX status %d (%s)", doing, status, C.GoString(C.ucs_status_string(status)))
}

func (l *library) Traits() fabric.Traits { return l.traits }

func (l *library) Connect(peer int, card []byte) error {
	return fabric.Guard(func() error {
		return check("ucp_ep_create", C.worker_connect(l.w, C.int(peer), unsafe.Pointer(&card[0])))
	})
}

func (l *library) Register(mem []byte, access mempool.Access) (keys mempool.Registration, end func() error, err error) {
	prot := C.unsigned(C.UCP_MEM_MAP_PROT_LOCAL_READ | C.UCP_MEM_MAP_PROT_LOCAL_WRITE)
	if access&(mempool.RemoteRead|mempool.RemoteAtomic) != 0 {
		prot |= C.UCP_MEM_MAP_PROT_REMOTE_READ
	}
	if access&(mempool.RemoteWrite|mempool.RemoteAtomic) != 0 {
		prot |= C.UCP_MEM_MAP_PROT_REMOTE_WRITE
	}
	addr, size := C.uintptr_t(fabric.Address(mem)), C.size_t(len(mem))
	var memh C.ucp_mem_h
	if err := check("ucp_mem_map", C.worker_map(l.w, addr, size, prot, &memh)); err != nil {
		if rdma.Memlock() != rdma.Unlimited { // UCX reports the limit as an I/O error
			err = fmt.Errorf("%w: %w", err, syscall.ENOMEM)
		}
		return keys, nil, err
	}
	end = func() error { return check("ucp_mem_unmap", C.worker_unmap(l.w, memh, addr, size)) }
	if access != 0 {
		keys.Remote, err = l.pack(memh)
		if err != nil {
			return keys, nil, errors.Join(err, end())
		}
	}
	return keys, end, nil
}

func (l *library) pack(memh C.ucp_mem_h) ([]byte, error) {
	var key unsafe.Pointer
	var size C.size_t
	if err := check("ucp_rkey_pack", C.ucp_rkey_pack(l.w.context, memh, &key, &size)); err != nil {
		return nil, err
	}
	defer C.ucp_rkey_buffer_release(key)
	if size > machine.MaxKey {
		return nil, fmt.Errorf("UCX's remote keys have %d bytes, above the %d that fit: name fewer devices in UCX_NET_DEVICES", size, machine.MaxKey)
	}
	return C.GoBytes(key, C.int(size)), nil
}

func (l *library) Post(ops []*fabric.Op) (left int) {
	C.worker_post(l.w, addresses(ops), C.int(len(ops)))
	return 0
}

func (l *library) Poll(done []*fabric.Op) (n int, active bool, err error) {
	p := C.worker_poll(l.w, addresses(done), C.int(len(done)))
	if p.lost_peer >= 0 {
		err = &machine.PeerError{Peer: int(p.lost_peer), Err: check("the endpoint failed", p.lost_status)}
	}
	return int(p.n), p.active != 0, err
}

func (l *library) Explain(op *fabric.Op) error {
	return check("a request failed", C.ucs_status_t(op.Status))
}

func (l *library) Arm() bool {
	return C.worker_arm(l.w) != 0
}

func (l *library) Stop(all []fabric.Op) error {
	C.worker_stop(l.w, (*C.struct_op)(unsafe.Pointer(unsafe.SliceData(all))), C.int(len(all)))
	return nil
}

func (l *library) Close() error {
	C.worker_close(l.w)
	return nil
}
