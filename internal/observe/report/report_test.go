package report

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/observe/trace"
)

const ms = time.Millisecond

// script writes a trace with times of the test's choosing. Each PE is a process.
type script struct {
	mu      sync.Mutex
	file    bytes.Buffer
	writers []*trace.Writer
	pes     []*actor
}

type actor struct {
	*trace.Recorder
	now   time.Duration
	names map[string]trace.Name
}

func newScript(program string, pes int) *script {
	s := new(script)
	for pe := range pes {
		a := &actor{names: map[string]trace.Name{}}
		w := trace.NewWriter(trace.Config{
			Program: program, Rank: pe, Size: pes, PPN: 1, Limit: 1 << 40,
			Clock: func() time.Duration { return a.now },
			Write: func(chunk []byte) { s.mu.Lock(); defer s.mu.Unlock(); s.file.Write(chunk) },
		})
		a.Recorder = w.Recorder(0)
		s.writers, s.pes = append(s.writers, w), append(s.pes, a)
	}
	return s
}

func (a *actor) name(text string) trace.Name {
	if _, ok := a.names[text]; !ok {
		a.names[text] = a.Name(text)
	}
	return a.names[text]
}

// run records a method that takes d after inside has returned.
func (a *actor) run(entry, chare string, d time.Duration, inside ...func()) {
	a.Enter(a.name(entry), []byte(chare))
	for _, f := range inside {
		f()
	}
	a.now += d
	a.End()
}

func (a *actor) idleUntil(t time.Duration) {
	a.Idle()
	a.now = t
	a.End()
}

func (s *script) end(cause string) []byte {
	for _, w := range s.writers {
		w.Close(cause)
	}
	return s.file.Bytes()
}

// balancedRun takes 100 ms on 2 PEs. The loads are 60 and 20 ms before its
// balancing step, and 30 ms each after it.
func balancedRun(text func(string) string) []byte {
	s := newScript(text("demo"), 2)
	a, b := s.pes[0], s.pes[1]
	a.run(text("Cell.Step"), text("Cell[0]"), 10*ms, func() {
		a.Sent(a.name("send"), 1, nil, 2048)
		a.Span(text("solve"))
		a.now += 40 * ms
		a.run("Log.Init", "Log[0]", 10*ms)
		a.End()
	})
	b.run(text("Cell.Step"), "Cell[1]", 20*ms, func() { b.Sent(b.name("send"), -1, nil, 100) })
	b.idleUntil(70 * ms)
	a.now = 65 * ms
	a.Moved([]byte(text("Cell[2]")), 1)
	a.now = 70 * ms
	a.Balanced(trace.Step{Strategy: text("greedy"), Took: 10 * ms, Moved: 1, Before: 1.4, After: 1.1})
	a.run(text("Cell.Step"), text("Cell[0]"), 30*ms)
	b.run(text("Cell.Step"), text("Cell[2]"), 30*ms)
	return s.end(text(""))
}

func plain(text string) string { return text }

// longRun has short methods of three entries, with idle time between them.
func longRun(pes, methodsEach int) []byte {
	s, random := newScript("long", pes), rand.New(rand.NewPCG(1, 2))
	entries := []string{"A.F", "A.G", "B.F"}
	for pe, a := range s.pes {
		chare := fmt.Sprintf("A[%d]", pe)
		for i := range methodsEach {
			a.run(entries[random.IntN(3)], chare, time.Duration(1000+random.IntN(20_000)))
			if i%10 == 0 {
				a.Sent(a.name("send"), (pe+1)%pes, nil, 64)
				a.idleUntil(a.now + time.Duration(random.IntN(50_000)))
			}
		}
	}
	return s.end("")
}

