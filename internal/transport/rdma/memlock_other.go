//go:build !linux

package rdma

// Memlock returns how many bytes this process may register.
func Memlock() int64 { return Unlimited }
