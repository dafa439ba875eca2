//go:build long

package restart

const seeds, forgeries = 256, 5000
