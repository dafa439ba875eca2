//go:build !race

package sched

// Race says whether the build has the race detector.
const Race = false

func raceErrors() int { return 0 }
