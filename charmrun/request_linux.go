package main

import (
	"fmt"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

// requestSocket is abstract, so that nothing is left after a SIGKILL. Anyone can
// connect to such a socket, hence sameUser.
func requestSocket(pid int) string { return fmt.Sprintf("@charmrun-%d", pid) }

func listenForRequests(name string) (net.Listener, error) { return net.Listen("unix", name) }

func sameUser(conn net.Conn) (same bool) {
	raw, err := conn.(*net.UnixConn).SyscallConn()
	if err != nil {
		return false
	}
	_ = raw.Control(func(fd uintptr) {
		cred, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
		same = err == nil && int(cred.Uid) == os.Geteuid()
	})
	return same
}
