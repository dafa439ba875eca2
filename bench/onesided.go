package main

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
)

// perftest runs both sides of ucx_perftest over shared memory. Its server
// listens on every interface, so they get a network namespace of their own.
const perftest = `ip link set lo up || exit
export UCX_TLS=posix,sysv,cma,self
ucx_perftest -c 0 >/dev/null &
trap 'kill $! 2>/dev/null' EXIT
for _ in $(seq 100); do ss -Hltn | grep -q . && break; sleep 0.05; done
ucx_perftest 127.0.0.1 -c 1 -t "$1" -s 8 -n 1000000 -f -v`

// perftestLine has the iterations, then the typical, mean and overall latency.
var perftestLine = regexp.MustCompile(`(?m)^\s*\d+,[0-9.]+,[0-9.]+,([0-9.]+),`)

// hasUCX reports whether ucxLatency can run, and otherwise says why not.
func hasUCX() bool {
	_, err := output("", "unshare", "-rn", "sh", "-c", "command -v ucx_perftest && command -v ss")
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench: UCX is left out: it needs ucx_perftest, iproute2 and unshare -rn")
	}
	return err == nil
}

func ucxLatency(test string) (float64, error) {
	out, err := output("", "unshare", "-rn", "sh", "-c", perftest, "sh", test)
	if err != nil {
		return 0, err
	}
	m := perftestLine.FindStringSubmatch(out)
	if m == nil {
		return 0, fmt.Errorf("no latency from ucx_perftest in:\n%s", out)
	}
	micros, err := strconv.ParseFloat(m[1], 64)
	return 1000 * micros, err
}

func (b *bench) oneSided() error {
	// ours runs a workload, and takes the figure of that name. It gives the counts,
	// since two versions may have different defaults.
	ours := func(workload, name string) func(version) measure {
		return func(v version) measure {
			return func() (float64, error) {
				out, err := output("", append(v.launch("onesided", "shm", 2), "-n", "1000000", "-transfers", "10000", workload)...)
				if err != nil {
					return 0, err
				}
				return figure(out, name)
			}
		}
	}
	for _, test := range []string{"put", "am"} {
		row := test + " 8 B"
		if !b.wanted(row, "shm") {
			continue
		}
		var peers []contender
		if !b.noPeers && hasUCX() {
			peers = append(peers, contender{"UCX", func() (float64, error) { return ucxLatency("ucp_" + test + "_lat") }})
		}
		if err := b.compare(row, "shm", "ns", ours(test, test), peers...); err != nil {
			return err
		}
	}
	for _, source := range [][2]string{{"zero-copy 1 MiB", "zerocopy"}, {"zero-copy 1 MiB, heap", "zerocopy-heap"}} {
		if row := source[0]; b.wanted(row, "shm") {
			var peers []contender
			if !b.noPeers {
				peers = append(peers, contender{"one copy", ours("zerocopy", "copy")(b.today)})
			}
			if err := b.compare(row, "shm", "ns", ours("zerocopy", source[1]), peers...); err != nil {
				return err
			}
		}
	}
	return nil
}
