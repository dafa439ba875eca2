package rdma

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// ErrNoDevice reports that the host has no RDMA adapter at all, as opposed to one
// that is present but unusable.
var ErrNoDevice = errors.New("this host has no RDMA adapter: load the adapter's driver and ib_uverbs (ibv_devices should list it), or use +transport tcp")

// AnyGID as Wish.GIDIndex leaves the choice of GID to Choose.
const AnyGID = -1

// Wish narrows the choice of port and GID.
type Wish struct {
	Device   string // "" for any
	Port     int    // 0 for any
	GIDIndex int
}

// Choice is a usable port and the GID to use on it.
type Choice struct {
	Port Port
	GID  GID
}

// Choose picks among the usable ports that wish allows: InfiniBand before RoCE,
// then the fastest, then the first by name, so that like hosts choose alike. If
// there is none, the error says what is wrong with each port.
func Choose(ports []Port, wish Wish) (Choice, error) {
	if len(ports) == 0 {
		return Choice{}, ErrNoDevice
	}
	var usable []Choice
	var all, faults []string
	for _, p := range ports {
		all = append(all, p.String())
		if wish.Device != "" && wish.Device != p.Device || wish.Port != 0 && wish.Port != p.Number {
			continue
		}
		gid, err := p.Usable(wish.GIDIndex)
		if err != nil {
			faults = append(faults, err.Error())
			continue
		}
		usable = append(usable, Choice{p, gid})
	}
	switch {
	case len(usable) > 0:
		return slices.MinFunc(usable, func(a, b Choice) int {
			return cmp.Or(
				cmp.Compare(a.Port.Link, b.Port.Link),
				cmp.Compare(b.Port.Gbps, a.Port.Gbps),
				cmp.Compare(a.Port.Device, b.Port.Device),
				cmp.Compare(a.Port.Number, b.Port.Number))
		}), nil
	case len(faults) > 0:
		return Choice{}, errors.New(strings.Join(faults, "; "))
	}
	return Choice{}, fmt.Errorf("no RDMA port matches %s; this host has %s", wish.options(), strings.Join(all, ", "))
}

func (w Wish) options() string {
	var given []string
	if w.Device != "" {
		given = append(given, "+ibv-device "+w.Device)
	}
	if w.Port != 0 {
		given = append(given, fmt.Sprint("+ibv-port ", w.Port))
	}
	return strings.Join(given, " ")
}

// Usable returns the GID to use on p, or an error that says what to fix.
func (p Port) Usable(gidIndex int) (GID, error) {
	switch {
	case p.Inaccessible != nil:
		return GID{}, fmt.Errorf("%s cannot be opened (%w): load ib_uverbs, install the adapter's provider (ibverbs-providers) and give this user or container access to /dev/infiniband", p.Device, p.Inaccessible)
	case p.Link != InfiniBand && p.Link != RoCE:
		return GID{}, fmt.Errorf("%s is %s, not InfiniBand or RoCE: use +transport ofi", p, p.Link)
	case p.Link == InfiniBand && (p.State == Initialized || p.State == Armed || p.State == Active && p.LID == 0):
		return GID{}, fmt.Errorf("%s has a link but is not configured (%s, LID %d): start a subnet manager, such as opensm", p, p.State, p.LID)
	case p.State != Active && p.Link == RoCE:
		return GID{}, fmt.Errorf("%s is %s: check the cable and bring its network interface up (rdma link show)", p, p.State)
	case p.State != Active:
		return GID{}, fmt.Errorf("%s is %s: check the cable and the switch port (ibstat)", p, p.State)
	case len(p.GIDs) == 0:
		return GID{}, fmt.Errorf("%s has no GID: give its network interface an IP address", p)
	case gidIndex == AnyGID:
		return slices.MinFunc(p.GIDs, func(a, b GID) int {
			return cmp.Or(cmp.Compare(a.rank(), b.rank()), cmp.Compare(a.Index, b.Index))
		}), nil
	}
	var valid []string
	for _, g := range p.GIDs {
		if g.Index == gidIndex {
			return g, nil
		}
		valid = append(valid, g.String())
	}
	return GID{}, fmt.Errorf("%s has no GID at +ibv-gid-index %d; it has %s", p, gidIndex, strings.Join(valid, ", "))
}

// rank orders GIDs by how far they are likely to reach; lower is better.
func (g GID) rank() int {
	switch addr := g.addr(); {
	case g.Type != GIDRoCEv2:
		return 3
	case addr.IsLinkLocalUnicast():
		return 2
	case addr.Is6():
		return 1
	}
	return 0
}
