//go:build long

package restart

const seeds, kills = 64, 200
