package main

import (
	"os"
	"os/signal"

	"github.com/charmgo-hpc/charmgo/internal/launch"
	"github.com/charmgo-hpc/charmgo/internal/options"
)

func catchSignals() <-chan os.Signal {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt)
	return signals
}

func obeySignals(signals <-chan os.Signal, l *launch.Launch, _ *options.Set) {
	<-signals
	l.Interrupt(130, "interrupted")
}
