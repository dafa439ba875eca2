package main

import (
	"os"
	"os/signal"

	"github.com/charmgo-hpc/charmgo/internal/base/options"
	"github.com/charmgo-hpc/charmgo/internal/launch"
)

func catchSignals() chan os.Signal {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt)
	return signals
}

func obeySignals(signals <-chan os.Signal, l *launch.Launch, _ *options.Set) {
	<-signals
	l.Interrupt(130, "interrupted")
}
