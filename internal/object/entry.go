package object

import (
	"fmt"
	"reflect"
	"sync"
	"unsafe"

	"github.com/charmgo-hpc/charmgo/internal/data/codec"
	"github.com/charmgo-hpc/charmgo/internal/data/registry"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// Type is a chare type.
type Type struct {
	Name    string
	Key     registry.Key
	Plan    *codec.Plan
	New     func() unsafe.Pointer
	Arrived func(state unsafe.Pointer, c *Context) // nil without that method

	arrived *Entry
	index   uint16 // in a Program
}

// Entry is a registered method.
type Entry struct {
	// Invoke decodes arg and calls the method. It is done with arg before the
	// method can wait.
	Invoke func(e *Entry, state unsafe.Pointer, c *Context, arg []byte)
	// Repeat, if the argument is flat, calls the method for all of a streak.
	Repeat func(s *Streak, arg unsafe.Pointer)
	Arg    *codec.Plan
	Type   *Type

	Threaded, Borrowed bool
	When               func(c *Context, state unsafe.Pointer, arg []byte) bool
	Want               func(state unsafe.Pointer) int
	Tag                func(c *Context, arg []byte) int

	Method   string // without its type
	Callable bool

	// Set in a Program's copy:
	guarded bool
	simple  bool // neither guarded nor threaded
	flat    bool
	short   *codec.Short
	lent    *codec.Short // short, if Borrowed
	header  sched.Header // of a kindSend

	// Of a kindSend whose argument is flat and small enough to batch, or else zero:
	flatHeader sched.Header
	flatBytes  int

	index  uint16
	hash   uint64 // of the stable name; the low bits are clear, for Callback
	stable string
}

// Name returns the entry's name as its author would write it.
func (e *Entry) Name() string {
	if e.Type == nil {
		return e.Method
	}
	return e.Type.Name + "." + e.Method
}

// Registration returns the call that registers e.
func (e *Entry) Registration() string {
	call, method := "Entry", e.Method
	if e.Callable {
		call = "Callable"
	}
	if _, ok := reflect.PointerTo(e.Type.Plan.Type).MethodByName(method); ok || method[0] >= 'a' {
		method = fmt.Sprintf("(*%s).%s", e.Type.Name, method)
	}
	return fmt.Sprintf("chare.%s(%s)", call, method)
}

// PlacementFunc returns the home of an index.
type PlacementFunc func(i Index, shape []int, pes int) int

// registered is what the program has declared. A job takes a copy when it
// starts.
var registered = struct {
	sync.Mutex
	entries    []*Entry
	byKey      map[registry.Key]*Entry
	types      map[reflect.Type]*Type
	placements []PlacementFunc
	readonlies []*codec.Plan
}{byKey: map[registry.Key]*Entry{}, types: map[reflect.Type]*Type{}}

// Register records e under key, unless an entry is there, and returns the one
// that is. It panics if the argument or the result cannot travel.
func Register(key registry.Key, e *Entry, result *codec.Plan) *Entry {
	if err := e.Arg.Err(); err != nil {
		panic(fmt.Errorf("chare: the argument of %s cannot travel: %w", e.Name(), err))
	}
	if result != nil && result.Err() != nil {
		panic(fmt.Errorf("chare: the result of %s cannot travel: %w", e.Name(), result.Err()))
	}
	registered.Lock()
	defer registered.Unlock()
	if known := registered.byKey[key]; known != nil {
		return known
	}
	if known := registered.types[e.Type.Plan.Type]; known != nil {
		e.Type = known
	}
	registered.types[e.Type.Plan.Type], registered.byKey[key] = e.Type, e
	registered.entries = append(registered.entries, e)
	return e
}

// Change edits a registered entry, for jobs that start later.
func (e *Entry) Change(edit func(*Entry)) {
	registered.Lock()
	defer registered.Unlock()
	next := *e
	if edit(&next); next.Threaded && next.Borrowed {
		panic(fmt.Errorf("chare: %s cannot be both Threaded and Borrowed: its slices would not outlive a wait", e.Name()))
	}
	*e = next
}

// RegisterPlacement returns the number of a new placement.
func RegisterPlacement(f PlacementFunc) Placement {
	registered.Lock()
	defer registered.Unlock()
	registered.placements = append(registered.placements, f)
	return firstCustom + Placement(len(registered.placements)-1)
}

// RegisterReadonly returns the number of a new readonly, from 1.
func RegisterReadonly(p *codec.Plan) int {
	if err := p.Err(); err != nil {
		panic(fmt.Errorf("chare: a Readonly's value cannot travel: %w", err))
	}
	registered.Lock()
	defer registered.Unlock()
	registered.readonlies = append(registered.readonlies, p)
	return len(registered.readonlies)
}
