package affinity

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// maxCPUs bounds both a CPU's number and the length of a map.
const maxCPUs = 1 << 16

// parseMap expands Charm++'s list of L[-U[:S[.R]]][+O]...: from L to U, runs of
// R CPUs that begin every S, each CPU followed by itself plus each offset O.
func parseMap(text string) ([]int, error) {
	var cpus []int
	for item := range strings.SplitSeq(text, ",") {
		bad := fmt.Errorf("%q is not L[-U[:STRIDE[.RUN]]][+OFFSET], as in 0-7, 0-14:2 or 0-11:6.3", item)
		valid := true
		number := func(s string, given bool, otherwise int) int {
			if !given {
				return otherwise
			}
			n, err := strconv.ParseUint(s, 10, 16)
			valid = valid && err == nil
			return int(n)
		}
		parts := strings.Split(strings.TrimSpace(item), "+")
		loText, rest, hasHi := strings.Cut(parts[0], "-")
		hiText, rest, hasStride := strings.Cut(rest, ":")
		strideText, runText, hasRun := strings.Cut(rest, ".")
		lo := number(loText, true, 0)
		hi, stride, run := number(hiText, hasHi, lo), number(strideText, hasStride, 1), number(runText, hasRun, 1)
		offsets := []int{0}
		for _, offset := range parts[1:] {
			offsets = append(offsets, number(offset, true, 0))
		}
		if !valid || hi < lo || run < 1 || run > stride {
			return nil, bad
		}
		for cpu := lo; cpu <= hi; cpu++ {
			for _, offset := range offsets {
				if (cpu-lo)%stride < run {
					cpus = append(cpus, cpu+offset)
				}
			}
			if len(cpus) > maxCPUs {
				return nil, errors.New("the map is too long")
			}
		}
	}
	return cpus, nil
}

// format is the inverse of parseMap for sorted CPUs.
func format(cpus []int) string {
	var items []string
	for len(cpus) > 0 {
		n := 1
		for n < len(cpus) && cpus[n] == cpus[0]+n {
			n++
		}
		item := strconv.Itoa(cpus[0])
		if n > 1 {
			item += "-" + strconv.Itoa(cpus[n-1])
		}
		items, cpus = append(items, item), cpus[n:]
	}
	return strings.Join(items, ",")
}
