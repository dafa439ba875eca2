package affinity

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/charmgo-hpc/charmgo/internal/base/options"
)

func TestParseMap(t *testing.T) {
	for text, want := range map[string][]int{
		"3":        {3},
		"0-2,7,1":  {0, 1, 2, 7, 1},
		"0-8:4":    {0, 4, 8},
		"0-11:6.3": {0, 1, 2, 6, 7, 8},
		"0-1+8+16": {0, 8, 16, 1, 9, 17},
	} {
		if got, err := parseMap(text); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "a", "1,", "-1", "3-1", "0-4:0", "0-4:2.3", "1:2", "0-", "0+", "0-99999999"} {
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

func TestPinsWithinTheGrant(t *testing.T) {
	runtime.LockOSThread() // for good: the thread ends with the test
	all, err := threadCPUs()
	if err != nil {
		t.Skip(err)
	}
	plan := func(args ...string) (func(int) error, error) {
		opts, _, _ := options.Parse(args)
		return Plan(opts, nil, 2)
	}
	if pin, err := plan(); pin != nil || err != nil {
		t.Errorf("a plan without options: %v", err)
	}
	last := all[len(all)-1]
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
