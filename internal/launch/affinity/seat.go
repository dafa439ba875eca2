package affinity

import "runtime"

// Reseat returns what a PE calls when it finds itself taking turns with another
// thread. The PEs of this process are numbered from first among the host's.
//
// On a host with a PE for every CPU, Linux now and then wakes one on another's
// CPU, and leaves both there for milliseconds while a CPU idles. So each has a
// seat, which it moves to and is at once free to leave. On any other host, and
// for a PE that is pinned, nothing happens.
func Reseat(first, hostPEs int) func(lane int) {
	return func(lane int) {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		granted, err := threadCPUs()
		if err == nil && len(granted) == hostPEs && pinThread(granted[first+lane]) == nil {
			_ = pinThread(granted...) // it had them a moment ago
		}
	}
}
