package fabric

import (
	"cmp"
	"os"

	"github.com/charmgo-hpc/charmgo/internal/transport/rdma"
)

// Describe gives the library's version and settings, as lines of "name: value".
func (d *device) Describe() string { return d.traits.Description }

// OverSockets reports whether the library has only its TCP, or the like, to reach other hosts.
func (d *device) OverSockets() bool { return d.traits.OverSockets }

// Variables lists, for a description, those of the environment that start with one
// of the prefixes, and more that reached the library another way.
func Variables(prefixes []string, more ...string) string {
	return cmp.Or(rdma.Settings(append(os.Environ(), more...), prefixes...), "none")
}
