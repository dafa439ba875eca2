package rdma

import (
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
	OS        string // as runtime.GOOS
	Ports     []Port
	Providers bool // libibverbs has some to load
	Memlock   int64
}

// ThisHost examines the host that it runs on.
func ThisHost() Host {
	root := os.DirFS("/")
	return Host{OS: runtime.GOOS, Ports: Scan(root), Providers: hasProviders(root, os.Getenv), Memlock: Memlock()}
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

// Diagnose describes a host's ports and memlock limit, the transport that it would
// use, and what to fix. healthy is false if an adapter is present, or wished for,
// but cannot be used.
func Diagnose(host Host, wish Wish) (report string, healthy bool) {
	ports, memlock := slices.Clone(host.Ports), host.Memlock
	for i, p := range ports {
		if p.Inaccessible == nil && !host.Providers {
			ports[i].Inaccessible = errors.New("libibverbs has no provider for it")
		}
	}
	var b strings.Builder
	var fixes []string
	if len(ports) == 0 {
		b.WriteString("RDMA ports: none\n")
	}
	for _, p := range ports {
		fmt.Fprintf(&b, "%s: %s, %s, %g Gb/s", p, p.Link, p.State, p.Gbps)
		if p.Link == InfiniBand {
			fmt.Fprintf(&b, ", LID %d", p.LID)
		}
		b.WriteByte('\n')
		for _, g := range p.GIDs {
			fmt.Fprintf(&b, "  %s\n", g)
		}
	}
	if memlock == Unlimited {
		b.WriteString("memlock limit: unlimited\n")
	} else {
		fmt.Fprintf(&b, "memlock limit: %d KiB\n", memlock>>10)
	}

	if host.OS == "linux" {
		b.WriteString("transport within this host: shm\n")
	} else {
		b.WriteString("transport within this host: tcp\n")
	}
	choice, err := Choose(ports, wish)
	if err == nil {
		fmt.Fprintf(&b, "transport between hosts: ibverbs on %s, %s; tcp for a program built without -tags ibverbs\n", choice.Port, choice.GID)
	} else {
		b.WriteString("transport between hosts: tcp\n")
	}
	healthy = err == nil || errors.Is(err, ErrNoDevice) && wish == Wish{GIDIndex: AnyGID}
	if err != nil {
		fixes = append(fixes, err.Error())
	}
	if len(ports) > 0 && memlock < comfortableMemlock {
		fixes = append(fixes, fmt.Sprintf("a memlock limit below %d KiB shrinks the queues and slows large messages: %s", comfortableMemlock>>10, raiseMemlock))
	}
	for _, fix := range fixes {
		fmt.Fprintf(&b, "to fix: %s\n", fix)
	}
	return b.String(), healthy
}
