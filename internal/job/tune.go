package job

import (
	"math"
	"os"
	"runtime"
	"runtime/debug"
)

// ballast is never touched, so it takes address space and no memory.
var ballast []byte

// tuneGo suits Go's runtime to a process of pes PEs, on a host with hostPEs.
func tuneGo(pes, hostPEs int) {
	// Without spare processors, timers, the netpoller and the watcher wait
	// milliseconds behind spinning PEs.
	cpus := runtime.NumCPU()
	runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0), min(pes, 2*cpus)+2))

	// A collection has no core of its own either, and with a small heap there
	// would be one every 4 MiB. This makes it about 32 MiB for each CPU in use.
	if os.Getenv("GOGC") == "" && debug.SetMemoryLimit(-1) == math.MaxInt64 {
		defer debug.SetGCPercent(debug.SetGCPercent(-1)) // or each allocation here starts one
		ballast = make([]byte, min(32*pes*min(cpus, hostPEs)/hostPEs, 512)<<20)
		useHugePages(len(ballast))
	}
}
