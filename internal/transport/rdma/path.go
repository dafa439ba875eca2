package rdma

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"slices"
)

// Address is what a process publishes so that peers can connect to it.
type Address struct {
	GID     [16]byte
	Nonce   [8]byte // ties a handshake to this one device
	QPN     uint32  // of the datagram queue pair that answers handshakes
	LID     uint16
	MTU     uint16 // in bytes
	PKey    uint16
	Link    Link
	GIDType GIDType
	Global  bool  // the port demands a global route header
	Reads   uint8 // RDMA reads and atomics that it serves at once on one queue pair

	CoherentAtomics bool // its atomics are atomic against its processors'
}

// Marshal returns the wire form of a.
func (a Address) Marshal() []byte {
	b, _ := binary.Append(nil, binary.LittleEndian, a) // cannot fail: every field has a fixed size
	return b
}

// AddressSize is the length of the wire form.
var AddressSize = binary.Size(Address{})

// ParseAddress is the inverse of Marshal.
func ParseAddress(b []byte) (Address, error) {
	var a Address
	if n, err := binary.Decode(b, binary.LittleEndian, &a); err != nil || n != len(b) || !legalMTU(int(a.MTU)) {
		return Address{}, errors.New("malformed verbs address")
	}
	return a, nil
}

// Tuning holds the attributes that depend on the site rather than on the ports.
type Tuning struct {
	MTU          int // in bytes; 0 for the port's own
	ServiceLevel int
	TrafficClass int
	Timeout      int // an acknowledgement is awaited for 4.096 µs × 2^Timeout; 0 for the default
}

// defaultTimeout is about 1.07 s a try: long enough for a congested fabric.
const defaultTimeout = 18

// Check refuses a value that does not fit its queue-pair attribute.
func (t Tuning) Check() error {
	switch {
	case t.MTU != 0 && !legalMTU(t.MTU):
		return fmt.Errorf("+ibv-mtu %d: want 256, 512, 1024, 2048 or 4096", t.MTU)
	case t.ServiceLevel < 0 || t.ServiceLevel > 15:
		return fmt.Errorf("+ibv-sl %d: want 0 to 15", t.ServiceLevel)
	case t.TrafficClass < 0 || t.TrafficClass > 255:
		return fmt.Errorf("+ibv-traffic-class %d: want 0 to 255", t.TrafficClass)
	case t.Timeout < 0 || t.Timeout > 31:
		return fmt.Errorf("+ibv-timeout %d: want 1 to 31", t.Timeout)
	}
	return nil
}

// PortMTU returns the MTU to publish for a port whose active_mtu is code.
func (t Tuning) PortMTU(code int) (uint16, error) {
	active := 128 << code
	if t.MTU > active {
		return 0, fmt.Errorf("+ibv-mtu %d is above the port's active MTU of %d", t.MTU, active)
	}
	return uint16(cmp.Or(t.MTU, active)), nil
}

func legalMTU(n int) bool { return slices.Contains([]int{256, 512, 1024, 2048, 4096}, n) }

// Route holds the fields of struct ibv_ah_attr.
type Route struct {
	Port, ServiceLevel uint8
	DLID               uint16
	// The rest is the global route header.
	Global                            bool
	DGID                              [16]byte
	SGIDIndex, HopLimit, TrafficClass uint8
}

// Path holds the fields of struct ibv_qp_attr that take a reliable-connected
// queue pair to RTR and RTS, other than its peer's number and the sequence numbers.
type Path struct {
	Route
	MTU                          uint8 // enum ibv_mtu
	MaxReads, MaxDestReads       uint8
	Timeout, Retries             uint8
	MinRNRTimer, ReceiverRetries uint8
}

// Local is this process's end of every path.
type Local struct {
	Address
	Tuning         Tuning
	Port, GIDIndex int
	InitiatorReads int // max_qp_init_rd_atom
}

// PathTo returns the attributes of the path to remote, or says why there is none.
func (l Local) PathTo(remote Address) (Path, error) {
	if err := l.reaches(remote); err != nil {
		return Path{}, err
	}
	route := Route{Port: uint8(l.Port), ServiceLevel: uint8(l.Tuning.ServiceLevel)}
	if l.Link == InfiniBand {
		route.DLID = remote.LID
	}
	sameSubnet := [8]byte(l.GID[:8]) == [8]byte(remote.GID[:8])
	if l.Link == RoCE || l.Global || remote.Global || !sameSubnet {
		route.Global = true
		route.DGID = remote.GID
		route.SGIDIndex = uint8(l.GIDIndex)
		route.HopLimit = 64 // the IP time to live on RoCE v2
		route.TrafficClass = uint8(l.Tuning.TrafficClass)
	}
	return Path{
		Route: route,
		MTU:   uint8(bits.TrailingZeros16(min(l.MTU, remote.MTU)) - 7),
		// Asking for more reads at once than the responder serves is fatal to the pair.
		MaxReads:     uint8(min(l.InitiatorReads, int(remote.Reads))),
		MaxDestReads: l.Reads,
		Timeout:      uint8(cmp.Or(l.Tuning.Timeout, defaultTimeout)),
		Retries:      6, // Soft-RoCE takes 7 to mean for ever, and a dead peer would never be noticed
		MinRNRTimer:  8, // 0.16 ms
		// 7 is for ever: a receiver that has no buffer posted is busy, not dead.
		ReceiverRetries: 7,
	}, nil
}

func (l Local) reaches(remote Address) error {
	mine, theirs := GID{Raw: l.GID}.addr(), GID{Raw: remote.GID}.addr()
	switch {
	case l.Link != remote.Link:
		return fmt.Errorf("this port is %s and the peer's is %s: choose like ports with +ibv-device", l.Link, remote.Link)
	case l.GIDType != remote.GIDType || mine.Is4() != theirs.Is4():
		return fmt.Errorf("GID %s (%s) cannot reach the peer's %s (%s): choose like GIDs with +ibv-gid-index", mine, l.GIDType, theirs, remote.GIDType)
	}
	return checkPartitions(l.PKey, remote.PKey)
}
