//go:build !race

package chare_test

const manyThreads = 100_000
