//go:build unix

package spawn

import (
	"cmp"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

func signalGroup(p *os.Process, sig os.Signal) { _ = syscall.Kill(-p.Pid, sig.(syscall.Signal)) }

func statusOf(state *os.ProcessState) Status {
	if state == nil {
		return Status{Code: 1}
	}
	if ws := state.Sys().(syscall.WaitStatus); ws.Signaled() {
		return Status{128 + int(ws.Signal()), cmp.Or(unix.SignalName(ws.Signal()), ws.Signal().String())}
	}
	return Status{Code: state.ExitCode()}
}
