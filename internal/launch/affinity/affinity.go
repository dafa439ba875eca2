// Package affinity pins PEs to CPUs, within those that the process was granted.
package affinity

import (
	"bytes"
	"fmt"
	"os"
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/options"
	"github.com/charmgo-hpc/charmgo/internal/launch/boot"
)

// Plan returns what each of this process's pes PEs calls first, on a goroutine
// that is locked to its thread for good. It is nil if no affinity option is
// given. s is nil in a process started alone; otherwise Plan may call Exchange,
// so all processes must call it at the same point.
func Plan(opts *options.Set, s *boot.Session, pes int) (pin func(lane int) error, err error) {
	pemap, show := options.PEMap.In(opts), options.ShowAffinity.In(opts)
	set := pemap != "" || options.SetAffinity.In(opts)
	if !set && !show {
		return nil, nil
	}
	granted, err := threadCPUs()
	if err != nil {
		return nil, fmt.Errorf("+setcpuaffinity, +pemap and +showcpuaffinity: %w", err)
	}
	firstPE, host := 0, "this host"
	if s != nil {
		firstPE, host = s.Rank*pes, s.Host
	}
	var cpus []int // in the order in which PEs take them
	before := 0    // processes that take theirs first
	switch {
	case pemap != "":
		if cpus, err = parseMap(pemap); err != nil {
			return nil, fmt.Errorf("+pemap %s: %w", pemap, err)
		}
		if s != nil {
			before = s.LocalRank
		}
	case set:
		cpus = coresFirst(granted, siblingRank)
		if before, err = sharersBefore(s, granted); err != nil {
			return nil, err
		}
	}
	cpuOf := func(lane int) int { return cpus[(before*pes+lane)%len(cpus)] }
	for lane := range pes {
		if set && !slices.Contains(granted, cpuOf(lane)) {
			return nil, fmt.Errorf("+pemap %s puts PE %d on CPU %d, but its process on %s was granted only %s", pemap, firstPE+lane, cpuOf(lane), host, format(granted))
		}
	}
	return func(lane int) error {
		if set {
			if err := pinThread(cpuOf(lane)); err != nil {
				return fmt.Errorf("cannot pin PE %d to CPU %d: %w", firstPE+lane, cpuOf(lane), err)
			}
		}
		if !show {
			return nil
		}
		now, err := threadCPUs()
		if err == nil {
			fmt.Fprintf(os.Stderr, "PE %d on %s: CPUs %s\n", firstPE+lane, host, format(now))
		}
		return err
	}, nil
}

// sharersBefore counts the lower ranks on this host that have the same CPUs. A
// scheduler may give each process its own, or a socket's, or all.
func sharersBefore(s *boot.Session, granted []int) (n int, err error) {
	if s == nil {
		return 0, nil
	}
	mine := []byte(s.Host + " " + format(granted))
	cards, err := s.Exchange(0, mine)
	if err != nil {
		return 0, err
	}
	for _, card := range cards[:s.Rank] {
		if bytes.Equal(card, mine) {
			n++
		}
	}
	return n, nil
}

// coresFirst orders CPUs so that no core gets a second PE before all have one.
// rank tells which of its core's hardware threads a CPU is.
func coresFirst(cpus []int, rank func(cpu int) int) []int {
	ranks := map[int]int{}
	for _, cpu := range cpus {
		ranks[cpu] = rank(cpu)
	}
	return slices.SortedStableFunc(slices.Values(cpus), func(a, b int) int { return ranks[a] - ranks[b] })
}

func siblingRank(cpu int) int {
	list, _ := os.ReadFile(fmt.Sprintf("/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu))
	siblings, _ := parseMap(string(bytes.TrimSpace(list)))
	return max(slices.Index(siblings, cpu), 0)
}
