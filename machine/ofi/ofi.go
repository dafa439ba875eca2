//go:build ofi

package ofi

/*
#cgo CFLAGS: -I${SRCDIR}/../../internal/transport/fabric
#cgo LDFLAGS: -lfabric -ldl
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
	"os"
	"slices"
	"strings"
	"syscall"
	"time"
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
	e      *C.struct_endpoint
	traits fabric.Traits
	drains bool // see Stop
}

// Config overrides what [Open] would choose. Its zero value overrides nothing.
type Config struct {
	ConnectTimeout time.Duration // after which a peer that cannot be connected to is lost
	Provider       string        // the only one to consider, such as cxi
}

// Open opens an endpoint of the provider that libfabric ranks first.
func Open(env machine.Env, cfg Config) (machine.Device, error) {
	l := &library{}
	err := fabric.OnFreePort(env, func(port int) error {
		if err := fabric.Guard(func() error { return l.open(env, port, cfg.Provider) }); err != nil {
			return fmt.Errorf("%w; `fi_info -t FI_EP_RDM` lists the providers that FI_PROVIDER may name", err)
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
	h := thisHost()
	if err := setAll(h.settings(env.Size)); err != nil {
		return err
	}
	var c catalog
	defer c.free()
	q, entries, err := c.best(fabric.ListenIP(env), only)
	if err != nil {
		return err
	}
	var domains []domain
	for _, info := range entries {
		domains = append(domains, domainOf(info))
	}
	chosen := usualDomain(domains, fabric.ListenIP(env))
	if habitsOf(q.provider).spreads {
		chosen = nearDomain(domains, env, h.root, localSubnets())
	}
	if drawback := h.drawback(q.provider, q.api); drawback != "" && env.Rank == 0 {
		env.Log.Warn().Msg(drawback)
	}

	if usesRxM(q.provider) && os.Getenv(envSharedQueue) == "" {
		// One receive queue for all peers saves memory. With the variable set, an adapter that has
		// no such queue is not listed, or does not open. So it is set only for this attempt.
		if err := os.Setenv(envSharedQueue, "1"); err != nil {
			return err
		}
		sharing, _ := c.list(q)
		i := slices.IndexFunc(sharing, func(info *C.struct_fi_info) bool { return domainOf(info) == domains[chosen] })
		err := errors.ErrUnsupported
		if i >= 0 {
			err = l.openEndpoint(env, q, sharing[i], port)
		}
		os.Unsetenv(envSharedQueue)
		if err == nil || errors.Is(err, syscall.ENOMEM) { // a queue for each peer would need more
			return err
		}
	}
	return l.openEndpoint(env, q, entries[chosen], port)
}

// openEndpoint leaves nothing open if it fails.
func (l *library) openEndpoint(env machine.Env, q query, info *C.struct_fi_info, port int) error {
	habits := habitsOf(q.provider)
	if port != 0 && habits.listens && source(info).IsValid() {
		// Both families have it at the same place.
		binary.BigEndian.PutUint16((*[2]byte)(unsafe.Pointer(&(*syscall.RawSockaddrInet4)(info.src_addr).Port))[:], uint16(port))
	}
	receives := int(info.rx_attr.size)
	depth := receives + max(env.Tuning.Tokens, int(info.tx_attr.size))
	l.e = (*C.struct_endpoint)(C.calloc(1, C.sizeof_struct_endpoint))
	if result := C.endpoint_open(l.e, info, C.int(env.Size), C.int(depth), C.bool(habits.signals)); result != 0 {
		return errors.Join(check(q.provider+": "+C.GoString(l.e.call), result), l.close())
	}

	l.drains = q.provider == "verbs;ofi_rxm" && os.Getenv(envSharedQueue) != "1"
	l.traits = fabric.Traits{
		Name: "ofi", Description: l.describe(q), Can: machine.CanRead | machine.CanWrite, FD: int(l.e.fd), MaxReceives: receives,
		Card:        append([]byte(q.provider+"\n"), C.GoBytes(unsafe.Pointer(&l.e.name), C.int(l.e.name_size))...),
		MaxTransfer: int(min(info.ep_attr.max_msg_size, math.MaxInt)),
		TagMask:     math.MaxUint64 >> bits.LeadingZeros64(cmp.Or(uint64(info.ep_attr.mem_tag_format), math.MaxUint64)),
		Pins:        info.domain_attr.mr_mode&C.FI_MR_ALLOCATED != 0,
		OverSockets: habits.sockets,
	}
	if q.caps&C.FI_ATOMIC != 0 {
		l.traits.Can |= machine.CanAtomics
	}
	env.Log.Debug().Str("provider", q.provider).Str("domain", domainOf(info).name).Stringer("api", q.api).Msg("opened ofi")
	return nil
}

func (l *library) describe(q query) string {
	info, idle := l.e.info, "sleeps"
	if l.e.fd < 0 {
		idle = "polls"
	}
	return fmt.Sprintf("libfabric: %s\nAPI: %v\nprovider: %s %v\nfabric: %s\ndomain: %s\nidle: %s\nvariables: %s\n",
		C.GoString(C.fi_tostr(unsafe.Pointer(info), C.FI_TYPE_VERSION)), q.api, q.provider, version(info.fabric_attr.prov_version),
		C.GoString(info.fabric_attr.name), domainOf(info).name, idle, fabric.Variables([]string{"FI_", "PSM2_", "PSM3_", "HFI_"}))
}

// check turns a negated error number into an error.
func check(doing string, result C.int) error {
	switch {
	case result >= 0:
		return nil
	case result == -C.FI_ENOMEM && rdma.Memlock() != rdma.Unlimited:
		return fmt.Errorf("%s: %w (the memlock limit is %d KiB: see `ulimit -l`)", doing, syscall.ENOMEM, rdma.Memlock()>>10)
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
	return fabric.Guard(func() error { // psm2 and psm3 claim signals here too
		return check("fi_av_insert", C.endpoint_connect(l.e, C.int(peer), unsafe.Pointer(&padded)))
	})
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
	// RxM frees a connection before it handles the arrivals that are left. With a receive queue
	// for each peer it then posts their buffers again, to what it has freed, and crashes.
	if l.drains {
		C.endpoint_drain(l.e)
	}
	return fabric.Guard(func() error { return check("closing the endpoint", C.endpoint_stop(l.e)) })
}

func (l *library) Close() error { return fabric.Guard(l.close) }

func (l *library) close() error { return check("closing libfabric", C.endpoint_close(l.e)) }
