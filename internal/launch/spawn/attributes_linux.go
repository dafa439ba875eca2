package spawn

import "syscall"

// A new session would also do, but Linux schedules each session as a group, and
// sched_yield does not give way across groups.
func attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
