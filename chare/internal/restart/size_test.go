//go:build !long

package restart

const seeds, forgeries = 24, 40
