package job

import (
	"bytes"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"

	"github.com/rs/zerolog"

	"github.com/charmgo-hpc/charmgo/internal/launch/affinity"
	"github.com/charmgo-hpc/charmgo/internal/launch/boot"
	"github.com/charmgo-hpc/charmgo/internal/launch/grant"
)

// envOversubscribe says that more PEs than CPUs are meant, and need no warning.
const envOversubscribe = "CHARMGO_OVERSUBSCRIBE"

// fitAlone returns how the PEs of a process that runs alone fit its CPUs.
func fitAlone(pes int) grant.Fit {
	const host = "this host"
	byLauncher := os.Getenv("PMIX_RANK") != "" || os.Getenv("PMI_RANK") != "" // as under mpirun -n 1
	limits := slices.Concat(grant.Allocation(host, true), grant.Quotas(), bindings(host, pes, byLauncher))
	return grant.Judge(limits, [][]byte{grant.Card(limits)}, 0, pes, host)
}

// fitLaunched is fitAlone for the processes of a job, which must all call it. In the
// same exchange it gathers the cpus of this host's processes, by local rank.
func fitLaunched(s *boot.Session, cpus string) (fit grant.Fit, localCPUs []string, err error) {
	limits := slices.Concat(grant.Allocation(s.Host, false), grant.Quotas(), bindings(s.Host, s.PPN, !boot.ByCharmrun()))
	if boot.ByCharmrun() {
		grant.LeaveToCharmrun(limits)
	}
	cards, err := s.Exchange(0, append([]byte(cpus+"\n"), grant.Card(limits)...))
	if err != nil {
		return grant.Fit{}, nil, err
	}
	for rank, card := range cards {
		theirs, rest, _ := bytes.Cut(card, []byte("\n"))
		cards[rank] = rest
		if s.Hosts[rank] == s.Host {
			localCPUs = append(localCPUs, string(theirs))
		}
	}
	return grant.Judge(limits, cards, s.Rank, s.PPN, s.Host), localCPUs, nil
}

// bindings returns the limit of the CPUs that the process may run on. Having more PEs is the
// user's own business on a whole host or under taskset, so those get no warning.
func bindings(host string, pes int, byLauncher bool) []grant.Limit {
	cpus, list := runtime.NumCPU(), affinity.Binding()
	l := grant.Limit{CPUs: float64(cpus), Scope: "binding " + host + " " + list}
	switch inCpuset, online := affinity.Counts(); {
	case cpus < inCpuset && byLauncher:
		l.Source, l.Remedy = "that the launcher bound them to", wideningOption(pes)
	case cpus == inCpuset && cpus < online:
		l.Source, l.Remedy = "of a cpuset ("+list+")", "give the container or the job more CPUs"
	}
	return []grant.Limit{l}
}

func wideningOption(pes int) string {
	switch {
	case os.Getenv("OMPI_COMM_WORLD_RANK") != "":
		return fmt.Sprintf("give mpirun --map-by slot:PE=%d or --bind-to none", pes)
	case os.Getenv("SLURM_CPU_BIND") != "" && os.Getenv("MPI_LOCALNRANKS") == "": // not Hydra's, by way of srun
		return fmt.Sprintf("give srun --cpus-per-task=%d", pes)
	}
	return "have it bind each process to more CPUs, or to none"
}

// A program may call Run many times.
var warnOfFitOnce sync.Once

func warnOfFit(log zerolog.Logger, fit grant.Fit) {
	if fit.Warning != "" && os.Getenv(envOversubscribe) == "" {
		warnOfFitOnce.Do(func() { log.Warn().Msg(fit.Warning) })
	}
}
