package tcp

import (
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const pumpBytes = 128 << 10

// A pumpPoller works on every system: two goroutines for each connection make the
// blocking calls.
type pumpPoller struct {
	wake  func()
	conns []*conn
	ready []*conn
	moved atomic.Bool // a pump has made progress since the last call of arm
	armed atomic.Bool
}

func newPumpPoller(wake func()) (poller, error) { return &pumpPoller{wake: wake}, nil }

func (p *pumpPoller) adopt(conn net.Conn) (socket, error) {
	s := &pump{conn: conn, poller: p}
	s.changed.L = &s.mu
	if err := conn.SetDeadline(time.Time{}); err != nil {
		return nil, err
	}
	s.running.Go(s.pumpIn)
	s.running.Go(s.pumpOut)
	return s, nil
}

func (p *pumpPoller) watch(c *conn) error {
	p.conns = append(p.conns, c)
	return nil
}

func (p *pumpPoller) forget(*conn) {}
func (p *pumpPoller) close()       {}

func (p *pumpPoller) readable() []*conn {
	p.ready = p.ready[:0]
	for _, c := range p.conns {
		if !c.lost && c.socket.(*pump).readable.Load() {
			p.ready = append(p.ready, c)
		}
	}
	return p.ready
}

func (p *pumpPoller) arm([]*conn) bool {
	p.armed.Store(true)
	return !p.moved.Swap(false) && len(p.readable()) == 0
}

// notify notes a pump's progress, and wakes the process if it is armed.
func (p *pumpPoller) notify() {
	p.moved.Store(true)
	if p.armed.Swap(false) {
		p.wake()
	}
}

// A pump is a socket made of a blocking connection. pumpIn reads it into in, and
// pumpOut writes out to it.
type pump struct {
	conn     net.Conn
	poller   *pumpPoller
	running  sync.WaitGroup
	readable atomic.Bool

	mu      sync.Mutex
	changed sync.Cond
	in, out []byte
	err     error
}

func (s *pump) pumpIn() {
	buf := make([]byte, 4<<10)
	for {
		n, err := s.conn.Read(buf)
		s.mu.Lock()
		s.in = buf[:n]
		s.readable.Store(true)
		s.stop(err)
		s.poller.notify()
		for len(s.in) > 0 && s.err == nil {
			s.changed.Wait()
		}
		err = s.err
		s.mu.Unlock()
		if err != nil {
			return
		}
		if n == len(buf) && n < pumpBytes {
			buf = make([]byte, 2*n)
		}
	}
}

func (s *pump) pumpOut() {
	var buf []byte
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.err == nil {
		if len(s.out) == 0 {
			s.changed.Wait()
			continue
		}
		buf, s.out = s.out, buf[:0]
		if len(buf) == pumpBytes {
			s.poller.notify() // a writer may be waiting for room
		}
		s.mu.Unlock()
		_, err := s.conn.Write(buf)
		s.mu.Lock()
		s.stop(err)
	}
}

// stop keeps the first error for read to return.
func (s *pump) stop(err error) {
	if err != nil && s.err == nil {
		s.err = err
		s.readable.Store(true)
		s.changed.Broadcast()
		s.poller.notify()
	}
}

func (s *pump) read(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.in) == 0 {
		return 0, s.err
	}
	n := copy(p, s.in)
	s.in = s.in[n:]
	if len(s.in) == 0 {
		s.readable.Store(s.err != nil)
		s.changed.Broadcast()
	}
	return n, nil
}

func (s *pump) write(first, second []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := len(s.out)
	for _, p := range [][]byte{first, second} {
		s.out = append(s.out, p[:min(len(p), pumpBytes-len(s.out))]...)
	}
	s.changed.Broadcast()
	return len(s.out) - before, s.err
}

func (s *pump) Close() error {
	s.mu.Lock()
	s.stop(net.ErrClosed)
	s.mu.Unlock()
	err := s.conn.Close()
	s.running.Wait()
	return err
}
