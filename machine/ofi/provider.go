//go:build ofi

package ofi

/*
#include "endpoint.h"
*/
import "C"

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"unsafe"
)

// A version of libfabric's API is a major and a minor number of 16 bits each.
type version uint32

func versionOf(major, minor version) version { return major<<16 | minor }

func libraryVersion() version { return version(C.fi_version()) }

func (v version) String() string { return fmt.Sprintf("%d.%d", v>>16, v&0xffff) }

func (v version) previous() version {
	if v&0xffff == 0 {
		return versionOf(v>>16-1, 22) // the last of 1.x
	}
	return v - 1
}

// habits are what libfabric does not tell about a provider.
type habits struct {
	sockets bool // it has an entry for each address of the host
	listens bool // for TCP; the addresses of verbs look the same, but have ports of their own kind
	signals bool // its wait descriptor tells of arrivals; those of psm2 and psm3 exist, and do not
	spreads bool // it has a domain for each adapter, and leaves the choice to its user
}

func habitsOf(provider string) habits {
	switch coreOf(provider) {
	case "tcp", "net", "sockets":
		return habits{sockets: true, listens: true, signals: true}
	case "udp":
		return habits{sockets: true, signals: true}
	case "verbs", "cxi", "efa":
		return habits{signals: true, spreads: true}
	}
	return habits{}
}

// A query asks libfabric for the entries of a provider, or of all if that is empty.
type query struct {
	provider string
	api      version
	caps     C.uint64_t
}

// A catalog owns the answers to queries.
type catalog []*C.struct_fi_info

func (c *catalog) free() {
	for _, list := range *c {
		C.fi_freeinfo(list)
	}
}

func (c *catalog) list(q query) (entries []*C.struct_fi_info, err error) {
	var list *C.struct_fi_info
	name := C.CString(q.provider)
	defer C.free(unsafe.Pointer(name))
	if err := check("no provider has reliable tagged messages and RMA", C.list_providers(C.uint32_t(q.api), name, q.caps, &list)); err != nil {
		return nil, err
	}
	*c = append(*c, list)
	for info := list; info != nil; info = info.next {
		// A layer over the provider answers to its name too.
		if q.provider == "" || providerOf(info) == q.provider {
			entries = append(entries, info)
		}
	}
	return entries, nil
}

// best returns the entries of the provider that ranks first, and the query that got them.
// If only is not empty, it is that provider, alone or under a layer.
func (c *catalog) best(ip netip.Addr, only string) (query, []*C.struct_fi_info, error) {
	// libfabric passes over a provider whose API is older than the one asked for, as that of
	// cxi is in 1.22. So all are ranked under the oldest.
	q := query{api: versionOf(1, 9), caps: C.FI_REMOTE_COMM}
	entries, err := c.list(q)
	if err != nil {
		return q, nil, err
	}
	first := slices.IndexFunc(entries, func(info *C.struct_fi_info) bool { return only == "" || coreOf(providerOf(info)) == only })
	if first < 0 {
		return q, nil, fmt.Errorf("libfabric does not offer %s with reliable tagged messages and RMA", only)
	}
	entries = entries[first:][:1]
	q.provider = providerOf(entries[0])
	improve := func(better query) bool {
		found, _ := c.list(better)
		if len(found) > 0 {
			q, entries = better, found
		}
		return len(found) > 0
	}

	// Features hang on the version, such as the RDMA of EFA.
	api := min(versionOf(C.FI_MAJOR_VERSION, C.FI_MINOR_VERSION), libraryVersion())
	for api >= q.api && !improve(query{q.provider, api, q.caps}) {
		api = api.previous()
	}
	if ip.IsLoopback() && habitsOf(q.provider).sockets {
		improve(query{q.provider, q.api, C.FI_LOCAL_COMM}) // loopback is not remote
	}
	// RxM has the target's processor apply atomics. An adapter's own need not be
	// atomic against the processor's.
	if usesRxM(q.provider) {
		improve(query{q.provider, q.api, q.caps | C.FI_ATOMIC})
	}
	return q, entries, nil
}

func coreOf(provider string) string {
	core, _, _ := strings.Cut(provider, ";")
	return core
}

func usesRxM(provider string) bool { return strings.HasSuffix(provider, ";ofi_rxm") }

func providerOf(info *C.struct_fi_info) string { return C.GoString(info.fabric_attr.prov_name) }

func domainOf(info *C.struct_fi_info) domain {
	d := domain{name: C.GoString(info.domain_attr.name), kind: C.GoString(info.fabric_attr.name), ip: source(info)}
	d.adapter = d.name
	if nic := info.nic; nic != nil && nic.device_attr != nil && nic.device_attr.name != nil {
		d.adapter = C.GoString(nic.device_attr.name)
	}
	if nic := info.nic; nic != nil && nic.link_attr != nil {
		d.down = nic.link_attr.state == C.FI_LINK_DOWN
		d.kind += fmt.Sprint(" ", C.GoString(nic.link_attr.network_type), " ", nic.link_attr.speed)
	}
	return d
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
