//go:build !unix

package mempool

func systemMemory(bool) memory { return heap{} }
