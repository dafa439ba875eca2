package launch

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/charmgo-hpc/charmgo/internal/base/options"
	"github.com/charmgo-hpc/charmgo/internal/launch/hostfile"
)

// A shape is a job's size.
type shape struct {
	processes int
	ppn       int  // 0: as many as the hosts turn out to have CPUs for
	even      bool // every host gets an equal share, whatever its slots
}

// shapeOf reconciles the options that give counts.
func shapeOf(o *options.Set, s site) (shape, error) {
	pes, n, perHost := options.PEs.In(o), options.Processes.In(o), options.ProcessPerHost.In(o)
	auto := options.AutoProvision.In(o)
	if auto {
		for _, other := range []option{options.PEs, options.Processes, options.PPN} {
			if other.Given(o) {
				return shape{}, fmt.Errorf("++auto-provision chooses the counts itself, so it cannot be used with %s", other.Name())
			}
		}
		perHost = max(perHost, 1)
	}
	if perHost > 0 {
		if n > 0 && n != perHost*len(s.hosts) {
			return shape{}, fmt.Errorf("++n %d contradicts ++processPerHost %d on %d hosts", n, perHost, len(s.hosts))
		}
		n = perHost * len(s.hosts)
	}
	sh := shape{n, options.PPN.In(o), perHost > 0 || options.NumHosts.Given(o)}
	switch {
	case auto:
		sh.ppn = options.MaxPPN
		for _, h := range s.hosts { // one host without a count leaves it to the processes
			sh.ppn = min(sh.ppn, max(h.Slots/perHost, min(h.Slots, 1)))
		}
	case pes > 0 && n > 0 && !options.PPN.Given(o):
		if sh.ppn = pes / n; pes%n != 0 {
			return sh, fmt.Errorf("+p%d cannot be divided among %d processes; the nearest counts that can are %s", pes, n, multiples(pes, n))
		}
	case pes > 0 && n > 0 && pes != n*sh.ppn:
		return sh, fmt.Errorf("+p%d contradicts %d processes with ++ppn %d, which make +p%d", pes, n, sh.ppn, n*sh.ppn)
	case pes > 0:
		return sh.resized(pes)
	case n == 0:
		sh.processes = defaultProcesses(o, s)
	}
	return sh, sh.check()
}

func defaultProcesses(o *options.Set, s site) int {
	switch tasks, _ := strconv.Atoi(os.Getenv("SLURM_NTASKS")); {
	case options.NumHosts.Given(o):
		return len(s.hosts)
	case s.method == viaSlurm:
		return cmp.Or(max(tasks, 0), len(s.hosts))
	}
	return 1
}

// resized returns sh with another PE count and the same PEs per process.
func (sh shape) resized(pes int) (shape, error) {
	sh.ppn = max(sh.ppn, 1)
	if sh.processes = pes / sh.ppn; pes%sh.ppn != 0 {
		return sh, fmt.Errorf("+p%d is not a multiple of ++ppn %d; the nearest counts that are: %s", pes, sh.ppn, multiples(pes, sh.ppn))
	}
	return sh, sh.check()
}

func (sh shape) check() error {
	if sh.ppn > options.MaxPPN || sh.processes < 1 || sh.processes*max(sh.ppn, 1) > options.MaxPEs {
		return fmt.Errorf("%d processes of %d PEs: a job has 1 to %d PEs, and a process at most %d", sh.processes, sh.ppn, options.MaxPEs, options.MaxPPN)
	}
	return nil
}

func multiples(n, of int) string {
	below := n / of * of
	if below == 0 {
		return fmt.Sprintf("+p%d and +p%d", of, 2*of)
	}
	return fmt.Sprintf("+p%d and +p%d", below, below+of)
}

// A layout says which host runs which processes.
type layout struct {
	shape
	method method
	shares []share // none is empty
}

type share struct {
	hostfile.Host
	ranks []int
}

// maxPerHost keeps a slip such as +p100000 from bringing a host down.
const maxPerHost = 4096

// place deals the processes out. Hosts take turns, and in its turn a host takes
// as many as its slots hold.
func place(s site, sh shape) (layout, error) {
	if len(s.hosts) == 0 {
		return layout{}, errors.New("no host is left")
	}
	shares := make([]share, len(s.hosts))
	turns := make([]int, len(s.hosts))
	slots, seen := 0, 0
	for _, h := range s.hosts {
		slots += h.Slots
	}
	for i, h := range s.hosts {
		shares[i].Host = h
		switch n, hosts := sh.processes, len(s.hosts); {
		case sh.even:
			turns[i] = (n + hosts - 1 - i) / hosts
		case s.method == viaSlurm: // use the whole allocation, in proportion
			turns[i] = (n*(seen+h.Slots)+slots-1)/slots - (n*seen+slots-1)/slots
			seen += h.Slots
		default:
			turns[i] = max(h.Slots/max(sh.ppn, 1), 1)
		}
	}
	for rank := 0; rank < sh.processes; {
		before := rank
		for i := range shares {
			h := &shares[i]
			for range min(turns[i], sh.processes-rank) {
				if h.MaxSlots == 0 || (len(h.ranks)+1)*max(sh.ppn, 1) <= h.MaxSlots {
					h.ranks = append(h.ranks, rank)
					rank++
				}
			}
		}
		if rank == before {
			return layout{}, fmt.Errorf("the hosts' max_slots leave room for %d of the %d processes", rank, sh.processes)
		}
	}
	lay := layout{shape: sh, method: s.method}
	for _, h := range shares {
		if len(h.ranks) > maxPerHost && s.method != viaMPI {
			return lay, fmt.Errorf("+p or ++n would put %d processes on %s, and the limit is %d; use more hosts or ++ppn", len(h.ranks), h.Name, maxPerHost)
		} else if len(h.ranks) > 0 {
			lay.shares = append(lay.shares, h)
		}
	}
	return lay, nil
}

// hostsByRank returns nil where the MPI launcher chooses.
func (lay layout) hostsByRank() []string {
	if lay.method == viaMPI {
		return nil
	}
	names := make([]string, lay.processes)
	for _, h := range lay.shares {
		for _, rank := range h.ranks {
			names[rank] = h.Name
		}
	}
	return names
}

// String has a line per host, as ++dry-run prints it.
func (lay layout) String() string {
	var b strings.Builder
	for _, h := range lay.shares {
		pes := "one PE per CPU"
		if lay.ppn > 0 {
			pes = "PEs " + spans(h.ranks, lay.ppn)
		}
		fmt.Fprintf(&b, "%s: processes %s; %s\n", h.Name, spans(h.ranks, 1), pes)
	}
	return b.String()
}

// spans lists the numbers that the sorted ranks cover, with width each: 0-3,8.
func spans(ranks []int, width int) string {
	var parts []string
	for i := 0; i < len(ranks); i++ {
		lo := ranks[i] * width
		for i+1 < len(ranks) && ranks[i+1] == ranks[i]+1 {
			i++
		}
		part := strconv.Itoa(lo)
		if hi := (ranks[i]+1)*width - 1; hi > lo {
			part += "-" + strconv.Itoa(hi)
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, ",")
}

func (lay layout) describeHosts() string {
	if len(lay.shares) > 8 {
		return fmt.Sprintf("%d hosts", len(lay.shares))
	}
	var names []string
	for _, h := range lay.shares {
		names = append(names, h.Name)
	}
	return strings.Join(names, ", ")
}
