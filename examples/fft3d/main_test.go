package main

import (
	"os"
	"strings"
	"testing"

	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
)

func TestMain(m *testing.M) {
	jobtest.Dispatch(map[string]func(){"fft3d": main})
	os.Exit(m.Run())
}

func TestTheTransformMatchesTheFormula(t *testing.T) {
	for _, transport := range jobtest.Transports() {
		for _, args := range []string{"+p1 -n 1 -rows 1 -columns 1", "+p2", "+p3 -n 30 -rows 7 -columns 4", "+p6 ++ppn 2 -n 48 -rows 2 -columns 3"} {
			job := jobtest.Job{Program: "fft3d", Args: append([]string{"+transport", transport}, strings.Fields(args)...)}
			if out := jobtest.Run(t, job).OK(t); !strings.Contains(out, "matches the formula") {
				t.Errorf("%s over %s: %s", args, transport, out)
			}
		}
	}
}

func TestTooManyPencilsAreRefused(t *testing.T) {
	jobtest.Run(t, jobtest.Job{Program: "fft3d", Args: []string{"+p1", "-n", "3"}}).Fails(t, "-rows 4", "from 1 to -n")
}
