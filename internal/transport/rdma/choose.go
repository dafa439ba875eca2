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

// Wish narrows the choice of port, GID and partition.
type Wish struct {
	Device   string // "" for any; several are separated by commas
	Port     int    // 0 for any
	GIDIndex int
	PKey     int // 0 for any
}

// Choice is a usable port, with the GID and the partition to use on it.
type Choice struct {
	Port Port
	GID  GID
	PKey PKey
}

// Choose returns the first of the [Candidates].
func Choose(ports []Port, wish Wish) (Choice, error) {
	choices, err := Candidates(ports, wish)
	if err != nil {
		return Choice{}, err
	}
	return choices[0], nil
}

// Candidates returns one port of each adapter that a host's processes may use: of those
// that wish names, in its order, or else the best and all that are like it.
func Candidates(ports []Port, wish Wish) ([]Choice, error) {
	if len(ports) == 0 {
		return nil, ErrNoDevice
	}
	var choices []Choice
	for name := range strings.SplitSeq(wish.Device, ",") {
		one := wish
		one.Device = strings.TrimSpace(name)
		if one.Device == "" && wish.Device != "" {
			return nil, fmt.Errorf("+ibv-device %q: want names with a comma between, as in mlx5_0,mlx5_1", wish.Device)
		}
		usable, err := rankPorts(ports, one)
		if err != nil {
			return nil, err
		}
		for _, c := range usable {
			taken := slices.ContainsFunc(choices, func(other Choice) bool { return other.Port.Device == c.Port.Device })
			if !taken && c.like(usable[0]) {
				choices = append(choices, c)
			}
		}
	}
	return choices, nil
}

// like reports whether c could stand in for other, if the network joins them.
func (c Choice) like(other Choice) bool {
	return c.Port.Link == other.Port.Link && c.Port.Gbps == other.Port.Gbps &&
		c.GID.rank() == other.GID.rank() && c.PKey.Value == other.PKey.Value
}

// rankPorts sorts the usable ports that wish allows: InfiniBand before RoCE, then the
// fastest, then by name, so that like hosts choose alike. If there is none, the error
// says what is wrong with each port.
func rankPorts(ports []Port, wish Wish) ([]Choice, error) {
	var usable []Choice
	var all, faults []string
	for _, p := range ports {
		all = append(all, p.String())
		if wish.Device != "" && wish.Device != p.Device || wish.Port != 0 && wish.Port != p.Number {
			continue
		}
		gid, err := p.Usable(wish.GIDIndex)
		var pkey PKey
		if err == nil {
			pkey, err = p.partition(wish.PKey)
		}
		if err != nil {
			faults = append(faults, err.Error())
			continue
		}
		usable = append(usable, Choice{p, gid, pkey})
	}
	switch {
	case len(usable) > 0:
		slices.SortFunc(usable, func(a, b Choice) int {
			return cmp.Or(
				cmp.Compare(a.Port.Link, b.Port.Link),
				cmp.Compare(b.Port.Gbps, a.Port.Gbps),
				cmp.Compare(a.Port.Device, b.Port.Device),
				cmp.Compare(a.Port.Number, b.Port.Number))
		})
		return usable, nil
	case len(faults) > 0:
		return nil, errors.New(strings.Join(faults, "; "))
	}
	return nil, fmt.Errorf("no RDMA port matches %s; this host has %s", wish.options(), strings.Join(all, ", "))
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
