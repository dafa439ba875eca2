package trace

import (
	"encoding/binary"
	"strings"
	"sync"
	"time"
)

const (
	// chunkBytes is the most that a PE gathers before it writes, and waits if
	// the file is slow.
	chunkBytes = 128 << 10

	maxNameBytes  = 256
	maxCauseBytes = 4 << 10
	maxSpanNames  = 1024 // that a PE interns; it spells out the others each time

	// A broadcast to more PEs than this gets no arrows in Perfetto.
	maxBroadcastFlows = 64
)

// A stamp travels with a message. It names the sender, says whether every PE
// gets the message, and has the low bits of the time of sending.
const (
	stampTimeBits = 43
	stampTime     = 1<<stampTimeBits - 1
	stampAll      = 1 << stampTimeBits
	stampPEShift  = stampTimeBits + 1

	// A message from further in the future is one whose time has wrapped.
	maxCorrection = time.Second
)

// SendPrefix starts the name of a message, which goes on with its handler's.
const SendPrefix = "send "

// A Name is the name of events on one recorder.
type Name struct {
	id   uint64
	text string // if it has no id
}

// Recorder encodes the events of one PE, whose goroutine calls it. The lock is
// for the Writer, which takes what a PE in a long method has gathered.
type Recorder struct {
	w     *Writer
	pe    int
	track uint64

	mu sync.Mutex
	encoder
	finished      bool
	depth         int           // open slices
	last, skew    time.Duration // see now and Received
	names         uint64
	spans         map[string]Name
	idle, receive Name
	arrival       time.Duration // of a message that has not started a method yet, or 0
	flow          uint64        // of that message

	_ [64]byte // keeps two PEs off one cache line
}

func newRecorder(w *Writer, pe int) *Recorder {
	r := &Recorder{w: w, pe: pe, track: uint64(firstPETrack + pe), spans: map[string]Name{}}
	r.introduce()
	return r
}

// now never repeats, which makes stamps unique and the order of events plain.
func (r *Recorder) now() time.Duration {
	r.last = max(r.w.cfg.Clock()+r.skew, r.last+1)
	return r.last
}

// lock reports false, and takes no lock, if the recorder has finished.
func (r *Recorder) lock() bool {
	if r.mu.Lock(); r.finished {
		r.mu.Unlock()
		return false
	}
	return true
}

func (r *Recorder) unlock() {
	if len(r.b) >= chunkBytes {
		r.flush()
	}
	r.mu.Unlock()
}

func (r *Recorder) flush() {
	if len(r.b) == 0 {
		return
	}
	w := r.w
	w.cfg.Write(r.b)
	full := w.written.Add(int64(len(r.b))) > w.cfg.Limit
	if r.b = r.b[:0]; full && !r.finished {
		w.warn.Do(w.cfg.OnLimit)
		r.finish("the trace reached +trace-limit, and the job went on")
	}
}

func (r *Recorder) finish(cause string) {
	if r.finished {
		return
	}
	r.finished = true
	r.settle()
	for r.depth > 0 {
		r.end()
	}
	e := r.openEvent(r.now(), Instant, Stop, Name{text: "stop"})
	if cause != "" {
		r.textArg(argCause, clip(cause, maxCauseBytes))
	}
	r.closeEvent(e)
	r.flush()
}

// clip makes text fit for a protobuf string.
func clip(text string, bytes int) string {
	return strings.ToValidUTF8(text[:min(len(text), bytes)], "\uFFFD")
}

func (r *Recorder) openPacket(flags uint64) int {
	packet := r.open(tracePacket)
	r.varint(packetSequence, r.track)
	if flags != 0 {
		r.varint(packetFlags, flags)
	}
	return packet
}

type openEvent struct{ packet, event int }

// openEvent is most of what tracing costs, so it spells out its one-byte tags.
func (r *Recorder) openEvent(at time.Duration, phase Phase, c Category, name Name) (e openEvent) {
	e.packet = len(r.b) + 2
	b := append(r.b, byte(tracePacket), 0, byte(packetFlags), flagNeedsState, byte(packetSequence))
	b = append(binary.AppendUvarint(b, r.track), byte(packetTimestamp))
	b = append(binary.AppendUvarint(b, uint64(at)), byte(packetEvent), 0, byte(eventType), byte(phase))
	switch e.event = len(b) - 2; {
	case phase == End:
		r.b = b
	case name.id != 0:
		r.b = binary.AppendUvarint(append(b, byte(eventCategory), byte(c), byte(eventNameID)), name.id)
	default:
		r.b = append(b, byte(eventCategory), byte(c))
		r.text(eventName, name.text)
	}
	return e
}

func (r *Recorder) closeEvent(e openEvent) {
	r.close(e.event)
	r.close(e.packet)
}

// Name interns a name, of which a program must have a bounded number.
func (r *Recorder) Name(text string) Name {
	if !r.lock() {
		return Name{}
	}
	defer r.unlock()
	return r.name(text)
}

func (r *Recorder) name(text string) Name {
	r.names++
	packet := r.openPacket(flagNeedsState)
	interned := r.open(packetInterned)
	r.intern(internedName, r.names, clip(text, maxNameBytes))
	r.close(interned)
	r.close(packet)
	return Name{id: r.names}
}

