//go:build long

package collectives_test

func init() { flatTags, flatSections = 1_000_000, 1_000_000 }
