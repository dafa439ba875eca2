package tracing_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/internal/observe/trace"
)

type cell struct{}

func init() {
	chare.Entry((*cell).Init)
	chare.Entry((*cell).Meet).Threaded()
	chare.Entry((*cell).Move)
	chare.Entry((*cell).Collect).Threaded()
}

func (*cell) Init(*chare.Ctx, chare.None) {}
func (*cell) Move(c *chare.Ctx, pe int)   { c.MigrateTo(pe) }

func (*cell) Meet(c *chare.Ctx, _ chare.None) {
	c.Span(fmt.Sprint("outer", c.Index()[0]), func() {
		c.Span("inner", func() {
			peer := chare.ArrayOf[cell](c).At(1 - c.Index()[0])
			ch := chare.NewChannel[int](c, peer, 0)
			for range 2 { // so that the second cell to start must wait too
				ch.Send(c, 0)
				ch.Recv(c)
			}
		})
	})
	c.Span("after", func() {})
}

// traced returns the cells' methods, spans and moves, each named with the slices around it. The
// simulator has no trace, so the PEs are real.
func traced(t *testing.T, pes int, start func(*chare.Ctx)) map[string]bool {
	t.Helper()
	path := filepath.Join(t.TempDir(), "run.trace")
	err := chare.Run(chare.Config{PEs: pes, Args: []string{"+trace", path}}, func(c *chare.Ctx) error {
		start(c)
		chare.WaitQuiescence(c)
		return nil
	})
	file, readErr := os.ReadFile(path)
	if err := errors.Join(err, readErr); err != nil {
		t.Fatal(err)
	}
	seen, open := map[string]bool{}, map[int][]string{}
	for events := trace.NewReader(bytes.NewReader(file)); ; {
		e, err := events.Next()
		switch {
		case errors.Is(err, io.EOF):
			maps.DeleteFunc(seen, func(path string, _ bool) bool { return !strings.HasPrefix(path, "cell") })
			return seen
		case err != nil:
			t.Fatal(err)
		case e.Category == trace.Migration:
			seen[fmt.Sprintf("%s goes from %d to %d", e.Chare, e.PE, e.To)] = true
		case e.Phase == trace.Begin:
			open[e.PE] = append(open[e.PE], strings.TrimSpace(string(e.Chare)+" "+e.Name))
			seen[strings.Join(open[e.PE], "/")] = true
		case e.Phase == trace.End:
			open[e.PE] = open[e.PE][:len(open[e.PE])-1]
		}
	}
}

func TestSpansStayWithTheirMethodWhileOthersRun(t *testing.T) {
	got := traced(t, 1, func(c *chare.Ctx) {
		chare.Broadcast(c, chare.NewArray(c, chare.Shape{2}, (*cell).Init, chare.None{}), (*cell).Meet, chare.None{})
	})
	maps.DeleteFunc(got, func(path string, _ bool) bool { return !strings.Contains(path, "/") })
	want := map[string]bool{}
	for i := range 2 {
		method := fmt.Sprintf("cell[%d] cell.Meet/", i)
		outer := fmt.Sprint(method, "outer", i)
		want[outer], want[outer+"/inner"], want[method+"after"] = true, true, true
	}
	if !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func (*cell) Collect(c *chare.Ctx, _ chare.None) {
	for range 3 {
		chare.Barrier(c)
		c.Span("step", func() { chare.Alltoall(c, make([]string, 4)) })
	}
}

func TestACollectiveIsASpan(t *testing.T) {
	got := traced(t, 2, func(c *chare.Ctx) { chare.NewArray(c, chare.Shape{4}, (*cell).Collect, chare.None{}) })
	maps.DeleteFunc(got, func(path string, _ bool) bool { return !strings.Contains(path, "/") })
	want := map[string]bool{}
	for i := range 4 {
		method := fmt.Sprintf("cell[%d] cell.Collect/", i)
		want[method+"Barrier"], want[method+"step"], want[method+"step/Alltoall"] = true, true, true
	}
	if !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestMethodsAndMovesNameTheirElement(t *testing.T) {
	got := traced(t, 2, func(c *chare.Ctx) {
		a := chare.NewSparseArray[cell](c, chare.Shape{3, 4})
		chare.Insert(c, a.At(2, 1), (*cell).Move, 1, chare.OnPE(0))
	})
	if !got["cell[2,1] cell.Move"] || !got["cell[2,1] goes from 0 to 1"] {
		t.Errorf("got %v", got)
	}
}