func mustRead(t *testing.T, data []byte, budget int) *Run {
	t.Helper()
	r, err := read(bytes.NewReader(data), budget)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestTotals(t *testing.T) {
	r := mustRead(t, balancedRun(plain), maxSegments)
	var got []string
	for _, n := range r.Names {
		got = append(got, fmt.Sprint(n.Text, " ", n.Runs, n.Time.Round(ms), n.Longest.Round(ms)))
	}
	for _, s := range r.Steps {
		got = append(got, fmt.Sprintf("%s %v-%v %d %.2f %.2f %.2f", s.Strategy, s.Start, s.End, s.Moved, s.Before, s.After, s.Predicted))
	}
	got = append(got, fmt.Sprint(r.Matrix.Messages, r.Matrix.Bytes, r.Messages, r.Migrations, r.End.Round(ms), r.Notes))
	want := []string{
		"idle 1 50ms 50ms", "Cell.Step 4 130ms 50ms", "solve 1 50ms 50ms", "Log.Init 1 10ms 10ms",
		"greedy 60ms-70ms 1 1.50 1.00 1.10",
		"[0 1 1 1] [0 2048 100 100] 2 1 100ms []",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestALongTraceIsMergedWithoutLosingTime(t *testing.T) {
	const budget = 1000
	r := mustRead(t, longRun(4, 10_000), budget)
	drawn, segments := make([]time.Duration, len(r.Names)), 0
	for _, p := range r.pes {
		var last time.Duration
		for _, s := range p.work.segments {
			if s.start < last {
				t.Fatalf("%+v overlaps the segment before it, which ends at %v", s, last)
			}
			last = s.end()
			if s.chare != unrecorded {
				drawn[s.name] += s.length
			}
			segments++
		}
	}
	for i, n := range r.Names {
		if drawn[i] != n.Time {
			t.Errorf("%s took %v, and %v is drawn", n.Text, n.Time, drawn[i])
		}
	}
	if segments > budget || segments < budget/8 || r.Grain == 0 {
		t.Errorf("%d segments of grain %v, for a budget of %d", segments, r.Grain, budget)
	}
	if r := mustRead(t, longRun(4, 100), 2); r.segments > r.budget {
		t.Errorf("a budget that cannot be met stays at %d, with %d segments", r.budget, r.segments)
	}
}

func TestManyPEsShareCellsOfTheMatrix(t *testing.T) {
	const pes = 2*maxMatrixSide + 2
	m := newMatrix(pes)
	m.add(pes-1, -1, 10)
	m.add(0, pes-1, 7)
	var total float64
	for _, n := range m.Messages[(m.Side-1)*m.Side:] {
		total += n
	}
	if m.Side > maxMatrixSide || total != pes || m.Bytes[m.Side-1] != 7 {
		t.Errorf("%d cells a side, in which a broadcast reached %v PEs", m.Side, total)
	}
}

func TestACutTraceSaysSo(t *testing.T) {
	data := balancedRun(plain)
	notes := strings.Join(mustRead(t, data[:len(data)-1], maxSegments).Notes, "\n")
	if !strings.Contains(notes, "stops in the middle") || !strings.Contains(notes, "1 of 2 PEs have no end") {
		t.Errorf("the notes are %q", notes)
	}
}

func TestBadFiles(t *testing.T) {
	good := balancedRun(plain)
	for text, data := range map[string][]byte{
		"has no events":                 nil,
		"not a trace that +trace wrote": []byte(`{"traceEvents": []}`),
		"this is not a trace":           []byte("\nsome text\n"),
		fmt.Sprintf("at byte %d: the trace is dam", len(good)): append(slices.Clip(good), "junk"...),
		"a packet is too long":                                 append(slices.Clip(good), 0x0a, 0xff, 0xff, 0xff, 0xff, 0x7f),
		"does not belong to this job":                          slices.Concat(good, good),
	} {
		path := filepath.Join(t.TempDir(), "bad.trace")
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := Write(path, PagePath(path))
		if _, missing := os.Stat(PagePath(path)); err == nil || !strings.Contains(err.Error(), text) || !strings.Contains(err.Error(), path) || missing == nil {
			t.Errorf("want %q and no page, got %v", text, err)
		}
	}
}

func TestThePageNeverReplacesTheTrace(t *testing.T) {
	path := filepath.Join(t.TempDir(), "run.html")
	if err := os.WriteFile(path, balancedRun(plain), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Write(path, path); err == nil || !strings.Contains(err.Error(), "would replace") {
		t.Errorf("got %v", err)
	}
	if _, err := Write(path, PagePath(path)); err != nil || PagePath("a.b/run.trace") != "a.b/run.html" {
		t.Errorf("got %v, and %s", err, PagePath("a.b/run.trace"))
	}
}

// markup makes a name look like HTML and like the page's own placeholders.
func markup(text string) string { return text + `</script></title><b id="name">&amp;"{{script}}<!--` }

func TestNamesAddNoMarkup(t *testing.T) {
	var tags []int
	for _, text := range []func(string) string{plain, markup} {
		page, err := mustRead(t, balancedRun(text), maxSegments).Page()
		if err != nil {
			t.Fatal(err)
		}
		tags = append(tags, bytes.Count(page, []byte("<")))
	}
	if tags[0] != tags[1] {
		t.Errorf("a page has %d <, and %d with markup in its names", tags[0], tags[1])
	}
}

// survives checks that any file gives an error or a run that can be shown.
func survives(t *testing.T, data []byte) {
	if r, err := read(bytes.NewReader(data), 4); err == nil {
		if _, err := json.Marshal(r); err != nil {
			t.Fatalf("%q: %v", data, err)
		}
	}
}

func TestAnyDamagedByteIsSurvived(t *testing.T) {
	data := balancedRun(plain)
	for i, old := range slices.Clone(data) {
		for _, data[i] = range []byte{0, old ^ 1, old ^ 0x80, 0x7f, 0xff} {
			survives(t, data)
		}
		data[i] = old
	}
}

func FuzzRead(f *testing.F) {
	f.Add(balancedRun(plain))
	f.Fuzz(survives)
}
