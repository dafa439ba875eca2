//go:build unix

package main

import (
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/charmgo-hpc/charmgo/internal/base/options"
	"github.com/charmgo-hpc/charmgo/internal/launch"
)

func catchSignals() chan os.Signal {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, unix.SIGINT, unix.SIGTERM, unix.SIGQUIT, unix.SIGUSR1, unix.SIGUSR2, unix.SIGTSTP, unix.SIGCONT)
	if !signal.Ignored(unix.SIGHUP) { // nohup
		signal.Notify(signals, unix.SIGHUP)
	}
	signal.Ignore(unix.SIGTTIN) // reading the terminal from the background must not stop the job
	return signals
}

func obeySignals(signals <-chan os.Signal, l *launch.Launch, opts *options.Set) {
	for sig := range signals {
		switch sig := sig.(syscall.Signal); sig {
		case unix.SIGQUIT:
			go l.Dump()
		case unix.SIGUSR1:
			l.Stop()
		case unix.SIGTERM:
			l.Terminate()
		case unix.SIGUSR2:
			if err := resizeFromFile(l, options.ResizeFile.In(opts)); err != nil {
				fail(1, fmt.Errorf("SIGUSR2: %w; the job goes on", err))
			}
		case unix.SIGTSTP: // the children are in process groups of their own
			l.Signal(unix.SIGSTOP)
			_ = unix.Kill(os.Getpid(), unix.SIGSTOP)
		case unix.SIGCONT:
			l.Signal(unix.SIGCONT)
		default:
			l.Interrupt(128+int(sig), "ended by "+unix.SignalName(sig))
		}
	}
}

func resizeFromFile(l *launch.Launch, file string) error {
	if file == "" {
		return fmt.Errorf("no %s was given", options.ResizeFile.Name())
	}
	data, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	text := strings.TrimSpace(string(data))
	pes, err := strconv.Atoi(strings.TrimPrefix(text, "+p"))
	if err != nil {
		return fmt.Errorf("%s holds %.40q, not a PE count", file, text)
	}
	return l.Resize(pes, 0)
}
