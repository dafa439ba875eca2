//go:build unix && !linux

package mempool

func sharedMemory() memory { return nil }
