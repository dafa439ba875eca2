// Package rdma holds the decisions of the verbs transport that need no adapter:
// which port and GID to use, the attributes of a path, and the handshake that
// connects two queue pairs. It is pure Go, so that the launcher can diagnose a
// host and so that InfiniBand's rules can be tested where there is no InfiniBand.
package rdma

import (
	"fmt"
	"net/netip"
)

// Link is the kind of network behind a port.
type Link uint8

// The kinds of link. Only the first two offer what the verbs transport needs.
const (
	InfiniBand Link = iota
	RoCE
	IWARP
	OtherLink // EFA, usNIC
)

func (l Link) String() string {
	return name(l, "InfiniBand", "RoCE", "iWARP", "vendor-specific")
}

// State is a port's logical state, numbered as enum ibv_port_state.
type State uint8

// The states that get advice of their own.
const (
	Down        State = 1
	Initialized State = 2
	Armed       State = 3
	Active      State = 4
)

func (s State) String() string {
	return name(s, "in no state", "down", "initializing", "armed", "active", "deferring")
}

// GIDType is numbered as enum ibv_gid_type.
type GIDType uint8

// The types of GID.
const (
	GIDInfiniBand GIDType = iota
	GIDRoCEv1
	GIDRoCEv2
)

func (t GIDType) String() string { return name(t, "InfiniBand", "RoCE v1", "RoCE v2") }

func name[T ~uint8](v T, names ...string) string {
	if int(v) < len(names) {
		return names[v]
	}
	return fmt.Sprintf("unknown (%d)", uint8(v))
}

// GID is one valid entry of a port's GID table.
type GID struct {
	Index     int
	Type      GIDType
	Raw       [16]byte
	Interface string // the network interface of a RoCE entry
}

func (g GID) addr() netip.Addr { return netip.AddrFrom16(g.Raw).Unmap() }

func (g GID) String() string {
	s := fmt.Sprintf("GID %d %s (%s", g.Index, g.addr(), g.Type)
	if g.Interface != "" {
		s += " on " + g.Interface
	}
	return s + ")"
}

// Port describes one port of an adapter.
type Port struct {
	Device string
	Number int
	Link   Link
	State  State
	LID    uint16
	Gbps   float64
	GIDs   []GID
	PKeys  []PKey // of an InfiniBand port
	CPUs   string // see NearCPUs
	// TrafficClass is the one that the system has set for RoCE on this port, or 0.
	TrafficClass int
	// Inaccessible, if not nil, says why this process cannot open the adapter.
	Inaccessible error
}

func (p Port) String() string { return fmt.Sprintf("%s port %d", p.Device, p.Number) }
