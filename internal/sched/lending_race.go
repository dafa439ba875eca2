//go:build race

package sched

import "runtime"

// Race says whether the build has the race detector.
const Race = true

func raceErrors() int { return runtime.RaceErrors() }
