//go:build ofi

package ofi

import (
	"io/fs"
	"maps"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	envCacheCount   = "FI_MR_CACHE_MAX_COUNT"
	envCacheMonitor = "FI_MR_CACHE_MONITOR"
	envSharedQueue  = "FI_OFI_RXM_USE_SRX"
)

// A host is what the defaults of libfabric's variables depend on. libfabric reads
// them as it starts, before it can be asked for its provider.
type host struct {
	root        fs.FS
	getenv      func(string) string
	library     version
	userfaultfd bool // whether this libfabric is allowed one
}

func thisHost() host {
	h := host{root: os.DirFS("/"), getenv: os.Getenv, library: libraryVersion()}
	flags := unix.O_CLOEXEC
	if h.library >= versionOf(2, 0) {
		flags |= 1 // UFFD_USER_MODE_ONLY, which needs no privilege
	}
	if fd, _, errno := unix.Syscall(unix.SYS_USERFAULTFD, uintptr(flags), 0, 0); errno == 0 {
		h.userfaultfd = true
		unix.Close(int(fd))
	}
	return h
}

// settings returns the variables to set. The environment's own values stand, but for
// a cache that would be unsafe, and a monitor with nothing to watch.
func (h host) settings(processes int) map[string]string {
	// It sizes completion queues, and the default of 256 fits few jobs.
	values := map[string]string{"FI_UNIVERSE_SIZE": strconv.Itoa(max(processes, 16))}
	slingshot := h.mayUseSlingshot()
	if slingshot {
		// Otherwise a flood of unexpected packets exhausts the adapter's match entries.
		values["FI_CXI_RX_MATCH_MODE"] = "hybrid"
		// It would keep writes in order, though each is flushed and nothing polls memory.
		values["FI_CXI_MR_TARGET_ORDERING"] = "relaxed"
	}
	maps.DeleteFunc(values, func(name, _ string) bool { return h.getenv(name) != "" })

	// The pool keeps its registrations, so only cxi needs libfabric's cache: it ignores
	// descriptors, and looks up the memory of each operation there.
	monitor, count := h.getenv(envCacheMonitor), h.getenv(envCacheCount)
	wanted := count != "0" && monitor != "disabled" && (slingshot || count != "")
	if wanted && !h.inKernel(monitor) {
		monitor = h.safeMonitor()
		values[envCacheMonitor] = monitor
	}
	if !wanted || !h.inKernel(monitor) {
		values[envCacheCount] = "0"
		if monitor != "" { // from 2.5, cxi does not open if one is named and does not run
			values[envCacheMonitor] = "disabled"
		}
	}
	return values
}

func (h host) mayUseSlingshot() bool {
	names := h.getenv("FI_PROVIDER")
	named := strings.Contains(strings.ToLower(names), "cxi")
	if names != "" && !strings.HasPrefix(names, "^") {
		return named
	}
	devices, _ := fs.Glob(h.root, "dev/cxi[0-9]*")
	return len(devices) > 0 && !named
}

func (h host) safeMonitor() string {
	if h.userfaultfd {
		return "userfaultfd"
	}
	if _, err := fs.Stat(h.root, "dev/kdreg2"); err == nil && h.inKernel("kdreg2") {
		return "kdreg2"
	}
	return "disabled"
}

// inKernel reports whether a monitor sees what Go unmaps. The other one, memhooks,
// watches libc, which Go does not use. A library takes a name that it does not know,
// as older ones do uffd and kdreg2, for its default monitor.
func (h host) inKernel(monitor string) bool {
	return monitor == "userfaultfd" || monitor == "kdreg2" && h.library >= versionOf(2, 0)
}

func setAll(values map[string]string) error {
	for name, value := range values {
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	return nil
}

// drawback says what will be slow with that provider and API, if anything.
func (h host) drawback(provider string, api version) string {
	switch {
	case provider == "cxi" && h.getenv(envCacheCount) == "0":
		return "cxi will pin memory for every operation, because its cache is off: it needs " +
			envCacheMonitor + " to be userfaultfd or kdreg2, a host that allows that one, and " + envCacheCount + " above 0"
	case provider == "efa" && api < versionOf(1, 18) && h.getenv("FI_EFA_USE_DEVICE_RDMA") == "":
		return "efa may emulate RDMA under libfabric's API " + api.String() +
			": build and run with 1.18 or later, or set FI_EFA_USE_DEVICE_RDMA=1 if the adapter has RDMA"
	}
	return ""
}
