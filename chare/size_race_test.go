//go:build race

package chare_test

// The race detector keeps hundreds of KiB for each goroutine.
const manyThreads = 1000

// It is also ten times slower. Leaks are left to the plain build.
func init() { flatTotal = 10_000 }