// Enter opens the slice of a method. chare may be empty.
func (r *Recorder) Enter(name Name, chare []byte) {
	if !r.lock() {
		return
	}
	e := r.openEvent(r.now(), Begin, Method, name)
	if len(chare) > 0 {
		r.chareArg(chare)
	}
	r.claim()
	r.closeEvent(e)
	r.depth++
	r.unlock()
}

// Span opens a slice of the user's.
func (r *Recorder) Span(text string) {
	if !r.lock() {
		return
	}
	name, ok := r.spans[text]
	switch {
	case ok:
	case len(r.spans) < maxSpanNames && len(text) <= maxNameBytes:
		name = r.name(text)
		r.spans[strings.Clone(text)] = name
	default:
		name.text = clip(text, maxNameBytes)
	}
	r.begin(Span, name)
	r.unlock()
}

func (r *Recorder) begin(c Category, name Name) {
	r.settle()
	r.closeEvent(r.openEvent(r.now(), Begin, c, name))
	r.depth++
}

// Idle opens the slice of a PE that has no work.
func (r *Recorder) Idle() {
	if r.lock() {
		r.begin(Idle, r.idle)
		r.unlock()
	}
}

// End closes the innermost slice.
func (r *Recorder) End() {
	if r.lock() {
		r.settle()
		r.end()
		r.unlock()
	}
}

func (r *Recorder) end() {
	r.closeEvent(r.openEvent(r.now(), End, 0, Name{}))
	r.depth--
}

// Sent records a message to a PE, or for -1 to those that only picks, and returns its stamp. A nil only picks all.
func (r *Recorder) Sent(name Name, to int, only func(pe int) bool, bytes int) (stamp uint64) {
	if !r.lock() {
		return 0
	}
	r.settle()
	now := r.now()
	stamp = uint64(r.pe)<<stampPEShift | uint64(now)&stampTime
	e := r.openEvent(now, Instant, Send, name)
	r.intArg(argTo, to)
	r.intArg(argBytes, bytes)
	if to >= 0 {
		r.fixed(eventFlow, stamp)
	} else {
		stamp |= stampAll
		for pe := range r.broadcastFlows() {
			if only == nil || only(pe) {
				r.fixed(eventFlow, broadcastFlow(stamp, pe))
			}
		}
	}
	r.closeEvent(e)
	r.unlock()
	return stamp
}

func (r *Recorder) broadcastFlows() int {
	if pes := r.w.cfg.Size * r.w.cfg.PPN; pes <= maxBroadcastFlows {
		return pes
	}
	return 0
}

// broadcastFlow puts the receiver in bits that so few senders leave clear.
func broadcastFlow(stamp uint64, pe int) uint64 { return stamp | uint64(pe)<<56 }

// Received notes the message that the PE is about to handle. Clocks on two
// hosts drift apart, so one that seems to come early moves this PE's forward.
func (r *Recorder) Received(stamp uint64) {
	if !r.lock() {
		return
	}
	r.settle()
	now := r.now()
	if early := time.Duration((stamp - uint64(now) + 1) & stampTime); early < maxCorrection && stamp != 0 {
		r.skew += early
		r.last += early
	}
	r.arrival, r.flow = r.last, stamp
	if stamp&stampAll != 0 {
		if r.flow = 0; r.broadcastFlows() > 0 {
			r.flow = broadcastFlow(stamp, r.pe)
		}
	}
	r.unlock()
}

// claim ends the arrow of the last message at the open event.
func (r *Recorder) claim() {
	if r.arrival != 0 && r.flow != 0 {
		r.fixed(eventFlowEnd, r.flow)
	}
	r.arrival = 0
}

// settle records the last message on its own, if it has started no method.
func (r *Recorder) settle() {
	if r.arrival != 0 {
		e := r.openEvent(r.arrival, Instant, Receive, r.receive)
		r.claim()
		r.closeEvent(e)
	}
}

// Moved records a chare that leaves for another PE.
func (r *Recorder) Moved(chare []byte, to int) {
	if !r.lock() {
		return
	}
	r.settle()
	e := r.openEvent(r.now(), Instant, Migration, Name{text: "migrate"})
	r.chareArg(chare)
	r.intArg(argTo, to)
	r.closeEvent(e)
	r.unlock()
}

// Balanced records a balancing step, on a track of the whole job.
func (r *Recorder) Balanced(s Step) {
	if !r.lock() {
		return
	}
	r.settle()
	now := r.now()
	e := r.openEvent(max(now-s.Took, 0), Begin, Balancing, Name{text: "balancing step"})
	r.varint(eventTrack, balancingTrack)
	r.textArg(argStrategy, clip(s.Strategy, maxNameBytes))
	r.intArg(argMoved, s.Moved)
	r.floatArg(argBefore, s.Before)
	r.floatArg(argAfter, s.After)
	r.closeEvent(e)
	e = r.openEvent(now, End, 0, Name{})
	r.varint(eventTrack, balancingTrack)
	r.closeEvent(e)
	r.unlock()
}
