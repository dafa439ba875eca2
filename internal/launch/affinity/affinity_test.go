package affinity

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/charmgo-hpc/charmgo/internal/base/options"
)

func TestParseMap(t *testing.T) {
	for text, want := range map[string][]int{
		"3":         {3},
		"0-2,7,1":   {0, 1, 2, 7, 1},
		"0-8:4":     {0, 4, 8},
		"0-11:6.3":  {0, 1, 2, 6, 7, 8},
		"2x0-1,3X5": {0, 1, 0, 1, 5, 5, 5},
		"0-1+8+16":  {0, 8, 16, 1, 9, 17},
	} {
		if got, err := parseMap(text); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "a", "1,", "-1", "3-1", "0-4:0", "0-4:2.3", "1:2", "0-", "0+", "0-99999999", "0x1", "x1", "2x", "60000x0-1", "0,L1"} {
		if got, err := parseMap(text); err == nil {
			t.Errorf("%q was taken as %v", text, got)
		}
	}
	if got := format([]int{0, 1, 2, 5, 7, 8}); got != "0-2,5,7-8" {
		t.Errorf("formatted as %s", got)
	}
}

func TestCoresComeBeforeTheirSecondThreads(t *testing.T) {
	if got := coresFirst([]int{0, 1, 2, 3}, func(cpu int) int { return cpu % 2 }); !slices.Equal(got, []int{0, 2, 1, 3}) {
		t.Errorf("got %v", got)
	}
}

// Two packages whose CPUs the system numbers alternately, and second threads last. In each,
// cores 0 and 2 share one cache, and cores 1 and 3 another.
func TestLogicalOrderFollowsTheHardware(t *testing.T) {
	sys := fstest.MapFS{}
	var all []int
	for cpu := range 16 {
		all = append(all, cpu)
		for file, list := range map[string]string{
			"topology/core_siblings_list":   fmt.Sprintf("%d-15:2", cpu%2),
			"cache/index3/shared_cpu_list":  fmt.Sprintf("%d-15:4", cpu%4),
			"topology/thread_siblings_list": fmt.Sprintf("%d,%d", cpu%8, cpu%8+8),
		} {
			sys[fmt.Sprintf("cpu%d/%s", cpu, file)] = &fstest.MapFile{Data: []byte(list + "\n")}
		}
	}
	for _, tt := range []struct {
		sys        fstest.MapFS
		cpus, want []int
	}{
		{sys, all, []int{0, 8, 4, 12, 2, 10, 6, 14, 1, 9, 5, 13, 3, 11, 7, 15}},
		{sys, []int{1, 2, 9, 10}, []int{2, 10, 1, 9}},
		{nil, all, all},
	} {
		if got := logicalOrder(tt.sys, tt.cpus); !slices.Equal(got, tt.want) {
			t.Errorf("got %v, want %v", got, tt.want)
		}
	}
}

func TestALogicalMapCountsTheCpusetAndNotTheBinding(t *testing.T) {
	runtime.LockOSThread() // for good: the thread ends with the test
	all, err := cpuset()
	if err != nil {
		t.Skip(err)
	}
	granted, _ := threadCPUs()
	if err := pinThread(granted[0]); err != nil {
		t.Fatal(err)
	}
	order, last := logicalOrder(cpuFolder, all), len(all)-1
	if got, err := mapped(fmt.Sprint("l0,9999,", last), 2, 2); err != nil || !slices.Equal(got, []int{order[last], order[0]}) {
		t.Errorf("got %v of %v, %v", got, order, err)
	}
	if now, _ := threadCPUs(); !slices.Equal(now, granted[:1]) {
		t.Errorf("the thread is left on %v", now)
	}
	for text, want := range map[string]string{fmt.Sprint("L", last+1): fmt.Sprint("the last CPU here is L", last), "L": "is not", "LL0": "is not"} {
		if _, err := mapped(text, 0, 1); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestAMapFromAFile(t *testing.T) {
	file := filepath.Join(t.TempDir(), "map")
	read := func(args ...string) string {
		opts, _, _ := options.Parse(append(args, "+pemapfile", file))
		text, err := mapText(opts)
		return fmt.Sprint(text, " ", err)
	}
	if got := read(); !strings.Contains(got, "+pemapfile: open") {
		t.Errorf("without the file: %s", got)
	}
	for text, want := range map[string]string{"L0-3,\n8\r\n9\n": "L0-3,8,9 <nil>", "\ufeff# cpus\n0-1 # two": "0-1 <nil>", "cpus": "0-11:6.3", "\n": "is empty"} {
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if got := read(); !strings.HasSuffix(got, want) {
			t.Errorf("%q: %s", text, got)
		}
	}
	if got := read("+pemap", "1"); got != "1 <nil>" {
		t.Errorf("beside +pemap: %s", got)
	}
}

func TestPinsWithinTheGrant(t *testing.T) {
	runtime.LockOSThread() // for good: the thread ends with the test
	all, err := threadCPUs()
	if err != nil {
		t.Skip(err)
	}
	var used string
	plan := func(args ...string) (func(int) error, error) {
		opts, _, _ := options.Parse(args)
		pin, cpus, err := Plan(opts, nil, 2)
		used = cpus
		return pin, err
	}
	if pin, err := plan(); pin != nil || used != format(all) || err != nil {
		t.Errorf("a plan without options uses %s: %v", used, err)
	}
	last := all[len(all)-1]
	if _, err := plan("+pemap", fmt.Sprint(last)); used != fmt.Sprint(last) {
		t.Errorf("a plan for CPU %d uses %s: %v", last, used, err)
	}
	for _, args := range [][]string{{"+pemap", fmt.Sprint(all[0], ",", last)}, {"+setcpuaffinity"}} {
		pin, err := plan(args...) // the second time, the first has narrowed the grant
		if err != nil {
			t.Fatal(err)
		}
		if err := pin(1); err != nil {
			t.Fatal(err)
		}
		if now, _ := threadCPUs(); !slices.Equal(now, []int{last}) {
			t.Errorf("%v: runs on %v, want %d", args, now, last)
		}
	}
	if _, err := plan("+pemap", fmt.Sprint(last+1)); err == nil || !strings.HasSuffix(err.Error(), fmt.Sprint("granted only ", last)) {
		t.Errorf("outside the grant: %v", err)
	}
}

func TestReseatLeavesAThreadItsCPUs(t *testing.T) {
	runtime.LockOSThread() // never unlocked: the thread ends with the test
	granted, err := threadCPUs()
	if err != nil {
		t.Skip(err)
	}
	for _, cpus := range [][]int{granted, granted[len(granted)-1:]} {
		if err := pinThread(cpus...); err != nil {
			t.Fatal(err)
		}
		for hostPEs := 1; hostPEs <= len(granted)+1; hostPEs++ {
			Reseat(hostPEs-1, hostPEs)(0)
			if now, err := threadCPUs(); err != nil || !slices.Equal(now, cpus) {
				t.Errorf("with %d PEs, the CPUs %v became %v: %v", hostPEs, cpus, now, err)
			}
		}
	}
}
