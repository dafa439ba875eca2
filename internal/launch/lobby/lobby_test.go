package lobby

import (
	"context"
	"io"
	"net"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

// A desk is a listener in memory, so that the tests run on synctest's clock.
type desk struct {
	conns  chan net.Conn
	closed chan struct{}
	err    error // of every Accept
}

func newDesk() *desk { return &desk{conns: make(chan net.Conn, 1), closed: make(chan struct{})} }

func (d *desk) Accept() (net.Conn, error) {
	if d.err != nil {
		return nil, d.err
	}
	select {
	case conn := <-d.conns:
		return conn, nil
	case <-d.closed:
		return nil, net.ErrClosed
	}
}

func (d *desk) Close() error   { close(d.closed); return nil }
func (d *desk) Addr() net.Addr { return &net.TCPAddr{} }

func (d *desk) connect(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	d.conns <- far
	return near, nil
}

const hostTimeout = 5 * time.Second

func open(t *testing.T, rank int, d *desk, connect func(context.Context, string, string) (net.Conn, error)) (*Lobby[net.Conn], chan error) {
	failures := make(chan error, 8)
	l := Open(Config[net.Conn]{
		Rank: rank, Size: 2, Listener: d, Connect: connect, HostTimeout: hostTimeout,
		Greet: func(conn net.Conn, _ int) (net.Conn, error) {
			if rank == 0 {
				_, err := io.ReadFull(conn, make([]byte, 1))
				return conn, err
			}
			time.Sleep(time.Hour) // stopped after the proof
			_, err := conn.Write([]byte{1})
			return conn, err
		},
		Arrived:  func() {},
		Failed:   func(_ int, err error) { failures <- err },
		Stranger: func(net.Addr, error) {},
	})
	t.Cleanup(l.Close)
	return l, failures
}

func wantFailure(t *testing.T, failures chan error, within time.Duration, text string) {
	t.Helper()
	select {
	case err := <-failures:
		if !strings.Contains(err.Error(), text) {
			t.Errorf("no %q in: %v", text, err)
		}
	case <-time.After(within):
		t.Errorf("no failure within %v", within)
	}
}

func TestAStoppedPeerIsWaitedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		far := newDesk()
		dialer, failures := open(t, 0, newDesk(), far.connect)
		dialer.Dial(1, "far")
		time.Sleep(time.Hour) // stopped before it accepts
		acceptor, _ := open(t, 1, far, nil)
		time.Sleep(2 * time.Hour)
		if len(failures) > 0 {
			t.Fatal(<-failures)
		}
		if !dialer.Waiting() || !acceptor.Waiting() {
			t.Error("no connection was made")
		}
	})
}

func TestAnUnreachableHostFailsWithinTheTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, failures := open(t, 0, newDesk(), func(ctx context.Context, _, _ string) (net.Conn, error) {
			select {
			case <-time.After(3 * time.Second): // as ARP gives up
				return nil, syscall.EHOSTUNREACH
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		})
		l.Dial(1, "far")
		wantFailure(t, failures, hostTimeout+time.Second, "++host-timeout")
	})
}

func TestALackOfDescriptorsIsReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDesk()
		d.err = syscall.EMFILE
		_, failures := open(t, 0, d, nil)
		wantFailure(t, failures, time.Minute, "ulimit -n")
	})
}
