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

	mu     sync.Mutex
	timer  *time.Timer
	pulses []*pulse
}

type pulse struct {
	fd, peer int
	segments uint32
	heard    time.Time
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
	w.pulses = append(w.pulses, &pulse{fd: int(fd), peer: c.peer, heard: time.Now()})
	if w.timer == nil {
		w.timer = time.AfterFunc(watchPeriod, w.look)
	}
}

func (w *watchdog) look() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.timer == nil {
		return
	}
	w.pulses = slices.DeleteFunc(w.pulses, func(p *pulse) bool {
		dead := p.silence() >= w.timeout
		if dead {
			w.silent(p.peer)
		}
		return dead
	})
	w.timer.Reset(watchPeriod)
}

func (p *pulse) silence() time.Duration {
	before := time.Now() // this process may be stopped between any two lines
	info, err := unix.GetsockoptTCPInfo(p.fd, unix.IPPROTO_TCP, unix.TCP_INFO)
	if err != nil || info.Segs_in == 0 { // the kernel does not count
		return 0
	}
	// If both ends wait for the other to read, neither sends keep-alives, and their
	// window probes grow minutes apart. Silence counts once this end has read.
	if info.Segs_in != p.segments || p.queued(unix.SIOCINQ) && p.queued(unix.SIOCOUTQ) {
		p.segments, p.heard = info.Segs_in, time.Now()
	}
	return before.Sub(p.heard)
}

func (p *pulse) queued(queue uint) bool {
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
