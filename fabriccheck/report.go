package main

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/charmgo-hpc/charmgo/internal/transport"
	"github.com/charmgo-hpc/charmgo/internal/transport/rdma"
)

// A report is printed by process 0 as it grows, so that a failure loses none of it.
type report struct {
	mu     sync.Mutex
	silent bool
}

func (r *report) printf(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.silent {
		fmt.Printf(format, args...)
	}
}

// close prints the last line.
func (r *report) close(line string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.silent {
		fmt.Println(line)
	}
	r.silent = true
}

func (c *checker) reportHosts() {
	c.report.printf("charmgo fabric check\n%s\n", versions())
	if args := slices.Concat(c.given.Args(), os.Args[1:]); len(args) > 0 {
		c.report.printf("options: %s\n", strings.Join(args, " "))
	}
	c.reportBoth("found", describeHost())
	mine := transport.WantedTag(c.given) != ""
	c.adapters = swapValue(c, mine) && mine
}

func (c *checker) reportDevices() {
	text := fmt.Sprintf("transport: %s\n", c.transport)
	if d, ok := c.device.(interface{ Describe() string }); ok {
		text += d.Describe()
	}
	c.reportBoth("opened", text)
}

// reportBoth prints each process's lines about something, or one's if they are the same.
func (c *checker) reportBoth(what, mine string) {
	theirs, hosts := string(c.swap([]byte(mine))), c.session.Hosts
	block := func(whose, text string) {
		c.report.printf("%s on %s\n", what, whose)
		for line := range strings.Lines(strings.TrimSpace(text)) {
			c.report.printf("  %s\n", strings.TrimSpace(line))
		}
	}
	if mine == theirs {
		block(strings.Join(slices.Compact(slices.Clone(hosts)), " and "), mine)
		return
	}
	block(hosts[0]+", process 0", mine)
	block(hosts[1]+", process 1", theirs)
}

func (c *checker) verdict() string {
	text := "PASSED over " + c.transport + "."
	switch {
	case !c.adapters && c.transport != "shm":
		text += " No RDMA fabric was checked: a host has no adapter."
	case c.transport == "tcp" || c.transport == "shm":
		text += " No RDMA fabric was checked."
	case transport.OverSockets(c.device):
		text += " No RDMA fabric was checked: the library used its own TCP."
	}
	if c.session.LocalSize == 2 {
		text += "\nBoth processes were on one host, so no cable or switch was checked."
	}
	return text
}

const module = "github.com/charmgo-hpc/charmgo"

func versions() string {
	version, tags := "(unknown)", "none"
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append(info.Deps, &info.Main) {
			if m.Path == module {
				version = cmp.Or(m.Replace, m).Version
			}
		}
		for _, s := range info.Settings {
			if s.Key == "-tags" {
				tags = s.Value
			}
		}
	}
	// A build inside the module cache records no version, but the folder's name has it.
	_, file, _, _ := runtime.Caller(0)
	if m := regexp.MustCompile(`/charmgo@(v[^/]+)/`).FindStringSubmatch(file); m != nil {
		version = m[1]
	}
	return fmt.Sprintf("charmgo %s, %s, build tags: %s", version, runtime.Version(), tags)
}

func describeHost() string {
	kernel, _ := os.ReadFile("/proc/sys/kernel/osrelease") // only Linux has it
	system := strings.TrimSpace(fmt.Sprintf("%s/%s %s", runtime.GOOS, runtime.GOARCH, kernel))
	text := fmt.Sprintf("system: %s, CPUs: %d\n%s", system, runtime.NumCPU(), rdma.ThisHost().Describe(false))
	if set := rdma.Settings(os.Environ(), "UCX_", "FI_", "PSM2_", "PSM3_", "HFI_", "MLX5_", "RDMAV_", "IBV_"); set != "" {
		text += "environment: " + set
	}
	return text
}

func formatSize(n int) string {
	switch {
	case n%(1<<20) == 0:
		return fmt.Sprint(n>>20, " MiB")
	case n%(1<<10) == 0:
		return fmt.Sprint(n>>10, " KiB")
	}
	return fmt.Sprint(n, " B")
}

func formatSizes(sizes []int) string {
	if len(sizes) == 1 {
		return formatSize(sizes[0])
	}
	return formatSize(sizes[0]) + " to " + formatSize(sizes[len(sizes)-1])
}

// formatFigure gives three digits, or all before the point.
func formatFigure(x float64) string {
	return strconv.FormatFloat(x, 'f', int(min(max(2-math.Floor(math.Log10(x)), 0), 3)), 64)
}
