package spawn

import (
	"os"
	"syscall"
)

func attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
}

func signalGroup(p *os.Process, _ os.Signal) { _ = p.Kill() }

func statusOf(state *os.ProcessState) Status { return Status{Code: state.ExitCode()} }
