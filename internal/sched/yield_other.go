//go:build !linux

package sched

func yieldCPU() {}

const canYieldCPU = false
