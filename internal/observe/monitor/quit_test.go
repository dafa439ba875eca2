//go:build unix

package monitor_test

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
)

func TestSIGQUITShowsEveryPEAndTheJobGoesOn(t *testing.T) {
	for name, words := range map[string][]string{
		"alone":    {jobtest.Self(t)},
		"charmrun": {jobtest.Build(t, "github.com/charmgo-hpc/charmgo/charmrun"), jobtest.Self(t)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			gate := newGate(t)
			cmd := exec.Command(words[0], append(words[1:], "+p2", string(gate))...)
			cmd.Env = append(os.Environ(), jobtest.Env("stuck")...)
			job := jobtest.Command(t, cmd)
			job.Await(1, "^blocked$")
			for round := 1; round <= 2; round++ {
				if err := cmd.Process.Signal(syscall.SIGQUIT); err != nil {
					t.Fatal(err)
				}
				for _, line := range []string{
					`PE 1 is running Cell\.Block`, `PE 0 is between methods`,
					`Cell\[0\] holds a message for Cell\.Never`, `Cell\[0\]\.Wait waits for`, `the body waits for`,
				} {
					job.Await(round, line)
				}
			}
			if stderr := gate.open(t, job).Stderr; strings.Contains(stderr, "goroutine") {
				t.Errorf("Go's own dump is there:\n%s", stderr)
			}
		})
	}
}
