// Package mix turns counters and keys into numbers that look random.
package mix

// Bits is the output function of SplitMix64. The homes of hashed keys depend on it.
func Bits(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// Nth returns the nth number of SplitMix64.
func Nth(n uint64) uint64 { return Bits(n * 0x9e3779b97f4a7c15) }
