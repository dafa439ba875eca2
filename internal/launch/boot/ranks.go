package boot

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A foreign launcher is known by its variables: a process's rank, the number of
// ranks, and the number on this host. Some lack the last two.
type foreign struct {
	rank, size, localSize string
	advice                string // N stands for the number of ranks
}

const (
	useMPIExec  = "use charmrun ++mpiexec +pN PROGRAM"
	useLauncher = "use charmrun ++mpiexec ++remote-shell LAUNCHER +pN PROGRAM"
)

// foreigners has the schedulers last: their variables are stale under an MPI launcher.
var foreigners = []foreign{
	{rank: "OMPI_COMM_WORLD_RANK", size: "OMPI_COMM_WORLD_SIZE", advice: "Open MPI's mpirun has no PMI-2: " + useMPIExec},
	{rank: "MV2_COMM_WORLD_RANK", size: "MV2_COMM_WORLD_SIZE", advice: "there is no PMI_FD: " + useMPIExec},
	{rank: "PMI_RANK", size: "PMI_SIZE", advice: "there is no PMI_FD: " + useMPIExec},
	{rank: "PMI_ID", localSize: "MPI_LOCALNRANKS", advice: "PMI_PORT is not supported: leave out -pmi-port, or " + useMPIExec},
	{rank: "PALS_RANKID", localSize: "PALS_LOCAL_SIZE", advice: useMPIExec},
	{rank: "ALPS_APP_PE", advice: "use charmrun ++mpiexec ++remote-shell aprun +pN PROGRAM"},
	{rank: "PMIX_RANK", advice: "PMIx is not supported: " + useLauncher},
	{rank: "FLUX_TASK_RANK", size: "FLUX_JOB_SIZE", advice: `use charmrun ++mpiexec ++remote-shell "flux run" +pN PROGRAM`},
	{rank: "SLURM_PROCID", size: "SLURM_STEP_NUM_TASKS", advice: "use srun --mpi=pmi2 PROGRAM, or charmrun +pN PROGRAM inside the allocation"},
}

// launcherRank returns the rank that charmrun gave, or else the launcher that it used.
func launcherRank(given string, getenv func(string) string) (int, error) {
	if given != "" {
		return strconv.Atoi(given)
	}
	names := []string{EnvRank}
	for _, l := range foreigners {
		if text := getenv(l.rank); text != "" {
			return strconv.Atoi(text)
		}
		names = append(names, l.rank)
	}
	return 0, fmt.Errorf("the launcher gave no rank in any of %s", strings.Join(names, ", "))
}

// HidesRank reports whether a variable of this shell, as NAME=VALUE, could be taken for
// the rank in a process that another launcher starts. The table's last outranks none.
func HidesRank(pair string) bool {
	return slices.ContainsFunc(foreigners[:len(foreigners)-1], func(l foreign) bool { return strings.HasPrefix(pair, l.rank+"=") })
}

// checkAlone refuses to run as one of several ranks that cannot find each other.
// Rank 0 of a launcher that gives no size may be one, so it runs only in a
// scheduler's step of one task.
func checkAlone(getenv func(string) string) error {
	number := func(name string) int {
		if n, err := strconv.Atoi(getenv(name)); err == nil {
			return n
		}
		return -1
	}
	var unsized foreign
	for _, l := range foreigners {
		size := number(l.size)
		if size < 0 {
			// A batch script has SLURM_PROCID, and is no task.
			if unsized.rank == "" && number(l.rank) >= 0 && l.rank != "SLURM_PROCID" {
				unsized = l
			}
			continue
		}
		if unsized.rank != "" && (number(unsized.rank) != number(l.rank) || number(unsized.localSize) > size) {
			break // l started the launcher, not this process
		}
		if size <= 1 {
			return nil
		}
		return fmt.Errorf("started as one of %d ranks that cannot find each other; %s (for separate jobs, set %s=1)",
			size, strings.Replace(l.advice, "+pN", fmt.Sprint("+p", size), 1), envAlone)
	}
	if unsized.rank == "" {
		return nil
	}
	return fmt.Errorf("started as rank %d (%s) of an unknown number that cannot find each other; %s (for a single rank or separate jobs, set %s=1)",
		number(unsized.rank), unsized.rank, unsized.advice, envAlone)
}
