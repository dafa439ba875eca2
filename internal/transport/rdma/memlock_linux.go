package rdma

import "golang.org/x/sys/unix"

// Memlock returns how many bytes this process may register.
func Memlock() int64 {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) != nil {
		return Unlimited
	}
	return int64(min(limit.Cur, Unlimited))
}
