package shm

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/charmgo-hpc/charmgo/internal/base/ring"
	"github.com/charmgo-hpc/charmgo/machine"
)

// A peer is another process, as this one has it mapped.
type peer struct {
	*queue
	rank  int
	pid   int
	can   machine.Capability
	conn  *net.UnixConn
	fd    int       // the descriptor of conn
	pool  *os.File  // nil if the peer's is not shared
	views [2][]byte // the latest mappings of pool: read-only, and writable
	maps  [][]byte  // every mapping of it ever made: buffers may point into old ones
	stuck int       // the size of a packet that found no room in the queue, or 0
}

// greet exchanges files with a process that has proved the secret.
func (d *device) greet(conn net.Conn, rank int) (_ *peer, err error) {
	p := &peer{rank: rank, conn: conn.(*net.UnixConn)}
	defer func() {
		if err != nil {
			p.Close()
		}
	}()
	if err := p.identify(); err != nil {
		return nil, err
	}
	fds := []int{int(d.file.Fd())}
	if pool := d.env.Pool.File(); pool != nil {
		fds = append(fds, int(pool.Fd()))
	}
	if _, _, err := p.conn.WriteMsgUnix([]byte{byte(len(fds))}, unix.UnixRights(fds...), nil); err != nil {
		return nil, err
	}
	if err := p.receiveFiles(d.env.Size); err != nil {
		return nil, err
	}
	name := []byte(socketName(d.cards[rank]))
	if !bytes.HasPrefix(p.mem[nameAt:addressAt], name) {
		return nil, errors.New("the memory that it passed is not the memory that it uses")
	}
	if p.pool != nil && len(fds) == 2 {
		p.can = machine.CanMap
	}
	// A security module or a container may forbid process_vm_readv, so try it.
	probe := machine.Work{Op: machine.OpRead, Data: make([]byte, len(name)), Addr: ring.Word(p.mem, addressAt).Load() + nameAt}
	if p.pid != 0 && p.copy(&probe) == nil && bytes.Equal(probe.Data, name) {
		p.can |= machine.CanRead | machine.CanWrite
	}
	return p, conn.SetDeadline(time.Time{})
}

// identify finds the peer's pid, and refuses a process of another user.
func (p *peer) identify() error {
	raw, err := p.conn.SyscallConn()
	if err != nil {
		return err
	}
	if err := raw.Control(func(fd uintptr) { p.fd = int(fd) }); err != nil {
		return err
	}
	cred, err := unix.GetsockoptUcred(p.fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return os.NewSyscallError("getsockopt", err)
	}
	if int(cred.Uid) != os.Geteuid() {
		return fmt.Errorf("it is run by user %d", cred.Uid)
	}
	p.pid = int(cred.Pid)
	return nil
}

func (p *peer) receiveFiles(ranks int) error {
	var count [1]byte
	control := make([]byte, unix.CmsgSpace(2*4))
	_, n, _, _, err := p.conn.ReadMsgUnix(count[:], control)
	if err != nil {
		return err
	}
	var fds []int
	if messages, _ := unix.ParseSocketControlMessage(control[:n]); len(messages) == 1 {
		fds, _ = unix.ParseUnixRights(&messages[0])
	}
	if len(fds) == 0 || len(fds) != int(count[0]) {
		for _, fd := range fds {
			unix.Close(fd)
		}
		return errors.New("its memory did not arrive; see ulimit -n")
	}
	f := os.NewFile(uintptr(fds[0]), "peer's queue")
	defer f.Close()
	if len(fds) > 1 {
		p.pool = os.NewFile(uintptr(fds[1]), "peer's pool")
	}
	if info, err := f.Stat(); err != nil || info.Size() != int64(queueBytes(ranks)) {
		return errors.Join(errors.New("its queue has the wrong size"), err)
	}
	p.queue, err = mapQueue(f, ranks)
	return err
}

// view returns part of the peer's pool. The file doubles as it grows, so mapping
// all of it each time at most doubles the address space that it takes.
func (p *peer) view(offset, size uint64, writable bool) ([]byte, error) {
	view, protection := &p.views[0], unix.PROT_READ
	if writable {
		view, protection = &p.views[1], unix.PROT_READ|unix.PROT_WRITE
	}
	holds := func(n uint64) bool { return offset <= n && size <= n-offset }
	if !holds(uint64(len(*view))) {
		info, err := p.pool.Stat()
		if err != nil {
			return nil, err
		}
		if !holds(uint64(info.Size())) {
			return nil, fmt.Errorf("%d bytes at %d are outside a pool of %d", size, offset, info.Size())
		}
		mem, err := unix.Mmap(int(p.pool.Fd()), 0, int(info.Size()), protection, unix.MAP_SHARED)
		if err != nil {
			return nil, os.NewSyscallError("mmap", err)
		}
		*view = mem
		p.maps = append(p.maps, mem)
	}
	return (*view)[offset : offset+size : offset+size], nil
}

// copy reads or writes any memory of the peer, through the kernel.
func (p *peer) copy(w *machine.Work) error {
	call := unix.ProcessVMReadv
	if w.Op == machine.OpWrite {
		call = unix.ProcessVMWritev
	}
	for at := 0; at < len(w.Data); {
		local := [1]unix.Iovec{{Base: &w.Data[at]}}
		local[0].SetLen(len(w.Data) - at)
		n, err := call(p.pid, local[:], []unix.RemoteIovec{{Base: uintptr(w.Addr) + uintptr(at), Len: len(w.Data) - at}}, 0)
		if err != nil {
			return fmt.Errorf("copying between processes: %w", err)
		}
		at += n
	}
	return nil
}

// nudge wakes the peer if it has asked for that.
func (p *peer) nudge() {
	if p.asleep.Load() != 0 {
		p.sendWakeup()
	}
}

// sendWakeup writes a byte to the socket, unless another sender has done so. It
// ignores errors: a full socket holds a wake-up already, and listen reports a closed one.
func (p *peer) sendWakeup() {
	if p.asleep.Swap(0) != 0 {
		unix.Send(p.fd, []byte{0}, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL) //nolint:errcheck // see above
	}
}

// listen turns the peer's nudges into wake-ups, until the socket ends.
func (p *peer) listen(wake func()) error {
	var wakeups [16]byte
	for {
		if _, err := p.conn.Read(wakeups[:]); err != nil {
			return err
		}
		wake()
	}
}

func (p *peer) Close() error {
	p.conn.Close() // a lobby that is closing may have done so
	var errs []error
	if p.queue != nil {
		errs = append(errs, unix.Munmap(p.mem))
	}
	for _, mem := range p.maps {
		errs = append(errs, unix.Munmap(mem))
	}
	if p.pool != nil {
		errs = append(errs, p.pool.Close())
	}
	return errors.Join(errs...)
}
