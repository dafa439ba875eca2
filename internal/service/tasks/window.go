package tasks

import "time"

// docs/tasks.md states these limits.
const (
	// A PE's share lasts for so many of the longest task, even if all its own are the shortest. For that
	// long the owner may be unable to give it more.
	shareLasts   = 4
	leastLongest = 4 // slices
	firstShare   = 4
	leastShare   = 2
	mostShare    = 4096

	// For each PE:
	leastAhead  = 2 // tasks, whatever their size
	mostAhead   = 4 * mostShare
	mostWaiting = 1024 // unfinished tasks, beyond two shares

	mostBytes = 32 << 20
	taskBytes = 64 // what one costs beside its input and its result
)

// window decides how far a call draws ahead of what it has yielded.
type window struct {
	pes                      int
	drawn, finished, yielded uint64
	share                    int // how many tasks a PE should have in stock

	bytes                   int64 // of the inputs of unfinished tasks, and of the results not yet yielded
	inputBytes, resultBytes int64 // recent large sizes
	shortest, longest       time.Duration
}

func newWindow(pes int, slice time.Duration) window {
	return window{pes: pes, share: firstShare, longest: leastLongest * slice}
}

func (w *window) outstanding() int { return int(w.drawn - w.yielded) }
func (w *window) unfinished() int  { return int(w.drawn - w.finished) }

// hasRoom reports whether one more task fits beside those admitted, of which some are under way. If
// the caller has results ready, it is the slower side, and more tasks would only pile up.
func (w *window) hasRoom(admitted, underWay int, ready bool) bool {
	switch {
	case admitted < leastAhead*w.pes:
		return true
	case admitted >= mostAhead*w.pes, ready && admitted >= 2*w.share*w.pes, underWay >= (2*w.share+mostWaiting)*w.pes:
		return false
	}
	return w.bytes+int64(underWay)*w.resultBytes < mostBytes
}

// tooLarge reports whether the results of so many tasks would fill the window by themselves.
func (w *window) tooLarge(tasks int) bool { return int64(tasks)*w.resultBytes > mostBytes }

func (w *window) noteDrawn(inputBytes int) {
	w.drawn++
	w.bytes += int64(inputBytes) + taskBytes
	w.inputBytes = recent(w.inputBytes, inputBytes)
}

func (w *window) noteFinished(took time.Duration, inputBytes int64, resultBytes int) {
	w.finished++
	w.bytes += int64(resultBytes) - inputBytes
	w.resultBytes = recent(w.resultBytes, resultBytes)
	w.longest = max(w.longest, took)
	if w.shortest == 0 || took < w.shortest {
		w.shortest = max(took, 1)
	}
	byTime := int64(shareLasts * w.longest / w.shortest)
	bySize := mostBytes / (4 * int64(w.pes) * (w.inputBytes + w.resultBytes + taskBytes))
	byProgress := firstShare + int64(w.finished) // so a loop that is left early has drawn little
	w.share = int(max(min(byTime, bySize, byProgress, mostShare), leastShare))
}

func (w *window) noteYielded(resultBytes int) {
	w.yielded++
	w.bytes -= int64(resultBytes) + taskBytes
}

// recent follows a rise in size at once, and a fall slowly.
func recent(was int64, size int) int64 { return max(int64(size), was-was/16) }
