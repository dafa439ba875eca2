package object_test

import (
	"fmt"
	"reflect"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"weak"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
)

// trail has what the chares of a simulated job have met. Its PEs share one memory.
var trail struct {
	pes         map[*object.PE]bool
	ids         map[ident.ID]bool
	collections []weak.Pointer[object.Collection]
}

// worker uses what it can of the runtime, and leaves a trail.
type worker struct{}

type errand struct {
	Section chare.Section[worker]
	Done    chare.Callback[int]
}

const workers = 5

func init() {
	chare.Entry((*worker).Init)
	chare.Entry((*worker).Count)
	chare.Entry((*worker).Work).Threaded()
	chare.Entry((*worker).Sync)
	chare.Entry((*worker).Resume)
	chare.Entry((*worker).Die)
	chare.Callable((*worker).Ping)
	chare.Entry((*worker).Loop)
	chare.Callable((*worker).Step)
}

func (*worker) Init(c *chare.Ctx, _ chare.None) {
	core := (*object.Context)(c)
	trail.pes[core.Check()], trail.ids[core.Chare().ID] = true, true
	trail.collections = append(trail.collections, weak.Make(core.Chare().Collection()))
}

func (*worker) Ping(*chare.Ctx, chare.None) int { return 0 }
func (*worker) Resume(*chare.Ctx, chare.None)   {}
func (*worker) Sync(c *chare.Ctx, _ chare.None) { chare.AtSync(c, (*worker).Resume) }
func (*worker) Die(c *chare.Ctx, _ chare.None)  { c.Destroy() }

func (*worker) Loop(c *chare.Ctx, done chare.Callback[chare.None]) {
	chare.Iterate(c, (*worker).Step, done)
}

func (*worker) Step(c *chare.Ctx, n int) bool {
	c.SetLoad(float64(c.Index()[0]))
	return n < 20
}

func (*worker) Count(c *chare.Ctx, done chare.Callback[int]) {
	chare.Contribute(c, 1, chare.Sum[int](), done, chare.Tag(3))
}

func (w *worker) Work(c *chare.Ctx, e errand) {
	all, i := chare.ArrayOf[worker](c), c.Index()[0]
	chare.Call(c, all.At((i+2)%workers), (*worker).Ping, chare.None{}).Get(c)
	chare.NewChannel[int](c, all.At((i+1)%workers), 0).Send(c, i)
	chare.NewChannel[int](c, all.At((i+workers-1)%workers), 0).Recv(c)
	chare.Allreduce(c, 1, chare.Sum[int](), chare.Over(e.Section))
	chare.Allreduce(c, 1, chare.Sum[int]())
	w.Count(c, e.Done)
	c.MigrateTo((c.PE() + 1) % c.NumPEs())
}

func makeUseAndDestroy(c *chare.Ctx) {
	none, shape := chare.None{}, chare.Shape{workers}
	a := chare.NewArray(c, shape, (*worker).Init, none, chare.Balanced())
	bound := chare.NewArray(c, shape, (*worker).Init, none, chare.BoundTo(a))
	for _, all := range []chare.Array[worker]{a, bound} {
		done := chare.NewFuture[int](c)
		chare.Broadcast(c, all, (*worker).Work, errand{all.Section(c, []chare.Index{{4}, {3}, {2}, {1}, {0}}), done.Callback()})
		done.Get(c)
	}
	chare.Broadcast(c, bound, (*worker).Die, none) // they leave remains at sites that move
	chare.Broadcast(c, a, (*worker).Sync, none)
	bound.Destroy(c)
	a.Destroy(c)

	looped, looping := chare.NewFuture[chare.None](c), chare.NewArray(c, shape, (*worker).Init, none, chare.Balanced())
	chare.Broadcast(c, looping, (*worker).Loop, looped.Callback())
	looped.Get(c)
	chare.Finish(c, func() { looping.Destroy(c) })

	sparse := chare.NewSparseArray[worker](c, shape, chare.OnDemand((*worker).Init))
	chare.Call(c, sparse.At(1), (*worker).Ping, none).Get(c)
	sparse.Destroy(c)

	for _, g := range []chare.Group[worker]{chare.NewGroup(c, (*worker).Init, none), chare.NewNodeGroup(c, (*worker).Init, none)} {
		done := chare.NewFuture[int](c)
		chare.Call(c, g.At(1), (*worker).Ping, none).Get(c)
		chare.Broadcast(c, g, (*worker).Count, done.Callback())
		g.Destroy(c)
		done.Get(c)
	}
}

