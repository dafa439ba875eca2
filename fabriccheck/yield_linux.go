package main

import "syscall"

// yieldCPU lets another process have this CPU, which runtime.Gosched does not.
func yieldCPU() { _, _, _ = syscall.Syscall(syscall.SYS_SCHED_YIELD, 0, 0, 0) }
