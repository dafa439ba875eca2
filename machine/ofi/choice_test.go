//go:build ofi

package ofi

import (
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/charmgo-hpc/charmgo/machine"
)

func TestCacheIsSafeAndOnOnlyForSlingshot(t *testing.T) {
	const hybrid = "FI_CXI_MR_TARGET_ORDERING=relaxed FI_CXI_RX_MATCH_MODE=hybrid "
	for _, test := range []struct {
		name, files, given string
		userfaultfd        bool
		library            version
		want, warning      string // on cxi
	}{
		{"no Slingshot", "", "", true, 0, "COUNT=0", "pin memory"},
		{"Slingshot", "dev/cxi0", "", true, 0, hybrid + "MONITOR=userfaultfd", ""},
		{"kdreg2", "dev/cxi0 dev/kdreg2", "", false, versionOf(2, 0), hybrid + "MONITOR=kdreg2", ""},
		{"kdreg2 unknown", "dev/cxi0 dev/kdreg2", "", false, versionOf(1, 22), hybrid + "COUNT=0 MONITOR=disabled", "pin memory"},
		{"another provider", "dev/cxi0", "FI_PROVIDER=tcp", true, 0, "COUNT=0 FI_PROVIDER=tcp", "pin memory"},
		{"all but cxi", "dev/cxi0", "FI_PROVIDER=^cxi", true, 0, "COUNT=0 FI_PROVIDER=^cxi", "pin memory"},
		{"all but tcp", "dev/cxi0", "FI_PROVIDER=^tcp", true, 0, hybrid + "MONITOR=userfaultfd FI_PROVIDER=^tcp", ""},
		{"the site's memhooks", "dev/cxi0", "MONITOR=memhooks", true, 0, hybrid + "MONITOR=userfaultfd", ""},
		{"memhooks and no other", "dev/cxi0", "MONITOR=memhooks", false, 0, hybrid + "COUNT=0 MONITOR=disabled", "pin memory"},
		{"the site's uffd", "dev/cxi0", "MONITOR=uffd", true, 0, hybrid + "MONITOR=userfaultfd", ""},
		{"the site's kdreg2, unknown", "dev/cxi0 dev/kdreg2", "MONITOR=kdreg2", true, versionOf(1, 15), hybrid + "MONITOR=userfaultfd", ""},
		{"a monitor and no cache", "dev/cxi0", "MONITOR=kdreg2 COUNT=0", true, 0, hybrid + "COUNT=0 MONITOR=disabled", "pin memory"},
		{"the user's cache", "", "COUNT=9", true, 0, "COUNT=9 MONITOR=userfaultfd", ""},
		{"the user's unsafe cache", "", "COUNT=9 MONITOR=memhooks", true, 0, "COUNT=9 MONITOR=userfaultfd", ""},
		{"the user's matching", "dev/cxi0", "FI_CXI_RX_MATCH_MODE=software COUNT=0", true, 0, hybrid + "FI_CXI_RX_MATCH_MODE=software COUNT=0", "pin memory"},
	} {
		t.Run(test.name, func(t *testing.T) {
			parse := func(text string) map[string]string {
				values := map[string]string{}
				for v := range strings.FieldsSeq(strings.NewReplacer("COUNT", envCacheCount, "MONITOR", envCacheMonitor).Replace(text)) {
					name, value, _ := strings.Cut(v, "=")
					values[name] = value
				}
				return values
			}
			given, root := parse(test.given), fstest.MapFS{}
			for file := range strings.FieldsSeq(test.files) {
				root[file] = &fstest.MapFile{}
			}
			h := host{root: root, getenv: func(name string) string { return given[name] }, library: test.library, userfaultfd: test.userfaultfd}
			got := maps.Clone(given)
			maps.Copy(got, h.settings(2))
			if want := parse(test.want + " FI_UNIVERSE_SIZE=16"); !maps.Equal(got, want) {
				t.Errorf("got %v, want %v", got, want)
			}
			given = got
			if warning := h.drawback("cxi", versionOf(2, 0)); !strings.Contains(warning, test.warning) || test.warning == "" && warning != "" {
				t.Errorf("the warning is %q, want one of %q", warning, test.warning)
			}
		})
	}
}

func TestEFAWarnsOfAnOldAPI(t *testing.T) {
	h := host{getenv: func(name string) string { return map[string]string{envCacheCount: "0"}[name] }}
	if old, current := h.drawback("efa", versionOf(1, 17)), h.drawback("efa", versionOf(1, 18)); !strings.Contains(old, "1.17") || current != "" {
		t.Errorf("1.17 gets %q, and 1.18 %q", old, current)
	}
}

func TestProcessesShareTheNearDomains(t *testing.T) {
	root := fstest.MapFS{}
	for device, cpus := range map[string]string{"cxi/cxi0": "0-3", "cxi/cxi1": "0-3", "cxi/cxi2": "4-7", "cxi/cxi3": "4-7", "infiniband/a": "0-3", "infiniband/b": "4-7"} {
		root["sys/class/"+device+"/device/local_cpulist"] = &fstest.MapFile{Data: []byte(cpus + "\n")}
	}
	ip := netip.MustParseAddr
	subnets := []netip.Prefix{netip.MustParsePrefix("10.0.0.1/24"), netip.MustParsePrefix("10.0.1.1/24")}
	for _, test := range []struct {
		name    string
		domains []domain
		want    []int // for processes on CPUs 4, 5, 0 and 1
	}{
		{"Slingshot", []domain{{adapter: "cxi0"}, {adapter: "cxi1"}, {adapter: "cxi2"}, {adapter: "cxi3"}}, []int{2, 3, 0, 1}},
		{"one down", []domain{{adapter: "cxi0", down: true}, {adapter: "cxi1"}, {adapter: "cxi2"}}, []int{2, 2, 1, 1}},
		{"EFA", []domain{{adapter: "a"}, {adapter: "b"}}, []int{1, 1, 0, 0}},
		{"one subnet", []domain{{adapter: "a", ip: ip("10.0.0.1")}, {adapter: "a", ip: ip("10.0.0.3")}, {adapter: "b", ip: ip("10.0.0.2")}}, []int{2, 2, 0, 0}},
		{"two subnets", []domain{{adapter: "a", ip: ip("10.0.0.1")}, {adapter: "b", ip: ip("10.0.1.1")}}, []int{0, 0, 0, 0}},
		{"two kinds", []domain{{adapter: "a", kind: "InfiniBand"}, {adapter: "b", kind: "Ethernet"}}, []int{0, 0, 0, 0}},
	} {
		var got []int
		for rank := range test.want {
			got = append(got, nearDomain(test.domains, machine.Env{LocalCPUs: []string{"4", "5", "0", "1"}, LocalRank: rank}, root, subnets))
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("%s: got %v, want %v", test.name, got, test.want)
		}
	}
}
