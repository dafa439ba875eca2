//go:build long

package restart

const seeds, kills = 256, 200
