//go:build ofi

package ofi

/*
#cgo CFLAGS: -I${SRCDIR}/../../internal/transport/fabric
#cgo LDFLAGS: -lfabric
#cgo noescape endpoint_post
#cgo nocallback endpoint_post
#cgo noescape endpoint_poll
#cgo nocallback endpoint_poll
#include <stdlib.h>
#include "endpoint.h"
*/
import "C"

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"math/rand/v2"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unsafe"

	"github.com/charmgo-hpc/charmgo/internal/transport/fabric"
	"github.com/charmgo-hpc/charmgo/machine"
	"github.com/charmgo-hpc/charmgo/mempool"
)

// Ops are outside Go's heap, so their pointers can pass to and from C as integers.
var _ [C.sizeof_struct_op]byte = [unsafe.Sizeof(fabric.Op{})]byte{}

func addresses(ops []*fabric.Op) *C.uintptr_t {
	return (*C.uintptr_t)(unsafe.Pointer(unsafe.SliceData(ops)))
}

type library struct {
	e      *C.struct_endpoint
	traits fabric.Traits
}

// Config overrides what [Open] would choose. Its zero value overrides nothing.
type Config struct {
	ConnectTimeout time.Duration // after which a peer that cannot be connected to is lost
	Provider       string        // the only one to consider, such as cxi
}

