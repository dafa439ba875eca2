//go:build ibverbs

package ibverbs

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"strings"
)

// Describe returns the library's version, the adapter and the settings, a line each.
func (d *device) Describe() string {
	var b strings.Builder
	fmt.Fprintf(&b, "library: %s\nadapter: %s\n", libraryFile(), d.describePort())
	for _, fault := range d.passedOver {
		fmt.Fprintf(&b, "not used: %v\n", fault)
	}
	receives := fmt.Sprintf("one shared receive queue of %d", d.info.MaxReceives)
	if d.shape.Receives > 0 {
		receives = fmt.Sprintf("%d receives for each, since the adapter has no shared queue", d.shape.Receives)
	}
	fmt.Fprintf(&b, "queues: at most %d pairs, %s\n", d.pairLimit, receives)
	fmt.Fprintf(&b, "relaxed ordering asked for: %t\natomics coherent with the processor: %t\n", !d.cfg.StrictOrder, d.local.CoherentAtomics)
	return b.String()
}

func (d *device) describePort() string {
	p, t := d.choice.Port, d.local.Tuning
	return fmt.Sprintf("%s (%s), %s at %g Gb/s, %s, %s, MTU %d, service level %d, traffic class %d, near CPUs %s",
		p, d.adapter.Model, p.Link, p.Gbps, d.choice.GID, d.choice.PKey, d.local.MTU, t.ServiceLevel, t.TrafficClass, cmp.Or(p.CPUs, "unknown"))
}

// libraryFile names the loaded libibverbs. No call gives its version, but the
// file's name ends in that of rdma-core.
func libraryFile() string {
	maps, _ := os.ReadFile("/proc/self/maps")
	return cmp.Or(string(regexp.MustCompile(`libibverbs\.so[.\d]*`).Find(maps)), "libibverbs")
}
