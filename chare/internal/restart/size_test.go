//go:build !long

package restart

const seeds = 24
