//go:build ofi

package ofi

import (
	"cmp"
	"io/fs"
	"net"
	"net/netip"
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/transport/fabric"
	"github.com/charmgo-hpc/charmgo/internal/transport/rdma"
	"github.com/charmgo-hpc/charmgo/machine"
)

// A domain is one of a provider's ways into the network.
type domain struct {
	name    string
	adapter string // its name in sysfs
	kind    string // the fabric, and the type and speed of the link
	down    bool
	ip      netip.Addr // if it is addressed so
}

// usualDomain returns the index of the domain with the address ip, or else of the first that is up.
func usualDomain(domains []domain, ip netip.Addr) int {
	for _, suits := range []func(domain) bool{
		func(d domain) bool { return d.ip == ip },
		func(d domain) bool { return d.ip.IsLoopback() && ip.IsLoopback() },
		func(d domain) bool { return !d.down },
	} {
		if i := slices.IndexFunc(domains, suits); i >= 0 {
			return i
		}
	}
	return 0
}

// nearDomain returns the index of this process's share of the domains that are like the usual
// one. Others may lead to another network, where its peers are not.
func nearDomain(domains []domain, env machine.Env, root fs.FS, subnets []netip.Prefix) int {
	first := usualDomain(domains, fabric.ListenIP(env))
	usual := domains[first]
	like := []int{first}
	for i, d := range domains {
		reaches := !d.ip.IsValid() && !usual.ip.IsValid() ||
			slices.ContainsFunc(subnets, func(s netip.Prefix) bool { return s.Contains(d.ip) && s.Contains(usual.ip) })
		repeats := slices.ContainsFunc(like, func(j int) bool { return domains[j].adapter == d.adapter })
		if reaches && !repeats && !d.down && d.kind == usual.kind {
			like = append(like, i)
		}
	}
	var cpus []string
	for _, i := range like {
		adapter := domains[i].adapter
		cpus = append(cpus, cmp.Or(rdma.NearCPUs(root, "infiniband", adapter), rdma.NearCPUs(root, "cxi", adapter)))
	}
	return like[rdma.Share(cpus, env.LocalCPUs, env.LocalRank)[0]]
}

// localSubnets leaves out link-local ones, which have one prefix on every network.
func localSubnets() (subnets []netip.Prefix) {
	addresses, _ := net.InterfaceAddrs() // without them, the usual domain serves
	for _, a := range addresses {
		if s, err := netip.ParsePrefix(a.String()); err == nil && !s.Addr().IsLinkLocalUnicast() {
			subnets = append(subnets, s)
		}
	}
	return subnets
}