// Open opens an endpoint of the provider that libfabric ranks first.
func Open(env machine.Env, cfg Config) (machine.Device, error) {
	var l *library
	err := fabric.OnFreePort(env, func(port int) error {
		l = &library{e: (*C.struct_endpoint)(C.calloc(1, C.sizeof_struct_endpoint))}
		if err := l.open(env, port, cfg.Provider); err != nil {
			return errors.Join(fmt.Errorf("%w; `fi_info -t FI_EP_RDM` lists the providers that FI_PROVIDER may name", err), l.Close())
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	l.traits.ConnectTimeout = cmp.Or(cfg.ConnectTimeout, time.Minute)
	return fabric.NewDevice(env, l)
}

func (l *library) open(env machine.Env, port int, only string) error {
	err := errors.Join(
		// The cache learns of unmapped memory through libc, which Go does not
		// use. The pool keeps its registrations anyway.
		prefer("FI_MR_CACHE_MAX_COUNT", 0),
		// It sizes completion queues, and the default of 256 fits few jobs.
		prefer("FI_UNIVERSE_SIZE", max(env.Size, 16)),
		// One receive queue for all peers saves memory. Without it, RxM posts
		// receives to connections that it has just freed, and crashes.
		prefer("FI_OFI_RXM_USE_SRX", 1))
	if err != nil {
		return err
	}

	var name *C.char
	if only != "" {
		name = C.CString(only)
		defer C.free(unsafe.Pointer(name))
	}
	var list, withAtomics *C.struct_fi_info
	if err := check("no provider has reliable tagged messages and RMA", C.list_providers(name, 0, &list)); err != nil {
		return err
	}
	defer C.fi_freeinfo(list)
	provider, can := C.GoString(list.fabric_attr.prov_name), machine.CanRead|machine.CanWrite
	info := choose(list, fabric.ListenIP(env))
	// RxM has the target's processor apply atomics. An adapter's own need not be
	// atomic against the processor's.
	if strings.Contains(provider, "ofi_rxm") && C.list_providers(list.fabric_attr.prov_name, C.FI_ATOMIC, &withAtomics) == 0 {
		defer C.fi_freeinfo(withAtomics)
		info, can = choose(withAtomics, fabric.ListenIP(env)), can|machine.CanAtomics
	}

	if port != 0 && listensForTCP(provider) && source(info).IsValid() {
		// Both families have it at the same place.
		binary.BigEndian.PutUint16((*[2]byte)(unsafe.Pointer(&(*syscall.RawSockaddrInet4)(info.src_addr).Port))[:], uint16(port))
	}

	receives := int(info.rx_attr.size)
	depth := receives + max(env.Tuning.Tokens, int(info.tx_attr.size))
	if result := C.endpoint_open(l.e, info, C.int(env.Size), C.int(depth)); result != 0 {
		return check(provider+": "+C.GoString(l.e.call), result)
	}
	l.traits = fabric.Traits{
		Name: "ofi", Can: can, FD: int(l.e.fd), MaxReceives: receives,
		Card:        append([]byte(provider+"\n"), C.GoBytes(unsafe.Pointer(&l.e.name), C.int(l.e.name_size))...),
		MaxTransfer: int(min(info.ep_attr.max_msg_size, math.MaxInt)),
		TagMask:     math.MaxUint64 >> bits.LeadingZeros64(cmp.Or(uint64(info.ep_attr.mem_tag_format), math.MaxUint64)),
		Pins:        info.domain_attr.mr_mode&C.FI_MR_ALLOCATED != 0,
	}
	l.traits.Description = describe(l.e.info)
	env.Log.Debug().Str("provider", provider).Str("domain", C.GoString(info.domain_attr.name)).Msg("opened ofi")
	return nil
}

func describe(info *C.struct_fi_info) string {
	version := func(v C.uint32_t) string { return fmt.Sprintf("%d.%d", v>>16, v&0xffff) }
	return fmt.Sprintf("libfabric: %s\nAPI: %s\nprovider: %s %s\nfabric: %s\ndomain: %s\nvariables: %s\n",
		C.GoString(C.fi_tostr(unsafe.Pointer(info), C.FI_TYPE_VERSION)), version(info.fabric_attr.api_version),
		C.GoString(info.fabric_attr.prov_name), version(info.fabric_attr.prov_version),
		C.GoString(info.fabric_attr.name), C.GoString(info.domain_attr.name),
		fabric.Variables([]string{"FI_", "PSM2_", "PSM3_", "HFI_"}))
}

// listensForTCP is false for verbs, whose addresses look the same but have ports of their own kind.
func listensForTCP(provider string) bool {
	core, _, _ := strings.Cut(provider, ";")
	return core == "tcp" || core == "net" || core == "sockets"
}

// prefer sets a variable unless the environment has it.
func prefer(name string, value int) error {
	if _, ok := os.LookupEnv(name); ok {
		return nil
	}
	return os.Setenv(name, strconv.Itoa(value))
}

// choose returns the first provider's entry for the address ip, or else its first.
func choose(list *C.struct_fi_info, ip netip.Addr) *C.struct_fi_info {
	for info := list; info != nil; info = info.next {
		if C.GoString(info.fabric_attr.prov_name) == C.GoString(list.fabric_attr.prov_name) && source(info) == ip {
			return info
		}
	}
	return list
}

func source(info *C.struct_fi_info) netip.Addr {
	switch {
	case info.src_addr == nil:
	case info.addr_format == C.FI_SOCKADDR_IN:
		return netip.AddrFrom4((*syscall.RawSockaddrInet4)(info.src_addr).Addr)
	case info.addr_format == C.FI_SOCKADDR_IN6:
		return netip.AddrFrom16((*syscall.RawSockaddrInet6)(info.src_addr).Addr)
	}
	return netip.Addr{}
}

// check turns a negated error number into an error.
func check(doing string, result C.int) error {
	switch {
	case result >= 0:
		return nil
	case result == -C.FI_ENOMEM:
		return fmt.Errorf("%s: %w", doing, syscall.ENOMEM)
	case result == -C.FI_EADDRINUSE:
		return fmt.Errorf("%s: %w", doing, syscall.EADDRINUSE)
	}
	return fmt.Errorf("%s: libfabric error %d (%s)", doing, -result, C.GoString(C.fi_strerror(-result)))
}

func (l *library) Traits() fabric.Traits { return l.traits }

func (l *library) Connect(peer int, card []byte) error {
	ours, _, _ := strings.Cut(string(l.traits.Card), "\n")
	theirs, name, _ := strings.Cut(string(card), "\n")
	var padded [len(l.e.name)]byte // the provider takes an address's length on trust
	if theirs != ours || len(name) > len(padded) {
		return fmt.Errorf("this process uses the provider %q and the peer %q: choose one with FI_PROVIDER", ours, theirs)
	}
	copy(padded[:], name)
	return check("fi_av_insert", C.endpoint_connect(l.e, C.int(peer), unsafe.Pointer(&padded)))
}

func (l *library) Register(mem []byte, access mempool.Access) (mempool.Registration, func() error, error) {
	rights := C.uint64_t(C.FI_SEND | C.FI_RECV | C.FI_READ | C.FI_WRITE)
	if access&(mempool.RemoteRead|mempool.RemoteAtomic) != 0 {
		rights |= C.FI_REMOTE_READ
	}
	if access&(mempool.RemoteWrite|mempool.RemoteAtomic) != 0 {
		rights |= C.FI_REMOTE_WRITE
	}
	var r C.struct_region
	result := C.int(-C.FI_ENOKEY)
	for try := 0; try < 100 && result == -C.FI_ENOKEY; try++ { // until a random key is not in use
		key := rand.Uint64() >> (64 - 8*min(l.e.info.domain_attr.mr_key_size, 8))
		result = C.endpoint_register(l.e, C.uintptr_t(fabric.Address(mem)), C.size_t(len(mem)), rights, C.uint64_t(key), &r)
	}
	remote := binary.NativeEndian.AppendUint64(binary.NativeEndian.AppendUint64(nil, uint64(r.key.key)), uint64(r.key.base))
	end := func() error { return check("closing a memory region", C.region_close(r.mr)) }
	return mempool.Registration{Local: uint64(r.descriptor), Remote: remote}, end, check("fi_mr_reg", result)
}

func (l *library) Post(ops []*fabric.Op) (left int) {
	return int(C.endpoint_post(l.e, addresses(ops), C.int(len(ops))))
}

func (l *library) Poll(done []*fabric.Op) (n int, active bool, err error) {
	result := C.endpoint_poll(l.e, addresses(done), C.int(len(done)))
	return max(int(result), 0), false, check("fi_cq_read", result)
}

func (l *library) Explain(op *fabric.Op) error {
	return fmt.Errorf("%w, provider error %d", check("an operation failed", C.int(-op.Status)), op.Detail)
}

func (l *library) Arm() bool { return C.endpoint_arm(l.e) != 0 }

func (l *library) Stop([]fabric.Op) error {
	// Regions that are bound to the endpoint must close before it does.
	if l.e.info.domain_attr.mr_mode&C.FI_MR_ENDPOINT != 0 {
		return nil
	}
	return check("closing the endpoint", C.endpoint_stop(l.e))
}

func (l *library) Close() error { return check("closing libfabric", C.endpoint_close(l.e)) }
