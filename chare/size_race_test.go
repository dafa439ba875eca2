//go:build race

package chare_test

// The race detector keeps hundreds of KiB for each goroutine.
const manyThreads = 1000

// It makes sync.Pool drop a quarter of what it gets, so naming a function with regexp allocates
// this much more.
const poolLoss = 20 << 10

// It is also ten times slower. Leaks are left to the plain build.
func init() { flatTotal = 10_000 }
