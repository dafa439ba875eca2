//go:build !386

package tcp

import (
	"io"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A rawSocket is a non-blocking descriptor that Go's netpoller does not know, so
// that no thread is woken for a message that a spinning one will read. Its calls
// do not block, and so skip the scheduler's bookkeeping. Each pointer that they
// pass is to a slice or a local that outlives the call.
type rawSocket int

func (s rawSocket) read(p []byte) (int, error) {
	n, _, errno := unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(s), uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)), 0, 0, 0)
	if n == 0 {
		return 0, io.EOF
	}
	return outcome("read", n, errno)
}

func (s rawSocket) write(first, second []byte) (int, error) {
	if len(first) == 0 {
		first, second = second, nil
	}
	if len(second) == 0 {
		n, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, uintptr(s), uintptr(unsafe.Pointer(&first[0])), uintptr(len(first)), unix.MSG_NOSIGNAL, 0, 0)
		return outcome("write", n, errno)
	}
	parts := [2]unix.Iovec{{Base: &first[0]}, {Base: &second[0]}}
	parts[0].SetLen(len(first))
	parts[1].SetLen(len(second))
	msg := unix.Msghdr{Iov: &parts[0], Iovlen: 2}
	n, _, errno := unix.RawSyscall(unix.SYS_SENDMSG, uintptr(s), uintptr(unsafe.Pointer(&msg)), unix.MSG_NOSIGNAL)
	return outcome("write", n, errno)
}

func outcome(call string, n uintptr, errno unix.Errno) (int, error) {
	switch errno {
	case 0:
		return int(n), nil
	case unix.EAGAIN, unix.EINTR:
		return 0, nil
	}
	return 0, os.NewSyscallError(call, errno)
}

func (s rawSocket) Close() error { return unix.Close(int(s)) }

// pollNow is epoll_wait with no wait.
func pollNow(epoll int, events []unix.EpollEvent) int {
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(epoll), uintptr(unsafe.Pointer(&events[0])), uintptr(len(events)), 0, 0, 0)
	if errno != 0 {
		return 0
	}
	return int(n)
}
