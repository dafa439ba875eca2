// Package lobby makes one authenticated stream connection between two processes,
// whichever starts and even if both do, away from the goroutines that poll.
//
// After the proof of the secret the dialer sends its rank, and the acceptor one
// byte: yes, or no because it has the lower rank and is dialing too.
//
// Only a stranger's time is limited. A peer may be stopped in a debugger at any
// step, and its death closes the connection.
package lobby

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/launch/auth"
)

const (
	// maxUnproven bounds the connections that have yet to prove the secret. The
	// oldest makes way for a new one, and if it was a peer's, that dials again.
	maxUnproven = 512
	attempts    = 8

	// While Accept fails it is tried again after acceptPause. Connections that have
	// had proofGrace make way, and acceptTries failures in a row are reported.
	acceptPause = 5 * time.Millisecond
	proofGrace  = time.Second
	acceptTries = 2000
)

// Config describes a [Lobby]. Its functions run on the lobby's goroutines.
type Config[T io.Closer] struct {
	Rank, Size int
	Secret     []byte
	Listener   net.Listener
	// Connect opens a connection to a peer's listener. nil is a plain net.Dialer.
	Connect func(ctx context.Context, network, address string) (net.Conn, error)
	// HostTimeout is how long Connect may go on failing. 0 is auth.Timeout.
	HostTimeout time.Duration
	// Greet finishes a connection, on both sides at once, and takes it over.
	Greet    func(conn net.Conn, peer int) (T, error)
	Arrived  func() // Take has something
	Failed   func(peer int, err error)
	Stranger func(from net.Addr, err error)
}

// A Lobby holds connections until they are ready for use.
type Lobby[T io.Closer] struct {
	cfg     Config[T]
	secret  auth.Secret
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
	waiting atomic.Bool

	mu       sync.Mutex
	claimed  map[int]bool // peers with a connection made or under way
	unproven []visitor
	ready    []T
}

type visitor struct {
	net.Conn
	since time.Time
}

// Open starts to accept connections.
func Open[T io.Closer](cfg Config[T]) *Lobby[T] {
	if cfg.Connect == nil {
		cfg.Connect = new(net.Dialer).DialContext
	}
	cfg.HostTimeout = cmp.Or(cfg.HostTimeout, auth.Timeout)
	l := &Lobby[T]{cfg: cfg, claimed: map[int]bool{}}
	copy(l.secret[:], cfg.Secret)
	l.ctx, l.cancel = context.WithCancel(context.Background())
	l.running.Go(l.serve)
	return l
}

// Waiting reports whether Take has something.
func (l *Lobby[T]) Waiting() bool { return l.waiting.Load() }

// Take returns the connections that have become ready.
func (l *Lobby[T]) Take() []T {
	l.mu.Lock()
	defer l.mu.Unlock()
	ready := l.ready
	l.ready = nil
	l.waiting.Store(false)
	return ready
}

// Close closes the listener and every connection that has not been taken.
func (l *Lobby[T]) Close() {
	l.cancel()
	l.cfg.Listener.Close()
	l.running.Wait()
	for _, c := range l.Take() {
		c.Close()
	}
}

// claim reports whether this is the first connection with peer.
func (l *Lobby[T]) claim(peer int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	first := !l.claimed[peer]
	l.claimed[peer] = true
	return first
}

func (l *Lobby[T]) purpose(acceptor int) string {
	return fmt.Sprintf("%s to process %d", l.cfg.Listener.Addr().Network(), acceptor)
}

// Dial connects to peer at address, unless the peer has got in first.
func (l *Lobby[T]) Dial(peer int, address string) {
	if !l.claim(peer) {
		return
	}
	l.running.Go(func() {
		var err error
		for attempt := range attempts {
			var again bool
			if again, err = l.dial(peer, address); !again || !l.sleep(time.Millisecond<<attempt) {
				break
			}
		}
		if err != nil {
			l.fail(peer, fmt.Errorf("cannot connect to %s: %w", address, err))
		}
	})
}

func (l *Lobby[T]) fail(peer int, err error) {
	if errors.Is(err, syscall.EMFILE) {
		err = fmt.Errorf("%w; raise the limit with ulimit -n", err)
	}
	if l.ctx.Err() == nil {
		l.cfg.Failed(peer, err)
	}
}

func (l *Lobby[T]) sleep(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-l.ctx.Done():
		return false
	}
}

