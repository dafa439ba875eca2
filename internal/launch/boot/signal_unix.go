//go:build unix

package boot

import (
	"os"
	"os/signal"
	"syscall"
)

// onStopSignal calls f at each SIGUSR1, until the result is called.
func onStopSignal(f func()) (stop func()) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGUSR1)
	go func() {
		for range signals {
			f()
		}
	}()
	return func() {
		signal.Stop(signals)
		close(signals)
	}
}
