package rdma

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"strings"
)

// comfortableMemlock holds the default queues and some large messages in flight.
const comfortableMemlock = 256 << 20

// A Host is what Diagnose judges.
type Host struct {
	OS          string // as runtime.GOOS
	Ports       []Port
	OFIAdapters []OFIAdapter
	Providers   bool // libibverbs has some to load
	Memlock     int64
	exempt      bool // from Memlock
}

// ThisHost examines the host that it runs on.
func ThisHost() Host { return HostAt(os.DirFS("/")) }

// HostAt is like ThisHost, but takes root for the root of the file system.
func HostAt(root fs.FS) Host {
	ports := Scan(root)
	return Host{OS: runtime.GOOS, Ports: ports, OFIAdapters: scanOFI(root, ports), Providers: hasProviders(root, os.Getenv), Memlock: Memlock(), exempt: hasIPCLock(root)}
}

// hasProviders looks where libibverbs does. Only the library can match a provider
// to an adapter, but they are installed all together or not at all.
func hasProviders(root fs.FS, getenv func(string) string) bool {
	return getenv("RDMAV_DRIVERS") != "" || getenv("IBV_DRIVERS") != "" ||
		slices.ContainsFunc([]string{"etc", "usr/etc", "usr/local/etc"}, func(etc string) bool {
			files, _ := fs.ReadDir(root, etc+"/libibverbs.d")
			return len(files) > 0
		})
}

// Describe returns a line for each port and one for the memlock limit. With gids,
// each port's GIDs and partitions follow it.
func (h Host) Describe(gids bool) string {
	var b strings.Builder
	if len(h.Ports) == 0 && len(h.OFIAdapters) == 0 {
		b.WriteString("RDMA ports: none\n")
	}
	for _, a := range h.OFIAdapters {
		if a.Family == Slingshot { // the others have ports
			fmt.Fprintf(&b, "%s: %s\n", a.Device, a.Family)
		}
	}
	for _, p := range h.Ports {
		kind := p.Link.String()
		if a := h.adapterOf(p); a != nil {
			kind = a.Family.String()
		}
		fmt.Fprintf(&b, "%s: %s, %s, %g Gb/s", p, kind, p.State, p.Gbps)
		if p.Link == InfiniBand {
			fmt.Fprintf(&b, ", LID %d", p.LID)
		}
		if p.TrafficClass != 0 {
			fmt.Fprintf(&b, ", traffic class %d", p.TrafficClass)
		}
		if p.CPUs != "" {
			fmt.Fprintf(&b, ", near CPUs %s", p.CPUs)
		}
		b.WriteByte('\n')
		if gids {
			for _, g := range p.GIDs {
				fmt.Fprintf(&b, "  %s\n", g)
			}
			for _, k := range p.PKeys {
				fmt.Fprintf(&b, "  %s\n", k)
			}
		}
	}
	if h.Memlock == Unlimited {
		b.WriteString("memlock limit: unlimited\n")
	} else {
		fmt.Fprintf(&b, "memlock limit: %d KiB\n", h.Memlock>>10)
	}
	return b.String()
}

// Diagnose describes a host's ports and memlock limit, the transport that it would
// use, and what to fix. healthy is false if an adapter is present, or wished for,
// but cannot be used.
func Diagnose(host Host, wish Wish) (report string, healthy bool) {
	var b strings.Builder
	b.WriteString(host.Describe(true))
	if host.OS == "linux" {
		b.WriteString("transport within this host: shm\n")
	} else {
		b.WriteString("transport within this host: tcp\n")
	}
	transport, err := host.withProviders().betweenHosts(wish)
	fmt.Fprintf(&b, "transport between hosts: %s\n", transport)
	if err != nil {
		fmt.Fprintf(&b, "to fix: %v\n", err)
	}
	if len(host.Ports)+len(host.OFIAdapters) > 0 && host.Memlock < comfortableMemlock && !strings.Contains(b.String(), raiseMemlock) {
		fmt.Fprintf(&b, "to fix: a memlock limit below %d KiB shrinks the queues and slows large messages: %s\n", comfortableMemlock>>10, raiseMemlock)
	}
	return b.String(), err == nil || errors.Is(err, ErrNoDevice) && wish == Wish{GIDIndex: AnyGID}
}

// withProviders returns h with a fault in whatever needs a provider of libibverbs, if that has none.
func (h Host) withProviders() Host {
	if h.Providers {
		return h
	}
	h.Ports = slices.Clone(h.Ports)
	h.OFIAdapters = slices.Clone(h.OFIAdapters)
	for i := range h.Ports {
		p := &h.Ports[i]
		p.Inaccessible = cmp.Or(p.Inaccessible, errors.New("libibverbs has no provider for it"))
		for j, a := range h.OFIAdapters {
			if a.Device == p.Device && a.Family != OmniPath {
				h.OFIAdapters[j].Fault = verbsFault(*p)
			}
		}
	}
	return h
}

// betweenHosts says what auto uses in a program with every tag, and what is in the way of something better.
func (h Host) betweenHosts(wish Wish) (transport string, fault error) {
	transport, untagged := "tcp", "tcp"
	choices, fault := Candidates(h.Ports, wish)
	if fault == nil {
		transport = fmt.Sprintf("ibverbs on %s; tcp for a program built without -tags ibverbs", describeChoices(choices))
		untagged = "ibverbs or tcp"
	}
	switch a, ok := h.ForOFI(wish); {
	case !ok:
		return transport, fault
	case a.Fault != nil:
		return transport, a.Fault
	default:
		return fmt.Sprintf("ofi on %s, if fi_info -l lists %s; %s for a program built without -tags ofi",
			a, strings.Join(a.Family.Providers(), " or "), untagged), nil
	}
}

func describeChoices(choices []Choice) string {
	first := choices[0]
	text := fmt.Sprintf("%s, %s", first.Port, first.GID)
	if len(first.Port.PKeys) > 0 {
		text += fmt.Sprint(", ", first.PKey)
	}
	var others []string
	for _, c := range choices[1:] {
		others = append(others, c.Port.Device)
	}
	if len(others) > 0 {
		text += fmt.Sprintf(", and on %s where the network joins them", strings.Join(others, " and "))
	}
	return text
}
