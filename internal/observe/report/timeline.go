package report

import (
	"encoding/binary"
	"time"
)

// A segment is a stretch of a lane in which one slice is the innermost.
type segment struct {
	start, length time.Duration
	name, chare   int32
}

func (s segment) end() time.Duration { return s.start + s.length }

// In place of a chare:
const (
	mergedChare = -1 // several runs that are drawn as one
	unrecorded  = -2 // the time after a PE's last event, which is drawn like idleness
)

// A lane flattens nested slices into segments that do not overlap.
type lane struct {
	segments []segment
	open     []segment // length is the time counted so far
	since    time.Duration
}

func (l *lane) begin(r *Run, at time.Duration, name, chare int32) {
	l.advance(r, at)
	l.open = append(l.open, segment{start: at, name: name, chare: chare})
}

func (l *lane) end(r *Run, at time.Duration) {
	l.advance(r, at)
	s := l.open[len(l.open)-1]
	l.open = l.open[:len(l.open)-1]
	n := r.Names[s.name]
	if n.Span {
		s.length = at - s.start
	}
	n.Runs++
	n.Time += s.length
	n.Longest = max(n.Longest, s.length)
}

func (l *lane) advance(r *Run, to time.Duration) {
	if len(l.open) > 0 && to > l.since {
		top := &l.open[len(l.open)-1]
		top.length += to - l.since
		l.segments = append(l.segments, segment{l.since, to - l.since, top.name, top.chare})
		r.segments++
	}
	l.since = to
}

// coarsen merges ever longer segments until half the budget is free.
func (r *Run) coarsen() {
	places := make([]int, len(r.Names))
	for r.Grain = max(r.Grain, time.Microsecond); ; r.Grain *= 2 {
		r.segments = 0
		for _, p := range r.pes {
			r.segments += p.work.merge(r.Grain, places) + p.spans.merge(r.Grain, places)
		}
		if r.segments <= r.budget/2 || r.Grain > r.End {
			break
		}
	}
	r.budget = max(r.budget, 2*r.segments) // with so many PEs and names, nothing more can merge
}

// merge replaces the short segments of each grain of time by one for each name.
// They keep their total length, so utilisation stays right. It returns how many
// segments are left. places is scratch, with room for every name.
func (l *lane) merge(grain time.Duration, places []int) int {
	all, kept := l.segments, 0
	for i := 0; i < len(all); {
		first, from, merged := all[i], kept, false
		for j := i; i == j || i < len(all) && max(first.length, all[i].length) < grain && all[i].start/grain == first.start/grain; i++ {
			s := all[i]
			if at := places[s.name]; at >= from && at < kept && all[at].name == s.name {
				all[at].length += s.length
				merged = true
			} else {
				all[kept], places[s.name] = s, kept
				kept++
			}
		}
		for at, start := from, first.start; merged && at < kept; at++ {
			all[at].start, all[at].chare = start, mergedChare
			start += all[at].length
		}
	}
	l.segments = all[:kept]
	return kept
}

// appendTimeline encodes the lanes as varints, as data.js reads them.
func (r *Run) appendTimeline(b []byte) []byte {
	b = binary.AppendUvarint(b, uint64(len(r.pes)))
	for _, number := range r.numbers() {
		b = binary.AppendUvarint(b, uint64(number))
		for _, l := range []*lane{&r.pes[number].work, &r.pes[number].spans} {
			b = binary.AppendUvarint(b, uint64(len(l.segments)))
			var last time.Duration
			for _, s := range l.segments {
				for _, n := range [...]int64{int64(s.start - last), int64(s.length), int64(s.name), int64(s.chare - unrecorded)} {
					b = binary.AppendUvarint(b, uint64(n))
				}
				last = s.end()
			}
		}
	}
	return b
}
