package object

import (
	"strconv"

	"github.com/charmgo-hpc/charmgo/internal/job"
	"github.com/charmgo-hpc/charmgo/internal/observe/monitor"
	"github.com/charmgo-hpc/charmgo/internal/observe/trace"
)

// watch is the Observer of +trace and +monitor.
type watch struct {
	probe *job.Probe
	name  []byte
	spans map[*Context][]string // open, outermost first; a wait interrupts them
}

func (p *Process) startObserving() error {
	for _, pe := range p.pes {
		if probe := p.job.Probe(pe.s); probe != nil {
			pe.watch = &watch{probe: probe, spans: map[*Context][]string{}}
			pe.observers = append(pe.observers, pe.watch)
		}
	}
	return nil
}

func (w *watch) Enter(c *Context) {
	w.probe.Enter(kindSend, c.entry.index, w.nameOf(c.chare))
	for _, name := range w.spans[c] {
		w.probe.BeginSpan(name)
	}
}

func (w *watch) Leave(c *Context) {
	for range w.spans[c] {
		w.probe.EndSpan()
	}
	w.probe.Leave()
}

func (w *watch) Moved(ch *Chare, to int) { w.probe.Moved(w.nameOf(ch), to) }

// nameOf is ch.String without an allocation. The next call reuses the result.
func (w *watch) nameOf(ch *Chare) []byte {
	c := ch.coll
	if c.typ == nil || !w.probe.Tracing() {
		return nil
	}
	b := append(w.name[:0], c.typ.Name...)
	if ch.ID.class() == classSingle {
		b = strconv.AppendInt(append(b, '('), int64(ch.ID.creator()), 10)
		b = append(strconv.AppendUint(append(b, '.'), ch.Key&placeMask, 10), ')')
	} else {
		index := c.Shape.Index(ch.Ref)
		b = append(b, '[')
		for _, i := range index[:max(c.Shape.Dims(), 1)] {
			b = append(strconv.AppendInt(b, int64(i), 10), ',')
		}
		b[len(b)-1] = ']'
	}
	w.name = b
	return b
}

// Span runs work, and shows it in the trace under name.
func (c *Context) Span(name string, work func()) {
	w := c.Check().watch
	if w == nil || !w.probe.Tracing() {
		work()
		return
	}
	outer := w.spans[c]
	w.spans[c] = append(outer, name)
	w.probe.BeginSpan(name)
	defer func() {
		if c.pe.current == c { // not when the end of the job unwinds a wait
			w.probe.EndSpan()
		}
		if w.spans[c] = outer; outer == nil {
			delete(w.spans, c)
		}
	}()
	work()
}

// labels returns what a goroutine that works for the running method applies.
func (c *Context) labels() monitor.Labels {
	if w := c.pe.watch; w != nil {
		return w.probe.Labels()
	}
	return monitor.Labels{}
}

// observeStep is called on one PE at the end of each balancing step.
func (pe *PE) observeStep(s trace.Step) {
	if pe.watch != nil {
		pe.watch.probe.Balanced(s)
	}
}
