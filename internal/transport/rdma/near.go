package rdma

import (
	"cmp"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
)

// then separates CPUs from those that are farther away.
const then = ", then "

// NearCPUs returns the CPUs on the NUMA node of the device with that name in a class of
// sysfs, such as "infiniband" or "cxi". Those of the other nodes follow by their distance,
// but for the farthest, as in "8-15, then 0-7". It is empty if Linux does not tell.
func NearCPUs(root fs.FS, class, device string) string {
	const nodes = "sys/devices/system/node/node"
	dir := path.Join("sys/class", class, device, "device")
	own := nodes + read(root, dir, "numa_node")
	all, _ := fs.Glob(root, nodes+"[0-9]*") // the pattern is valid
	slices.SortFunc(all, func(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) })
	byDistance := map[uint64][]string{}
	for i, distance := range strings.Fields(read(root, own, "distance")) {
		if i < len(all) && all[i] != own && read(root, all[i], "cpulist") != "" {
			byDistance[number(distance)] = append(byDistance[number(distance)], read(root, all[i], "cpulist"))
		}
	}
	near, distances := read(root, dir, "local_cpulist"), slices.Sorted(maps.Keys(byDistance))
	for _, distance := range distances[:max(len(distances)-1, 0)] {
		near += then + strings.Join(byDistance[distance], ",")
	}
	return near
}

// Share deals a host's like adapters to its processes, and returns the indices of
// those that process self gets, the one for its packets first. adapters has the
// [NearCPUs] of each, and processes the CPUs of each, in Linux's form, as in "0-7,16".
//
// Each process takes the least used of the adapters nearest to it. An adapter that
// is left over goes to the nearest of the processes that have the fewest.
func Share(adapters, processes []string, self int) []int {
	if self >= len(processes) {
		processes, self = []string{""}, 0
	}
	near := make([][]int, len(processes)) // by process and adapter: the more, the nearer
	for p, cpus := range processes {
		for _, local := range adapters {
			near[p] = append(near[p], nearness(cpus, local))
		}
		// A process that spans nodes about evenly is as near to one as to another.
		most := slices.Max(near[p])
		for a, n := range near[p] {
			if 2*n > most {
				near[p][a] = most
			}
		}
	}
	users, got := make([]int, len(adapters)), make([][]int, len(processes))
	for p := range processes {
		a := least(len(adapters), func(a, b int) int { return cmp.Or(near[p][b]-near[p][a], users[a]-users[b]) })
		users[a]++
		got[p] = []int{a}
	}
	for a := range adapters {
		if users[a] == 0 {
			p := least(len(processes), func(p, q int) int { return cmp.Or(len(got[p])-len(got[q]), near[q][a]-near[p][a]) })
			got[p] = append(got[p], a)
		}
	}
	return got[self]
}

// least returns the first of the numbers below n that no other comes before.
func least(n int, compare func(i, j int) int) (first int) {
	for i := range n {
		if compare(i, first) < 0 {
			first = i
		}
	}
	return first
}

// nearness counts a process's CPUs that are near an adapter, each step of distance for a quarter as much.
func nearness(cpus, near string) (n int) {
	weight := 1 << 10
	for step := range strings.SplitSeq(near, then) {
		n += weight * commonCPUs(cpus, step)
		weight /= 4
	}
	return n
}

func commonCPUs(a, b string) (n int) {
	for x := range strings.SplitSeq(a, ",") {
		for y := range strings.SplitSeq(b, ",") {
			xFrom, xEnd := cpuRange(x)
			yFrom, yEnd := cpuRange(y)
			n += max(min(xEnd, yEnd)-max(xFrom, yFrom), 0)
		}
	}
	return n
}

// cpuRange reads "3" and "0-7". Anything else is an empty range.
func cpuRange(text string) (from, end int) {
	first, last, _ := strings.Cut(text, "-")
	from, err := strconv.Atoi(first)
	if err != nil {
		return 0, 0
	}
	to, _ := strconv.Atoi(cmp.Or(last, first))
	return from, to + 1
}
