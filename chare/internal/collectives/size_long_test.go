//go:build long

package collectives_test

func init() { flatTotal = 1_000_000 }
