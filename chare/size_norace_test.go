//go:build !race

package chare_test

const manyThreads = 100_000

const poolLoss = 0
