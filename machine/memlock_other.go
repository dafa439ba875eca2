//go:build !linux && !darwin

package machine

func lockLimit() int64 { return 0 }
