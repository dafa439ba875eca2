//go:build !linux || 386

package tcp

import (
	"syscall"
	"time"
)

func prepare(time.Duration) func(network, address string, c syscall.RawConn) error { return nil }

var newSystemPoller = newPumpPoller

// A watchdog does nothing here: data in flight has the system's own limit.
type watchdog struct{}

func newWatchdog(time.Duration, func(peer int)) *watchdog { return nil }

func (*watchdog) watch(*conn) {}
func (*watchdog) close()      {}
