//go:build long

package collectives_test

func init() { flatMany = 1_000_000 }
