//go:build !linux

package job

func useHugePages(int) {}
