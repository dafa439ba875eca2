package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/base/options"
	"github.com/charmgo-hpc/charmgo/internal/launch"
)

// ++stop and ++resize reach a running charmrun over a local socket. The request
// is a line "PEs PPN", where 0 PEs is a stop, and the answer is accepted or why not.

var (
	_ = command(options.Stop, stop)
	_ = command(options.Resize, resize)
)

const (
	accepted       = "ok"
	requestTimeout = 30 * time.Second
)

func stop(opts *options.Set, args []string) error { return request(options.Stop.In(opts), 0, 0, args) }

func resize(opts *options.Set, args []string) error {
	if !options.PEs.Given(opts) {
		return errors.New("++resize needs the new count: charmrun ++resize PID +pN")
	}
	ppn := 0
	if options.PPN.Given(opts) {
		ppn = options.PPN.In(opts)
	}
	return request(options.Resize.In(opts), options.PEs.In(opts), ppn, args)
}

func request(pid, pes, ppn int, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("unexpected argument %q", args[0])
	}
	conn, err := net.Dial("unix", requestSocket(pid))
	if err != nil {
		return fmt.Errorf("no charmrun of yours has pid %d on this host", pid)
	}
	defer conn.Close()
	if !sameUser(conn) {
		return fmt.Errorf("the charmrun with pid %d is another user's", pid)
	}
	_ = conn.SetDeadline(time.Now().Add(requestTimeout))
	fmt.Fprintln(conn, pes, ppn)
	answer, err := io.ReadAll(io.LimitReader(conn, 1<<16))
	switch {
	case err != nil || len(answer) == 0:
		return fmt.Errorf("charmrun %d did not answer", pid)
	case string(answer) != accepted:
		return errors.New(string(answer))
	}
	return nil
}

// serveRequests answers until its result is called. A job runs without it if
// the socket cannot be made; signals still work.
func serveRequests(l *launch.Launch) (stop func()) {
	listener, err := listenForRequests(requestSocket(os.Getpid()))
	if err != nil {
		return func() {}
	}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			if sameUser(conn) {
				answer(conn, l)
			}
			_ = conn.Close()
		}
	}()
	return func() { _ = listener.Close() }
}

func answer(conn net.Conn, l *launch.Launch) {
	_ = conn.SetDeadline(time.Now().Add(requestTimeout))
	var pes, ppn int
	_, err := fmt.Fscanln(io.LimitReader(conn, 64), &pes, &ppn)
	if err == nil && pes == 0 {
		l.Stop()
	} else if err == nil {
		err = l.Resize(pes, ppn)
	}
	if err != nil {
		fmt.Fprint(conn, err)
		return
	}
	fmt.Fprint(conn, accepted)
}
