// Package report turns a trace into one self-contained HTML page.
package report

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/base/options"
	"github.com/charmgo-hpc/charmgo/internal/observe/trace"
)

// Limits that keep a page usable. The totals count what lies beyond them too.
const (
	maxSegments   = 2 << 20
	maxChares     = 200_000
	maxSpanNames  = 2000
	maxMoves      = 100_000
	maxMatrixSide = 64
)

// Run is what a page shows. Times are nanoseconds from the start of the job.
type Run struct {
	Program    string        `json:"program"`
	PEs        int           `json:"pes"`
	PPN        int           `json:"ppn"`
	End        time.Duration `json:"end"`
	Unrecorded time.Duration `json:"unrecorded"` // after the PEs' last events, summed
	Events     int           `json:"events"`
	Messages   int           `json:"messages"`
	Migrations int           `json:"migrations"`
	Notes      []string      `json:"notes,omitempty"` // why the job failed, and what the page lacks

	Names  []*Name  `json:"names"` // the first is idle
	Chares []string `json:"chares"`
	Moves  []move   `json:"moves,omitempty"`
	Steps  []Step   `json:"steps,omitempty"`
	Matrix matrix   `json:"matrix"`

	Grain time.Duration `json:"grain"` // shorter segments may have been merged

	pes      map[int]*pe
	names    map[nameKey]int32
	chares   map[string]int32
	spans    int // names of spans
	segments int
	budget   int // of segments
}

// A Name is the totals of a method, a span or idleness.
type Name struct {
	Text    string        `json:"text"`
	Span    bool          `json:"span"`
	Runs    int           `json:"runs"`
	Time    time.Duration `json:"time"` // a method's is without the methods inside it
	Longest time.Duration `json:"longest"`
}

type nameKey struct {
	category trace.Category
	text     string
}

const idleName = 0

type move struct {
	At    time.Duration `json:"at"`
	From  int           `json:"from"`
	To    int           `json:"to"`
	Chare int32         `json:"chare"`
}

type pe struct {
	last    time.Duration
	stopped bool
	open    []*lane // the lane of each open slice
	work    lane    // methods and idleness
	spans   lane
	step    *Step // open
}

// Read analyses a trace, in memory that does not grow with its length.
func Read(in io.Reader) (*Run, error) { return read(in, maxSegments) }

func read(in io.Reader, budget int) (*Run, error) {
	r := &Run{Chares: []string{""}, pes: map[int]*pe{}, names: map[nameKey]int32{}, chares: map[string]int32{"": 0}, budget: budget}
	r.name(trace.Idle, "idle")
	for events := trace.NewReader(in); ; {
		e, err := events.Next()
		if errors.Is(err, trace.ErrCutShort) {
			r.note("The file stops in the middle of an event. What comes before it is shown.")
			break
		} else if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		if err := r.add(e); err != nil {
			return nil, fmt.Errorf("the trace is damaged: on PE %d at %v, %w", e.PE, e.Time, err)
		}
	}
	if len(r.pes) == 0 {
		return nil, errors.New("the trace has no events: the job ended before its PEs ran")
	}
	r.finish()
	return r, nil
}

func (r *Run) note(text string) {
	if !slices.Contains(r.Notes, text) && len(r.Notes) < 8 {
		r.Notes = append(r.Notes, text)
	}
}

func (r *Run) add(e *trace.Event) error {
	r.Events++
	r.End = max(r.End, e.Time)
	p := r.pes[e.PE]
	switch {
	case e.Category == trace.Start:
		return r.start(e)
	case p == nil:
		return errors.New("an event comes before the start")
	case e.JobWide:
		return r.addStep(p, e)
	case e.Time < p.last:
		return errors.New("time goes backwards")
	}
	switch p.last = e.Time; e.Phase {
	case trace.Begin:
		l := &p.work
		if e.Category == trace.Span {
			l = &p.spans
		}
		p.open = append(p.open, l)
		l.begin(r, e.Time, r.name(e.Category, e.Name), r.chare(e.Chare))
	case trace.End:
		if len(p.open) == 0 {
			return errors.New("a slice ends that never began")
		}
		p.end(r, e.Time)
	default:
		return r.addInstant(p, e)
	}
	if r.segments > r.budget {
		r.coarsen()
	}
	return nil
}

func (p *pe) end(r *Run, at time.Duration) {
	last := len(p.open) - 1
	p.open[last].end(r, at)
	p.open = p.open[:last]
}

func (r *Run) start(e *trace.Event) error {
	if len(r.pes) == 0 && e.PPN > 0 && e.PEs > 0 && e.PEs <= options.MaxPEs {
		r.Program, r.PEs, r.PPN, r.Matrix = e.Name, e.PEs, e.PPN, newMatrix(e.PEs)
	}
	if e.PEs != r.PEs || e.PE >= r.PEs || r.pes[e.PE] != nil {
		return errors.New("there is a start that does not belong to this job")
	}
	r.pes[e.PE] = &pe{last: e.Time}
	return nil
}

func (r *Run) addInstant(p *pe, e *trace.Event) error {
	if e.To < -1 || e.To >= r.PEs || e.Bytes < 0 {
		return errors.New("a destination or a size is out of range")
	}
	switch e.Category {
	case trace.Send:
		r.Messages++
		r.Matrix.add(e.PE, e.To, e.Bytes)
	case trace.Migration:
		if r.Migrations++; len(r.Moves) < maxMoves {
			r.Moves = append(r.Moves, move{e.Time, e.PE, e.To, r.chare(e.Chare)})
		} else if r.Migrations == maxMoves+1 {
			r.note(fmt.Sprintf("The timeline marks only %d of the migrations.", maxMoves))
		}
	case trace.Stop:
		if p.stopped = true; e.Cause != "" {
			r.note(e.Cause)
		}
	}
	return nil
}

func (r *Run) name(c trace.Category, text string) int32 {
	id, ok := r.names[nameKey{c, text}]
	if !ok && c == trace.Span {
		if r.spans++; r.spans > maxSpanNames {
			text = "other spans"
			id, ok = r.names[nameKey{c, text}]
		}
	}
	if !ok {
		id = int32(len(r.Names))
		r.names[nameKey{c, text}] = id
		r.Names = append(r.Names, &Name{Text: text, Span: c == trace.Span})
	}
	return id
}

func (r *Run) chare(text []byte) int32 {
	id, ok := r.chares[string(text)]
	if !ok && len(r.Chares) < maxChares {
		id = int32(len(r.Chares))
		r.Chares = append(r.Chares, string(text))
		r.chares[r.Chares[id]] = id
	}
	return id
}

func (r *Run) numbers() []int { return slices.Sorted(maps.Keys(r.pes)) }

func (r *Run) finish() {
	unfinished := r.PEs
	for _, p := range r.pes {
		for len(p.open) > 0 {
			p.end(r, r.End)
			p.last = r.End
		}
		if rest := r.End - p.last; rest > 0 {
			p.work.segments = append(p.work.segments, segment{p.last, rest, idleName, unrecorded})
			r.Unrecorded += rest
		}
		if p.stopped {
			unfinished--
		}
	}
	if unfinished > 0 {
		r.note(fmt.Sprintf("%d of %d PEs have no end in the trace: their process was killed, or still runs. What they last began is drawn to the end.", unfinished, r.PEs))
	}
	r.measureSteps()
}
