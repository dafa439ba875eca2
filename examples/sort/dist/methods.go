package dist

import (
	"fmt"
	"reflect"

	"github.com/charmgo-hpc/charmgo/chare"
)

// methods is the table of one instantiation. The runtime knows an entry by its
// func value, and in generic code each (*part[E]).Merge is a new one. So they are
// written once, in Register, and every send takes its entry from here.
type methods[E any] struct {
	compare func(a, b E) int

	init    func(*part[E], *chare.Ctx, chare.None)
	add     func(*part[E], *chare.Ctx, []E) chare.None
	items   func(*part[E], *chare.Ctx, chare.None) []E
	sample  func(*part[E], *chare.Ctx, chare.Callback[[][]E])
	scatter func(*part[E], *chare.Ctx, division[E])
	merge   func(*part[E], *chare.Ctx, []E)
}

// tables holds a *methods[E] for each E. It is only read once the job runs.
var tables = map[reflect.Type]any{}

// Register makes lists of E possible, in the order of compare. Call it before
// chare.Main. It panics if E has been registered.
func Register[E any](compare func(a, b E) int) {
	if tables[reflect.TypeFor[E]()] != nil {
		panic(fmt.Sprintf("dist: %v is registered twice", reflect.TypeFor[E]()))
	}
	m := &methods[E]{
		compare: compare,
		init:    (*part[E]).Init,
		add:     (*part[E]).Add,
		items:   (*part[E]).Items,
		sample:  (*part[E]).Sample,
		scatter: (*part[E]).Scatter,
		merge:   (*part[E]).Merge,
	}
	chare.Entry(m.init)
	chare.Callable(m.add)
	chare.Callable(m.items)
	chare.Entry(m.sample)
	chare.Entry(m.scatter)
	chare.Entry(m.merge).When(func(p *part[E], _ []E) bool { return p.awaited > 0 })
	tables[reflect.TypeFor[E]()] = m
}

func methodsOf[E any](c *chare.Ctx) *methods[E] {
	m, ok := tables[reflect.TypeFor[E]()].(*methods[E])
	if !ok {
		c.Abort(fmt.Errorf("call dist.Register[%v] before chare.Main", reflect.TypeFor[E]()))
	}
	return m
}
