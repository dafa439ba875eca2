package trace

import (
	"math"
	"slices"
	"time"
)

// clockSamples is how often a process asks for the time. The quickest trip each
// way decides.
const clockSamples = 16

// An Offset bounds what must be added to this host's clock to get the
// reference's.
type Offset struct{ Least, Most time.Duration }

// MeasureOffset compares the local clock with a reference that is slow to read.
func MeasureOffset(local func() time.Time, reference func() (time.Time, error)) (Offset, error) {
	o := Offset{math.MinInt64, math.MaxInt64}
	for range clockSamples {
		before := local()
		there, err := reference()
		if err != nil {
			return Offset{}, err
		}
		o = o.meet(Offset{there.Sub(local()), there.Sub(before)})
	}
	return o, nil
}

// meet combines two measurements on one host.
func (o Offset) meet(other Offset) Offset {
	return Offset{max(o.Least, other.Least), min(o.Most, other.Most)}
}

// best returns the likeliest offset. Clocks that cannot be told apart are taken
// to agree, which is exact on the reference's own host.
func (o Offset) best() time.Duration {
	if o.Least <= 0 && 0 <= o.Most {
		return 0
	}
	return o.Least + (o.Most-o.Least)/2
}

// A Beginning is when a process began to record, by its host's clock.
type Beginning struct {
	Host   string
	At     time.Time
	Offset Offset
}

// Align returns how long after the first process each one began. The processes
// of a host pool what they have measured, so that they agree exactly.
func Align(all []Beginning) []time.Duration {
	hosts := map[string]Offset{}
	for _, b := range all {
		if known, ok := hosts[b.Host]; ok {
			b.Offset = b.Offset.meet(known)
		}
		hosts[b.Host] = b.Offset
	}
	after := make([]time.Duration, len(all))
	for i, b := range all {
		after[i] = b.At.Add(hosts[b.Host].best()).Sub(all[0].At)
	}
	first := slices.Min(after)
	for i := range after {
		after[i] -= first
	}
	return after
}
