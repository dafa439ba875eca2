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
// so all processes must call it at the same point. used is like [Binding], for the
// CPUs on which the PEs will run.
func Plan(opts *options.Set, s *boot.Session, pes int) (pin func(lane int) error, used string, err error) {
	pemap, err := mapText(opts)
	if err != nil {
		return nil, "", err
	}
	show := options.ShowAffinity.In(opts)
	set := pemap != "" || options.SetAffinity.In(opts)
	if !set && !show {
		return nil, Binding(), nil
	}
	granted, err := threadCPUs()
	if err != nil {
		return nil, "", fmt.Errorf("+setcpuaffinity, +pemap and +showcpuaffinity: %w", err)
	}
	firstPE, host := 0, "this host"
	if s != nil {
		firstPE, host = s.Rank*pes, s.Host
	}
	var cpus []int // by lane
	switch {
	case pemap != "":
		before := 0
		if s != nil {
			before = s.LocalRank
		}
		if cpus, err = mapped(pemap, before*pes, pes); err != nil {
			return nil, "", fmt.Errorf("+pemap %s: %w", pemap, err)
		}
	case set:
		before, err := sharersBefore(s, granted)
		if err != nil {
			return nil, "", err
		}
		cpus = inTurn(coresFirst(granted, siblingRank), before*pes, pes)
	}
	for lane, cpu := range cpus {
		if !slices.Contains(granted, cpu) {
			return nil, "", fmt.Errorf("+pemap %s puts PE %d on CPU %d, but its process on %s was granted only %s", pemap, firstPE+lane, cpu, host, format(granted))
		}
	}
	used = format(granted)
	if set {
		used = format(slices.Compact(slices.Sorted(slices.Values(cpus))))
	}
	return func(lane int) error {
		if set {
			if err := pinThread(cpus[lane]); err != nil {
				return fmt.Errorf("cannot pin PE %d to CPU %d: %w", firstPE+lane, cpus[lane], err)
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
	}, used, nil
}

// inTurn returns the CPUs of n PEs, after others have taken theirs. The list starts again at its end.
func inTurn(cpus []int, others, n int) []int {
	taken := make([]int, n)
	for i := range taken {
		taken[i] = cpus[(others+i)%len(cpus)]
	}
	return taken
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
	siblings := readList(cpuFolder, fmt.Sprintf("cpu%d/topology/thread_siblings_list", cpu))
	return max(slices.Index(siblings, cpu), 0)
}