// connect tries for at most HostTimeout in all.
func (l *Lobby[T]) connect(address string) (conn net.Conn, err error) {
	deadline := time.Now().Add(l.cfg.HostTimeout)
	for attempt := range attempts {
		ctx, cancel := context.WithDeadline(l.ctx, deadline)
		conn, err = l.cfg.Connect(ctx, l.cfg.Listener.Addr().Network(), address)
		cancel()
		switch late := time.Since(deadline); {
		case err == nil:
			return conn, nil
		case late > time.Second: // it was this process that stood still
			deadline = time.Now().Add(l.cfg.HostTimeout)
		case late >= 0:
			return nil, fmt.Errorf("unreachable for %v (++host-timeout): %w", l.cfg.HostTimeout, err)
		case !l.sleep(time.Millisecond << attempt):
			return nil, err
		}
	}
	return nil, err
}

// A patient connection takes no deadline.
type patient struct{ net.Conn }

func (patient) SetDeadline(time.Time) error { return nil }

func (l *Lobby[T]) dial(peer int, address string) (again bool, err error) {
	conn, err := l.connect(address)
	if err != nil {
		return false, err
	}
	defer context.AfterFunc(l.ctx, func() { conn.Close() })()
	if err := auth.Dial(patient{conn}, l.secret, l.purpose(peer)); err != nil {
		conn.Close()
		return !expired(err), err
	}
	var yes [1]byte
	if _, err = conn.Write(binary.LittleEndian.AppendUint32(nil, uint32(l.cfg.Rank))); err == nil {
		_, err = io.ReadFull(conn, yes[:])
	}
	if err != nil || yes[0] == 0 {
		conn.Close()
		return err != nil && !expired(err), err
	}
	return false, l.admit(conn, peer)
}

// expired reports whether the system gave up on the peer's host.
func expired(err error) bool {
	var e net.Error
	return errors.As(err, &e) && e.Timeout()
}

func (l *Lobby[T]) admit(conn net.Conn, peer int) error {
	c, err := l.cfg.Greet(conn, peer)
	if err != nil {
		conn.Close()
		return err
	}
	l.mu.Lock()
	l.ready = append(l.ready, c)
	l.waiting.Store(true)
	l.mu.Unlock()
	l.cfg.Arrived()
	return nil
}

func (l *Lobby[T]) serve() {
	for failures := 0; ; {
		conn, err := l.cfg.Listener.Accept()
		l.mu.Lock()
		// An error is mostly a lack of descriptors, which strangers may have caused.
		if n := len(l.unproven); n >= maxUnproven || err != nil && n > 0 && time.Since(l.unproven[0].since) >= proofGrace {
			l.unproven[0].Close()
			l.unproven = slices.Delete(l.unproven, 0, 1)
		}
		if err == nil {
			l.unproven = append(l.unproven, visitor{conn, time.Now()})
			l.running.Go(func() { l.accept(conn) })
		}
		l.mu.Unlock()
		if err == nil {
			failures = 0
			continue
		}
		if failures++; failures == acceptTries {
			l.fail(-1, fmt.Errorf("cannot accept connections: %w", err))
		}
		if !l.sleep(acceptPause) {
			return
		}
	}
}

func (l *Lobby[T]) accept(conn net.Conn) {
	defer context.AfterFunc(l.ctx, func() { conn.Close() })()
	peer, err := l.identify(conn)
	l.mu.Lock()
	i := slices.IndexFunc(l.unproven, func(v visitor) bool { return v.Conn == conn })
	if i >= 0 {
		l.unproven = slices.Delete(l.unproven, i, i+1)
	}
	l.mu.Unlock()
	if err != nil || i < 0 {
		conn.Close()
		l.cfg.Stranger(conn.RemoteAddr(), err)
		return
	}
	if !l.claim(peer) && l.cfg.Rank < peer {
		conn.Write([]byte{0}) //nolint:errcheck // this side's own dial goes on regardless
		conn.Close()
		return
	}
	if _, err = conn.Write([]byte{1}); err != nil {
		conn.Close()
	} else {
		err = l.admit(conn, peer)
	}
	if err != nil {
		l.fail(peer, err)
	}
}

func (l *Lobby[T]) identify(conn net.Conn) (peer int, err error) {
	if err := auth.Accept(conn, l.secret, l.purpose(l.cfg.Rank)); err != nil {
		return 0, err
	}
	var word [4]byte
	if _, err := io.ReadFull(conn, word[:]); err != nil {
		return 0, err
	}
	rank := int64(binary.LittleEndian.Uint32(word[:]))
	if rank >= int64(l.cfg.Size) || rank == int64(l.cfg.Rank) {
		return 0, fmt.Errorf("no peer has rank %d", rank)
	}
	return int(rank), nil
}
