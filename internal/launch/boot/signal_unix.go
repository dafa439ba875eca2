//go:build unix

package boot

import (
	"os"
	"os/signal"
	"syscall"
)

func notifyOfStop(signals chan<- os.Signal) { signal.Notify(signals, syscall.SIGUSR1) }
