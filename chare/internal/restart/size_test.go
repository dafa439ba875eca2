//go:build !long

package restart

const seeds, kills = 24, 20
