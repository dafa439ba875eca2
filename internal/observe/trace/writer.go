package trace

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// flushInterval bounds what is lost when a process is killed.
const flushInterval = 100 * time.Millisecond

// Config describes one process of a traced job.
type Config struct {
	Program, Host   string
	Rank, Size, PPN int
	Clock           func() time.Duration // the job's, as well as this process knows it
	Write           func(chunk []byte)   // any goroutine calls it; it may block
	Limit           int64                // bytes, after which the process records no more
	OnLimit         func()               // called once
}

// Writer is the recorders of one process.
type Writer struct {
	cfg     Config
	pes     []*Recorder
	written atomic.Int64
	warn    sync.Once
	stop    chan struct{}
	running sync.WaitGroup
}

// The tracks. A PE's is also its packet sequence, of which Perfetto keeps the
// first for itself.
const (
	rootTrack      = 1
	firstPETrack   = 2
	balancingTrack = 1 << 30
	firstNodeTrack = balancingTrack + 1
)

// NewWriter starts recording.
func NewWriter(cfg Config) *Writer {
	w := &Writer{cfg: cfg, stop: make(chan struct{})}
	for lane := range cfg.PPN {
		w.pes = append(w.pes, newRecorder(w, cfg.Rank*cfg.PPN+lane))
	}
	w.flush()
	w.running.Go(func() {
		tick := time.NewTicker(flushInterval)
		defer tick.Stop()
		for {
			select {
			case <-tick.C:
				w.flush()
			case <-w.stop:
				return
			}
		}
	})
	return w
}

// Recorder returns the recorder of the process's nth PE.
func (w *Writer) Recorder(lane int) *Recorder { return w.pes[lane] }

func (w *Writer) flush() {
	for _, r := range w.pes {
		r.mu.Lock()
		r.flush()
		r.mu.Unlock()
	}
}

// Close ends the open slices and writes what is left. PEs may still be running.
// cause says why the job failed, if this process knows.
func (w *Writer) Close(cause string) {
	close(w.stop)
	w.running.Wait()
	for _, r := range w.pes {
		r.mu.Lock()
		r.finish(cause)
		r.mu.Unlock()
	}
}

// introduce starts a PE's sequence. The first PE of a process also describes
// what is above it, which Perfetto lets every process repeat.
func (r *Recorder) introduce() {
	cfg := &r.w.cfg
	packet := r.openPacket(flagStateCleared)
	defaults := r.open(packetDefaults)
	event := r.open(defaultsEvent)
	r.varint(defaultsTrack, r.track)
	r.close(event)
	r.close(defaults)
	interned := r.open(packetInterned)
	for c := Method; c < numCategories; c++ {
		r.intern(internedCategory, uint64(c), categoryNames[c])
	}
	for a := argChare; a < numArgs; a++ {
		r.intern(internedArg, uint64(a), argNames[a])
	}
	r.close(interned)
	r.close(packet)

	node := uint64(firstNodeTrack + cfg.Rank)
	if r.pe%cfg.PPN == 0 {
		r.describe(rootTrack, 0, 0, cfg.Program)
		r.describe(balancingTrack, rootTrack, 0, "balancing")
		r.describe(node, rootTrack, cfg.Rank+1, fmt.Sprintf("process %d on %s", cfg.Rank, cfg.Host))
	}
	r.describe(r.track, node, r.pe, fmt.Sprint("PE ", r.pe))
	r.idle, r.receive = r.name("idle"), r.name("receive")
	e := r.openEvent(r.now(), Instant, Start, Name{text: clip(cfg.Program, maxNameBytes)})
	r.intArg(argPEs, cfg.Size*cfg.PPN)
	r.intArg(argPPN, cfg.PPN)
	r.closeEvent(e)
}

func (r *Recorder) describe(id, parent uint64, rank int, name string) {
	packet := r.openPacket(0)
	track := r.open(packetTrack)
	r.varint(trackID, id)
	r.text(trackName, clip(name, maxNameBytes))
	if parent != 0 {
		r.varint(trackParent, parent)
	}
	r.varint(trackSorting, sortByRank)
	r.varint(trackRank, uint64(rank))
	r.close(track)
	r.close(packet)
}
