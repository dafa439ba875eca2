//go:build ibverbs

package chare_test

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
)

// Four processes have one peer too many each, so that all that a program does meets
// queue pairs that close and open again.
func TestChurnOnFewQueuePairs(t *testing.T) {
	if !slices.Contains(jobtest.Transports(), "ibverbs") {
		t.Skip("CHARMGO_TEST_TRANSPORTS lacks ibverbs, as it may on a host with no adapter")
	}
	const seed = 0
	script, _ := newChurnForProcesses(seed)
	dir := t.TempDir()
	for run, layout := range []string{"+p4", "+p3"} {
		args := slices.Concat(strings.Fields(layout+" +transport ibverbs +ibv-queue-pairs 2 +stats"), script.options(run, dir, churnRealPeriod))
		r := jobtest.Run(t, jobtest.Job{Program: "churn", Args: append(args, strconv.Itoa(seed), dir)})
		r.OK(t)
		if run == 0 && !regexp.MustCompile(`queue-pairs-reopened=[1-9]`).MatchString(r.Stderr) {
			t.Errorf("no queue pair was opened again: %v", r)
		}
	}
}
