package monitor

import (
	"fmt"
	"maps"
	"runtime/metrics"
	"slices"
	"strconv"
	"strings"
)

// A Kind is the type of a metric.
type Kind string

// The kinds.
const (
	Counter Kind = "counter"
	Gauge   Kind = "gauge"
	Untyped Kind = "untyped"
)

// Page is a reply in Prometheus's text format.
type Page struct {
	text   strings.Builder
	metric string
}

// Metric starts a metric, whose samples follow.
func (p *Page) Metric(name string, kind Kind, help string) {
	p.metric = name
	fmt.Fprintf(&p.text, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, kind)
}

var labelEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// Sample adds a value. labels are names and values in turn.
func (p *Page) Sample(value float64, labels ...string) {
	var pairs []string
	for pair := range slices.Chunk(labels, 2) {
		pairs = append(pairs, pair[0]+`="`+labelEscaper.Replace(strings.ToValidUTF8(pair[1], "\uFFFD"))+`"`)
	}
	if p.text.WriteString(p.metric); len(pairs) > 0 {
		p.text.WriteString("{" + strings.Join(pairs, ",") + "}")
	}
	p.text.WriteString(" " + strconv.FormatFloat(value, 'f', -1, 64) + "\n")
}

// PEs adds what the meters have counted.
func (p *Page) PEs(meters []*Meter) {
	readings, totals := make([]reading, len(meters)), map[string]Entry{}
	for i, m := range meters {
		readings[i] = m.read()
		for _, e := range readings[i].entries {
			totals[e.name] = Entry{runs: totals[e.name].runs + e.runs, time: totals[e.name].time + e.time}
		}
	}
	perPE := func(name string, kind Kind, help string, value func(reading) float64) {
		p.Metric("charmgo_pe_"+name, kind, help)
		for i, m := range meters {
			p.Sample(value(readings[i]), "pe", strconv.Itoa(m.pe))
		}
	}
	perPE("busy_seconds_total", Counter, "Time in methods.", func(r reading) float64 { return r.busy.Seconds() })
	perPE("running_seconds", Gauge, "How long the running method has kept the PE, or 0.", func(r reading) float64 { return r.running.Seconds() })
	perPE("messages_sent_total", Counter, "Messages sent, the runtime's own among them.", func(r reading) float64 { return float64(r.Sent) })
	perPE("messages_received_total", Counter, "Messages handled, the runtime's own among them.", func(r reading) float64 { return float64(r.Received) })
	perPE("queued_bytes", Gauge, "Bytes of messages waiting to run.", func(r reading) float64 { return float64(r.QueuedBytes) })

	names := slices.Sorted(maps.Keys(totals))
	p.Metric("charmgo_entry_runs_total", Counter, "Times that a method started or resumed in this process.")
	for _, name := range names {
		p.Sample(float64(totals[name].runs), "entry", name)
	}
	p.Metric("charmgo_entry_seconds_total", Counter, "Time in a method, in this process.")
	for _, name := range names {
		p.Sample(totals[name].time.Seconds(), "entry", name)
	}
}

var goMetrics = []struct {
	source, name string
	kind         Kind
	help         string
}{
	{"/sched/goroutines:goroutines", "go_goroutines", Gauge, "Goroutines, waiting methods among them."},
	{"/memory/classes/heap/objects:bytes", "go_memstats_heap_alloc_bytes", Gauge, "Bytes in heap objects."},
	{"/gc/heap/allocs:bytes", "go_memstats_alloc_bytes_total", Counter, "Bytes allocated on the heap."},
	{"/gc/cycles/total:gc-cycles", "go_gc_cycles_total", Counter, "Garbage collections."},
}

func (p *Page) goRuntime() {
	for _, m := range goMetrics {
		sample := []metrics.Sample{{Name: m.source}}
		if metrics.Read(sample); sample[0].Value.Kind() == metrics.KindUint64 {
			p.Metric(m.name, m.kind, m.help)
			p.Sample(float64(sample[0].Value.Uint64()))
		}
	}
}
