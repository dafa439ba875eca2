package sched

import "syscall"

// yieldCPU lets another thread have this CPU.
func yieldCPU() { _, _, _ = syscall.RawSyscall(syscall.SYS_SCHED_YIELD, 0, 0, 0) }

const canYieldCPU = true