// search finds the pointers to a collection of the trail, and the items of maps and slices that name one.
type search struct {
	seen  map[uintptr]map[reflect.Type]bool
	found []string
}

func namesTrail(v reflect.Value) bool {
	if v.Type() == reflect.TypeFor[ident.ID]() {
		return trail.ids[ident.ID(v.Uint())&(1<<ident.IDBits-1)]
	}
	for i := 0; v.Kind() == reflect.Struct && i < v.NumField(); i++ {
		if namesTrail(v.Field(i)) {
			return true
		}
	}
	return false
}

// isAboveScheduler keeps the search to the core, the services and their parts.
func isAboveScheduler(t reflect.Type) bool {
	path := t.PkgPath()
	for _, part := range []string{"/object", "/service", "/assembly", "/protocol", "/base/"} {
		if path == "" || strings.Contains(path, "charmgo/internal"+part) {
			return true
		}
	}
	return false
}

func (s *search) walk(v reflect.Value, path string) {
	switch kind := v.Kind(); {
	case !v.IsValid() || !isAboveScheduler(v.Type()):
	case kind == reflect.Pointer && !s.seen[v.Pointer()][v.Type()]:
		if s.seen[v.Pointer()] == nil {
			s.seen[v.Pointer()] = map[reflect.Type]bool{}
		}
		s.seen[v.Pointer()][v.Type()] = true
		if v.Type() == reflect.TypeFor[*object.Collection]() && !v.IsNil() && namesTrail(v.Elem().FieldByName("ID")) {
			s.found = append(s.found, path)
		}
		s.walk(v.Elem(), path)
	case kind == reflect.Interface:
		s.walk(v.Elem(), path)
	case kind == reflect.Struct && v.Type() != reflect.TypeFor[object.Program]():
		for i := range v.NumField() {
			s.walk(v.Field(i), path+"."+v.Type().Field(i).Name)
		}
	case (kind == reflect.Slice || kind == reflect.Array) && v.Type().Elem().Kind() != reflect.Uint8:
		for i := range v.Len() {
			s.note(v.Index(i), path)
		}
	case kind == reflect.Map:
		for key, value := range v.Seq2() {
			s.note(key, path)
			s.note(value, path)
		}
	}
}

// overwritten matches a few numbers that do not add up: of the last balancing step, and in spare partial results.
var overwritten = regexp.MustCompile(`combiner\.spare\.|Balancing\.(step\.survey\.Rounds|step\.measured\.\w+|leader\.step\.Rounds|leader\.polled)$`)

func (s *search) note(item reflect.Value, path string) {
	if namesTrail(item) && !overwritten.MatchString(path) {
		s.found = append(s.found, path)
	}
	s.walk(item, path)
}

func TestNoPEKeepsAnythingOfADestroyedCollection(t *testing.T) {
	for _, args := range [][]string{{"+balancer", "rotate"}, {"+balancer", "comm", "+LBPeriod", "0.0001"}} {
		charetest.Run(t, charetest.Config{PEs: 4, PEsPerNode: 2, Seeds: 8, Args: args}, func(c *chare.Ctx) error {
			trail.pes, trail.ids, trail.collections = map[*object.PE]bool{}, map[ident.ID]bool{}, nil
			makeUseAndDestroy(c)
			chare.WaitQuiescence(c)
			chare.NewFuture[int](c).GetWithin(c, 1e9) // so that the runtime's own timers have run
			s := search{seen: map[uintptr]map[reflect.Type]bool{}}
			for pe := range trail.pes {
				s.walk(reflect.ValueOf(pe), "PE")
			}
			runtime.GC()
			for _, p := range trail.collections {
				if kept := p.Value(); kept != nil {
					s.found = append(s.found, fmt.Sprintf("a pointer to the %v %#x", kept.ID.Class(), uint64(kept.ID)))
				}
			}
			if len(s.found) > 0 {
				return fmt.Errorf("kept: %s", strings.Join(s.found, ", "))
			}
			return nil
		})
	}
}
