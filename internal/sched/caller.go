package sched

import (
	"fmt"
	"runtime"
	"slices"
)

// guardPC is where Guard calls its function.
var guardPC = func() uintptr {
	var pc [1]uintptr
	(*PE)(nil).Guard(func() { runtime.Callers(2, pc[:]) })
	return pc[0]
}()

// guarded reports whether the caller runs under Guard, as the goroutine of a PE and its threads
// do. A stack that is too deep to tell counts as one of those.
//
//go:noinline
func guarded() bool {
	var pcs [128]uintptr
	n := runtime.Callers(2, pcs[:])
	return n == len(pcs) || slices.Contains(pcs[:n], guardPC)
}

// UserCaller returns the place in the program that called into the library.
func UserCaller() string {
	var callers [32]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(1, callers[:])])
	for {
		f, more := frames.Next()
		if !more || !ours(f.Function) {
			return fmt.Sprintf("%s:%d", f.File, f.Line)
		}
	}
}
