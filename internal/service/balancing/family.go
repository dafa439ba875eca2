package balancing

import (
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/object"
)

// family is the meter's account of some arrays that are bound together. A step reads only the
// families that take part in it, and to it the time of all others is background load.
type family struct {
	observer object.Observer
	seconds  float64 // in its methods, since it was last read
	readAt   float64 // the meter's total then
	wasRead  bool
}

// forgetBackground drops what others have done since the family was last read.
func (f *family) forgetBackground(total float64) { f.readAt = total - f.seconds }

// scope is the families that a step reads. The nil one is all.
type scope map[*family]bool

func (s scope) has(f *family) bool { return s == nil || s[f] }

func (m *meter) scopeOf(arrays []*array) scope {
	s := scope{}
	for _, a := range arrays {
		s[m.families[a.Collection]] = true
	}
	return s
}

// takeBackground returns the time spent outside a scope since that was last read, and starts afresh.
func (m *meter) takeBackground(s scope) float64 {
	unmeasured := m.unmeasured
	m.unmeasured = 0
	if s == nil {
		return unmeasured
	}
	first, last, wasRead := m.total, 0.0, false
	var own []float64
	for f := range s {
		first = min(first, f.readAt)
		if f.wasRead {
			last, wasRead = max(last, f.readAt), true
		}
		own = append(own, f.seconds)
		f.seconds, f.readAt, f.wasRead = 0, m.total, true
	}
	background := m.total - first
	if wasRead { // an array that has sat out earlier steps must not make the window longer
		background = m.total - last
	}
	slices.Sort(own) // so that the same run gives the same sum
	for _, seconds := range own {
		background -= seconds
	}
	return max(background, 0)
}
