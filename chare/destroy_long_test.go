//go:build long

package chare_test

func init() { tempRoundCost = 1 }
