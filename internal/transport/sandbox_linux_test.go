package transport

import (
	"os"
	"runtime"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

func init() {
	programs["sandboxed"] = func() {
		must(0, forbidKernelCopies())
		inJob((*process).ring)
	}
}

// forbidKernelCopies does to this process what a container's filter may.
func forbidKernelCopies() error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, // the call's number
		{Code: unix.BPF_JMP | unix.BPF_JEQ, K: unix.SYS_PROCESS_VM_READV, Jt: 2},
		{Code: unix.BPF_JMP | unix.BPF_JEQ, K: unix.SYS_PROCESS_VM_WRITEV, Jt: 1},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)},
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return errno
	}
	return nil
}

func TestPacketsWhereKernelCopiesAreForbidden(t *testing.T) {
	r := run(t, "sandboxed", "+p2", "+transport", "shm", "+rendezvous", "read", "1000000")
	if strings.Contains(r.Stderr, unix.ENOSYS.Error()) && os.Getenv("CI") == "" {
		t.Skip("this kernel has no seccomp")
	}
	wantIn(t, r.OK(t), "1000000 bytes over shm", "fragmented=1", "kernel-copies=0")
}
