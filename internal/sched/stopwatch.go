package sched

import "time"

const (
	// longestGuess is how far past a reading of the clock ticks are trusted, so it bounds the error
	// that a count which jumps or changes its rate can cause.
	longestGuess = 50 * time.Microsecond

	// The rate is measured over spans that double from the first to the last.
	firstRateSpan = 100 * time.Microsecond
	lastRateSpan  = 100 * time.Millisecond
)

// stopwatch is a clock for timing each method. Between readings of the real one it counts the
// processor's ticks, which cost less.
type stopwatch struct {
	clock func() time.Duration
	ticks func() uint64 // nil if the clock is not real time

	last      reading
	spanStart reading
	span      time.Duration // 0 until the first reading
	tick      float64       // its length in nanoseconds
	trusted   uint64        // how many ticks make longestGuess; 0 while the rate is unknown
}

type reading struct {
	time  time.Duration
	ticks uint64
}

func (s *stopwatch) now() time.Duration {
	if s.trusted > 0 {
		if since := s.ticks() - s.last.ticks; since < s.trusted {
			return s.last.time + time.Duration(float64(int64(since))*s.tick)
		}
	}
	return s.read()
}

func (s *stopwatch) read() time.Duration {
	if s.ticks == nil {
		return s.clock()
	}
	s.last = reading{s.clock(), s.ticks()}
	if took := s.last.time - s.spanStart.time; took >= s.span {
		s.trusted = 0
		if ticks := int64(s.last.ticks - s.spanStart.ticks); s.span > 0 && ticks > 0 {
			s.tick = float64(took) / float64(ticks)
			s.trusted = uint64(float64(longestGuess) / s.tick)
		}
		s.spanStart = s.last
		s.span = min(max(2*s.span, firstRateSpan), lastRateSpan)
	}
	return s.last.time
}
