package boot

import (
	"cmp"
	"net"
	"time"

	"golang.org/x/sys/unix"
)

// limitRetransmits covers what keep-alive does not: a connection with
// unacknowledged data sends no probes.
func limitRetransmits(conn *net.TCPConn, timeout time.Duration) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var setErr error
	err = raw.Control(func(fd uintptr) {
		ms := int(min(timeout.Milliseconds(), 1<<31-1))
		setErr = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, ms)
	})
	return cmp.Or(err, setErr)
}
