//go:build !linux

package boot

import (
	"net"
	"time"
)

// limitRetransmits leaves the system's own limit in place.
func limitRetransmits(*net.TCPConn, time.Duration) error { return nil }
