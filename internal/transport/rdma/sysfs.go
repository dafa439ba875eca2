package rdma

import (
	"errors"
	"io/fs"
	"net/netip"
	"path"
	"strconv"
	"strings"
)

// Scan lists the RDMA ports that Linux shows under root, which is the root of the
// file system. It needs no library, and finds adapters that libibverbs passes
// over because their provider or device file is missing.
func Scan(root fs.FS) []Port {
	var ports []Port
	dirs, _ := fs.Glob(root, "sys/class/infiniband/*/ports/*") // the pattern is valid
	for _, dir := range dirs {
		adapter := path.Dir(path.Dir(dir))
		p := Port{
			Device: path.Base(adapter),
			Number: int(number(path.Base(dir))),
			Link:   link(read(root, adapter, "node_type"), read(root, dir, "link_layer")),
			State:  State(number(read(root, dir, "state"))),
			LID:    uint16(number(read(root, dir, "lid"))),
		}
		rate, _, _ := strings.Cut(read(root, dir, "rate"), " ")
		p.Gbps, _ = strconv.ParseFloat(rate, 64) // a port that is down may have no rate
		p.GIDs = scanGIDs(root, dir, p.Link)
		p.CPUs = NearCPUs(root, "infiniband", p.Device)
		switch p.Link {
		case InfiniBand:
			p.PKeys = scanPKeys(root, dir)
		case RoCE:
			p.TrafficClass = trafficClass(root, p.Device, path.Base(dir))
		}
		p.Inaccessible = access(root, p.Device)
		ports = append(ports, p)
	}
	return ports
}

// read returns an attribute, or "" if the kernel refuses it, as it does for those
// of an unused GID.
func read(root fs.FS, elem ...string) string {
	b, _ := fs.ReadFile(root, path.Join(elem...))
	return strings.TrimSpace(string(b))
}

// number reads "7", "0x1f" and "4: ACTIVE".
func number(s string) uint64 {
	s, _, _ = strings.Cut(s, ":")
	n, _ := strconv.ParseUint(s, 0, 32)
	return n
}

func link(nodeType, layer string) Link {
	const channelAdapter, rnic = 1, 4
	switch n := number(nodeType); {
	case n == rnic:
		return IWARP
	case n != channelAdapter:
		return OtherLink
	case layer == "Ethernet":
		return RoCE
	}
	return InfiniBand
}

// longestGap ends the reading of a port's table, where each entry may cost a call of the
// firmware. The lowest entries are filled first, so nothing follows a long gap.
const longestGap = 16

func scanGIDs(root fs.FS, dir string, link Link) []GID {
	var gids []GID
	// Verbs addresses 256 entries. A container may see nothing at first.
	for i := 0; i < 256 && (gids == nil || i <= gids[len(gids)-1].Index+longestGap); i++ {
		index := strconv.Itoa(i)
		addr, err := netip.ParseAddr(read(root, dir, "gids", index))
		raw := addr.As16()
		// An unused InfiniBand entry keeps the subnet prefix.
		if err != nil || addr.IsUnspecified() || link == InfiniBand && [8]byte(raw[8:]) == [8]byte{} {
			continue
		}
		gid := GID{Index: i, Raw: raw}
		if link == RoCE {
			gid.Type, gid.Interface = GIDRoCEv1, read(root, dir, "gid_attrs/ndevs", index)
			if read(root, dir, "gid_attrs/types", index) == "RoCE v2" {
				gid.Type = GIDRoCEv2
			}
		}
		gids = append(gids, gid)
	}
	return gids
}

func scanPKeys(root fs.FS, dir string) []PKey {
	var keys []PKey
	for i, last := 0, 0; i <= last+longestGap; i++ {
		if value := uint16(number(read(root, dir, "pkeys", strconv.Itoa(i)))); value&^fullMember != 0 {
			keys = append(keys, PKey{i, value})
			last = i
		}
	}
	return keys
}

// trafficClass reads the two places in which a site names its lossless class: the one that
// NVIDIA's driver forces on all traffic, and the default of the kernel's connection manager.
func trafficClass(root fs.FS, device, port string) int {
	for line := range strings.Lines(read(root, "sys/class/infiniband", device, "tc", port, "traffic_class")) {
		if class, ok := strings.CutPrefix(strings.TrimSpace(line), "Global tclass="); ok && number(class) > 0 {
			return int(number(class))
		}
	}
	return int(number(read(root, "sys/kernel/config/rdma_cm", device, "ports", port, "default_roce_tos")))
}

// access checks that the adapter's device file can be opened.
func access(root fs.FS, device string) error {
	dirs, _ := fs.Glob(root, "sys/class/infiniband_verbs/uverbs*") // the pattern is valid
	for _, dir := range dirs {
		if read(root, dir, "ibdev") != device {
			continue
		}
		f, err := root.Open("dev/infiniband/" + path.Base(dir))
		if err != nil {
			return err
		}
		return f.Close()
	}
	return errors.New("it has no uverbs device")
}
