package collectives_test

import (
	"fmt"
	"os"
	"reflect"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
)

type (
	ctx  = chare.Ctx
	none = chare.None
)

// cell is the chare of these tests.
type cell struct{ step int }

var (
	idle   = entry(func(*cell, *ctx, none) {})
	die    = entry(func(_ *cell, c *ctx, _ none) { c.Destroy() })
	moveTo = entry(func(_ *cell, c *ctx, pe int) { c.MigrateTo(pe) })
)

func entry[A any](m func(*cell, *ctx, A)) func(*cell, *ctx, A) {
	chare.Entry(m)
	return m
}

func threaded[A any](m func(*cell, *ctx, A)) func(*cell, *ctx, A) {
	chare.Entry(m).Threaded()
	return m
}

// expect aborts the job unless got is want.
func expect[V any](c *ctx, what string, got, want V) {
	if !reflect.DeepEqual(got, want) {
		c.Abort(fmt.Errorf("%s: got %v, want %v", what, got, want))
	}
}

func sectionOf(c *ctx, a chare.Array[cell], members ...int) chare.Section[cell] {
	var indices []chare.Index
	for _, i := range members {
		indices = append(indices, chare.Index{i})
	}
	return a.Section(c, indices)
}

// scope is an array, or a section of it.
type scope struct {
	Array   chare.Array[cell]
	Section chare.Section[cell]
}

func (s scope) isSection() bool { return s.Section != chare.Section[cell]{} }

func (s scope) members() chare.Collection[cell] {
	if s.isSection() {
		return s.Section
	}
	return s.Array
}

func (s scope) options(tag int) []chare.Option {
	if s.isSection() {
		return []chare.Option{chare.Tag(tag), chare.Over(s.Section)}
	}
	return []chare.Option{chare.Tag(tag)}
}

func TestMain(m *testing.M) {
	jobtest.Dispatch(map[string]func(){
		"bystanders": func() { chare.Main(func(c *ctx) error { return besideBusyPEs(c, os.Args[1]) }) },
		"flat":       func() { chare.Main(flatJobs[os.Args[1]]) },
	})
	os.Exit(m.Run())
}
