package rdma

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

func TestShare(t *testing.T) {
	const socket0, socket1, all = "0-15,32-47", "16-31,48-63", "0-63"
	two, four := []string{socket0, socket1}, []string{socket0, socket0, socket1, socket1}
	for name, tt := range map[string]struct {
		adapters, processes []string
		want                string
	}{
		"the nearest":              {two, []string{"20", "3,35"}, "[[1] [0]]"},
		"near before spread":       {two, []string{"0-3", "4-7", "8-11", "16-19"}, "[[0] [0] [0] [1]]"},
		"ranks dealt over sockets": {four, []string{socket0, socket1, socket0, socket1}, "[[0] [2] [1] [3]]"},
		"ranks in blocks":          {four, []string{"0-7", "8-15", "16-23", "24-31"}, "[[0] [1] [2] [3]]"},
		"unbound":                  {four, slices.Repeat([]string{all}, 5), "[[0] [1] [2] [3] [0]]"},
		"unbound, less one CPU":    {two, []string{"1-63", "1-63"}, "[[0] [1]]"},
		"Linux does not tell":      {[]string{"", ""}, []string{"0", "1", "2"}, "[[0] [1] [0]]"},
		"alone, it has all":        {four, []string{"17"}, "[[2 0 1 3]]"},
		"one for each socket":      {four, []string{socket1, socket0}, "[[2 3] [0 1]]"},
		"one adapter":              {[]string{socket1}, []string{"0", "16"}, "[[0] [0]]"},
	} {
		var got [][]int
		for self := range tt.processes {
			got = append(got, Share(tt.adapters, tt.processes, self))
		}
		if fmt.Sprint(got) != tt.want {
			t.Errorf("%s: got %v, want %s", name, got, tt.want)
		}
	}
	if got := Share(two, nil, 0); !slices.Equal(got, []int{0, 1}) {
		t.Errorf("a process that knows of no other got %v", got)
	}
}

// Two sockets have four nodes each, as an EPYC's may, and an adapter on one of them.
func TestAProcessTakesTheAdapterOfItsSocket(t *testing.T) {
	root := fstest.MapFS{}
	put := func(text string, name ...any) { root[fmt.Sprint(name...)] = &fstest.MapFile{Data: []byte(text + "\n")} }
	var processes, adapters []string
	for node := range 8 {
		processes = append(processes, fmt.Sprint(16*node, "-", 16*node+15))
		distances := slices.Repeat([]int{32}, 8)
		copy(distances[node/4*4:], []int{12, 12, 12, 12})
		distances[node] = 10
		put(processes[node], "sys/devices/system/node/node", node, "/cpulist")
		put(strings.Trim(fmt.Sprint(distances), "[]"), "sys/devices/system/node/node", node, "/distance")
	}
	for _, node := range []int{1, 5} {
		put(fmt.Sprint(node), "sys/class/infiniband/on", node, "/device/numa_node")
		put(processes[node], "sys/class/infiniband/on", node, "/device/local_cpulist")
		adapters = append(adapters, NearCPUs(root, "infiniband", fmt.Sprint("on", node)))
	}
	if want := "16-31, then 0-15,32-47,48-63"; adapters[0] != want {
		t.Errorf("near CPUs %q, want %q", adapters[0], want)
	}
	for self := range processes {
		if got := Share(adapters, processes, self); !slices.Equal(got, []int{self / 4}) {
			t.Errorf("the process on node %d has the adapters %v", self, got)
		}
	}
}
