package rdma

import (
	"regexp"
	"slices"
	"strings"
)

// Some providers take a job's key, or a UUID that serves as one, from a variable.
var secretSetting = regexp.MustCompile(`(?i)KEY|UUID|AUTH|SECRET|TOKEN|PASS|CRED|VNI`)

// Settings sorts for a report the NAME=VALUE pairs that start with one of the prefixes,
// and hides any secret.
func Settings(pairs []string, prefixes ...string) string {
	var set []string
	for _, pair := range pairs {
		switch name, _, _ := strings.Cut(pair, "="); {
		case !slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }):
		case secretSetting.MatchString(name):
			set = append(set, name+"=(hidden)")
		default:
			set = append(set, pair)
		}
	}
	slices.Sort(set)
	return strings.Join(set, " ")
}
