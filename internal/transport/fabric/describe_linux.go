package fabric

import (
	"cmp"
	"os"
	"slices"
	"strings"
)

// Describe gives the library's version and settings, as lines of "name: value".
func (d *device) Describe() string { return d.traits.Description }

// Variables lists, for a description, those of the environment that start with one
// of the prefixes, and more that reached the library another way.
func Variables(prefixes []string, more ...string) string {
	all := slices.Clone(more)
	for _, v := range os.Environ() {
		if slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(v, prefix) }) {
			all = append(all, v)
		}
	}
	slices.Sort(all)
	return cmp.Or(strings.Join(all, " "), "none")
}
