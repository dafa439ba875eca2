package boot

import (
	"strings"
	"testing"
)

func environment(pairs string) func(string) string {
	env := map[string]string{}
	for pair := range strings.FieldsSeq(pairs) {
		name, value, _ := strings.Cut(pair, "=")
		env[name] = value
	}
	return func(name string) string { return env[name] }
}

const (
	stepOfOne  = " SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1"
	stepOfFour = " SLURM_PROCID=2 SLURM_STEP_NUM_TASKS=4"
)

func TestRanksThatCannotMeetAreRefused(t *testing.T) {
	for env, advice := range map[string]string{
		"":                              "",
		"SLURM_PROCID=0 SLURM_NTASKS=4": "", // a batch script
		stepOfOne:                       "",
		"PMI_RANK=0 PMI_SIZE=1":         "",
		"PMIX_RANK=0" + stepOfOne:       "",
		"PALS_RANKID=0" + stepOfOne:     "",
		"FLUX_TASK_RANK=0 FLUX_JOB_SIZE=1 PMIX_RANK=0":                           "",
		"PMI_PORT=a:1 PMI_ID=0 MPI_LOCALNRANKS=1" + stepOfOne:                    "",
		"OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=1 PMIX_RANK=0" + stepOfFour: "",

		stepOfFour:                 "srun --mpi=pmi2 PROGRAM, or charmrun +p4",
		"PMIX_RANK=2" + stepOfFour: "srun --mpi=pmi2",
		"OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=3" + stepOfOne: "++mpiexec +p3",
		"MV2_COMM_WORLD_RANK=0 MV2_COMM_WORLD_SIZE=3":               "++mpiexec +p3",
		"PMI_RANK=0 PMI_SIZE=3 PALS_RANKID=0":                       "++mpiexec +p3",
		"FLUX_TASK_RANK=0 FLUX_JOB_SIZE=3" + stepOfOne:              `"flux run" +p3`,

		"PMI_RANK=1": "++mpiexec +pN",
		"PMI_PORT=a:1 PMI_ID=0 MPI_LOCALNRANKS=1":                 "leave out -pmi-port", // others may be on other hosts
		"PMI_PORT=a:1 PMI_ID=0 MPI_LOCALNRANKS=2" + stepOfOne:     "leave out -pmi-port",
		"PALS_RANKID=0 PALS_LOCAL_SIZE=2 PMIX_RANK=0" + stepOfOne: "PALS_RANKID",
		"ALPS_APP_PE=3":           "aprun",
		"PMIX_RANK=0":             "PMIx is not supported",
		"PMIX_RANK=1" + stepOfOne: "PMIx is not supported",
	} {
		err := checkAlone(environment(env))
		if advice == "" && err != nil {
			t.Errorf("%s: %v", env, err)
		}
		if advice != "" && (err == nil || !strings.Contains(err.Error(), advice) || !strings.Contains(err.Error(), envAlone)) {
			t.Errorf("%s: got %v, want advice with %q", env, err, advice)
		}
	}
}

// Each launcher that the advice sends through ++mpiexec must then yield a rank.
func TestTheInnermostLauncherGivesTheRank(t *testing.T) {
	for name := range strings.FieldsSeq("OMPI_COMM_WORLD_RANK MV2_COMM_WORLD_RANK PMI_RANK PMI_ID PALS_RANKID ALPS_APP_PE PMIX_RANK FLUX_TASK_RANK SLURM_PROCID") {
		env := environment(stepOfFour + " " + name + "=7")
		if rank, err := launcherRank("", env); rank != 7 || err != nil {
			t.Errorf("%s: got %d, %v", name, rank, err)
		}
		if rank, err := launcherRank("5", env); rank != 5 || err != nil {
			t.Errorf("%s beside charmrun's own: got %d, %v", name, rank, err)
		}
	}
	if _, err := launcherRank("", environment("")); err == nil {
		t.Error("got a rank from nothing")
	}
}
