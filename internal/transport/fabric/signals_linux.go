package fabric

import (
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// An action is the kernel's struct sigaction, with room to spare. It starts with the handler.
type action [8]uintptr

const ignored = 1 // SIG_IGN

// guarding keeps one call from taking another's intruder for the program's own handler.
var guarding sync.Mutex

// Guard runs call, which sets up or closes a part of a library, and then takes back the
// signals that the library has claimed. Its handlers would end the process at a nil
// dereference, and hide SIGTERM from os/signal.
//
// Calls run one at a time, so each may also change the environment while it lasts.
func Guard(call func() error) error {
	guarding.Lock()
	defer guarding.Unlock()
	var before [32]action
	for signal := 1; signal < len(before); signal++ {
		sigaction(signal, nil, &before[signal])
	}
	err := call()
	for signal := 1; signal < len(before); signal++ {
		var now action
		sigaction(signal, nil, &now)
		// Go has one handler for all signals. That, or none, may be another goroutine's doing.
		if now != before[signal] && now[0] > ignored && now[0] != before[unix.SIGURG][0] {
			sigaction(signal, &before[signal], nil)
		}
	}
	return err
}

// sigaction cannot fail for a signal that is only read, or that has had a handler.
func sigaction(signal int, set, old *action) {
	const maskBytes = 8
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(signal), uintptr(unsafe.Pointer(set)), uintptr(unsafe.Pointer(old)), maskBytes, 0, 0)
}
