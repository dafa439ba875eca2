package fabric

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// Watcher waits in Go's netpoller for a descriptor that a C library owns.
//
// The netpoller wakes at every event of a descriptor it knows, whether or not
// anyone waits. So the library's descriptor sits one-shot in an epoll set of its
// own, and costs nothing until it is armed.
type Watcher struct {
	set     *os.File
	setFD   int
	target  int
	stopped chan struct{}
}

// Watch returns an unarmed Watcher. After each Arm it calls ready once, on its own
// goroutine, as soon as fd is readable. If ready returns true it is armed again.
func Watch(fd int, ready func() (again bool)) (*Watcher, error) {
	setFD, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	err = errors.Join(unix.SetNonblock(setFD, true),
		unix.EpollCtl(setFD, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLONESHOT}))
	if err != nil {
		return nil, errors.Join(os.NewSyscallError("epoll_ctl", err), unix.Close(setFD))
	}
	w := &Watcher{set: os.NewFile(uintptr(setFD), "epoll"), setFD: setFD, target: fd, stopped: make(chan struct{})}
	go w.run(ready)
	return w, nil
}

func (w *Watcher) run(ready func() bool) {
	defer close(w.stopped)
	conn, err := w.set.SyscallConn()
	if err != nil {
		return // closed already
	}
	var events [1]unix.EpollEvent
	_ = conn.Read(func(set uintptr) bool { // ends when the set is closed
		for {
			n, err := unix.EpollWait(int(set), events[:], 0)
			if n <= 0 && !errors.Is(err, unix.EINTR) {
				return false
			}
			if n > 0 && ready() {
				w.Arm()
			}
		}
	})
}

// Arm asks for one call of ready. It must not follow Close.
func (w *Watcher) Arm() {
	// Changing a member of an open set cannot fail.
	_ = unix.EpollCtl(w.setFD, unix.EPOLL_CTL_MOD, w.target, &unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLONESHOT})
}

// Close returns when ready will not be called again. A nil Watcher may be closed.
func (w *Watcher) Close() {
	if w != nil {
		w.set.Close()
		<-w.stopped
	}
}
