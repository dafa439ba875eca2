package sched

import (
	"fmt"
	"runtime"
	"strings"
)

const module = "github.com/charmgo-hpc/charmgo/"

// userStack returns the panicking goroutine's stack, from the panic down to the
// user's outermost frame.
func userStack() string {
	pcs := make([]uintptr, 100)
	frames := runtime.CallersFrames(pcs[:runtime.Callers(2, pcs)])
	var lines []string
	keep := 0
	for more := true; more; {
		var f runtime.Frame
		f, more = frames.Next()
		switch {
		case f.Function == "runtime.gopanic" || f.Function == "runtime.Goexit":
			lines = nil
			keep = 0
		case f.Function == module+"internal/sched.(*PE).Guard" && len(lines) > 0:
			more = false
		default:
			lines = append(lines, fmt.Sprintf("%s\n\t%s:%d", f.Function, f.File, f.Line))
			if !ours(f.Function) {
				keep = len(lines)
			}
		}
	}
	if keep > 0 {
		lines = lines[:keep]
	}
	return strings.Join(lines, "\n")
}

func ours(function string) bool {
	for _, prefix := range []string{module + "internal/", module + "chare.", module + "chare/task.", module + "chare/fileio.", module + "runtime.", "runtime.", "iter."} {
		if strings.HasPrefix(function, prefix) {
			return true
		}
	}
	return false
}
