//go:build !386

package tcp

import (
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const watchPeriod = 250 * time.Millisecond

// A watchdog reports connections on which no segment at all has arrived for a
// timeout. A live host's kernel always sends some, whatever its process does:
// acknowledgements, its own keep-alive probes, or answers to ours.
//
// Keep-alive alone is not enough, as it rests while there is data to send.
// TCP_USER_TIMEOUT is too much: it also ends a connection whose receiver is
// alive but has not read for that long.
type watchdog struct {
	timeout time.Duration // 0 watches nothing
	silent  func(peer int)

	mu      sync.Mutex
	timer   *time.Timer
	watched []*activity
}

// activity is what the watchdog last saw of one connection.
type activity struct {
	fd, peer int
	segments uint32    // received so far
	heard    time.Time // when that last changed
}

func newWatchdog(timeout time.Duration, silent func(peer int)) *watchdog {
	return &watchdog{timeout: timeout, silent: silent}
}

// watch adds c, which must stay open until close.
func (w *watchdog) watch(c *conn) {
	fd, ok := c.socket.(rawSocket)
	if !ok || w.timeout == 0 {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.watched = append(w.watched, &activity{fd: int(fd), peer: c.peer, heard: time.Now()})
	if w.timer == nil {
		w.timer = time.AfterFunc(watchPeriod, w.check)
	}
}

func (w *watchdog) check() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.timer == nil {
		return
	}
	w.watched = slices.DeleteFunc(w.watched, func(p *activity) bool {
		dead := p.silence() >= w.timeout
		if dead {
			w.silent(p.peer)
		}
		return dead
	})
	w.timer.Reset(watchPeriod)
}

// silence returns how long no segment has arrived.
func (p *activity) silence() time.Duration {
	before := time.Now() // first, so that time for which this process is suspended is not taken for silence
	info, err := unix.GetsockoptTCPInfo(p.fd, unix.IPPROTO_TCP, unix.TCP_INFO)
	if err != nil || info.Segs_in == 0 { // the kernel does not count
		return 0
	}
	// If both ends wait for the other to read, neither sends keep-alives, and their
	// window probes grow minutes apart. Silence counts once this end has read.
	if info.Segs_in != p.segments || p.queued(unix.SIOCINQ) && p.queued(unix.SIOCOUTQ) {
		p.segments = info.Segs_in
		p.heard = time.Now()
	}
	return before.Sub(p.heard)
}

func (p *activity) queued(queue uint) bool {
	n, err := unix.IoctlGetUint32(p.fd, queue)
	return err == nil && n > 0
}

func (w *watchdog) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.timer != nil {
		w.timer.Stop()
		w.timer = nil
	}
}
