package object

import (
	"fmt"
	"reflect"
	"sync"

	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/data/codec"
	"github.com/charmgo-hpc/charmgo/internal/data/registry"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// Type is a chare type. A raw.Pointer to a chare's state always points at one of its Type.
type Type struct {
	Name    string
	Key     registry.Key
	Plan    *codec.Plan
	New     func() raw.Pointer
	Arrived func(state raw.Pointer, c *Context) // nil without that method

	// Set in a Program's copy:
	arrived *Entry
	index   uint16
}

// Index returns the number of t in its Program.
func (t *Type) Index() uint16 { return t.index }

// Entry is a registered method.
type Entry struct {
	// Invoke decodes the argument and calls the method. It is done with the wire form before the method can
	// wait. It may go on to more calls, for as long as [Context.Next] gives it any.
	Invoke func(c *Context, call Call)
	Arg    *codec.Plan // nil for one of the runtime's own
	Type   *Type       // nil for one that every chare has

	Threaded, Borrowed bool
	When               func(c *Context, state raw.Pointer, arg []byte) bool
	Want               func(state raw.Pointer) int
	Tag                func(c *Context, arg []byte) int

	Method   string // without its type
	Callable bool

	// Set in a Program's copy:
	guarded bool         // by When or Tag
	simple  bool         // neither guarded nor threaded
	flat    bool         // the argument's bytes are its wire form
	short   *codec.Short // nil unless the argument has that form
	lent    *codec.Short // short, but nil unless Borrowed
	header  sched.Header // of a kindSend
	label   uint16
	stable  string // a name that every build agrees on
	hash    uint64 // of that, with the bits of a Callback's mode clear
}

// Name returns the entry's name as its author would write it.
func (e *Entry) Name() string {
	if e.Type == nil {
		return e.Method
	}
	return e.Type.Name + "." + e.Method
}

// Label returns the number of e in its Program, which messages carry.
func (e *Entry) Label() uint16 { return e.label }

// StableName returns what checkpoints know e by.
func (e *Entry) StableName() string { return e.stable }

// Hash returns what a Callback knows e by.
func (e *Entry) Hash() uint64 { return e.hash }

// Flat reports whether the argument's own bytes are its wire form.
func (e *Entry) Flat() bool { return e.flat }

// IsArrived reports whether e is its type's Arrived method.
func (e *Entry) IsArrived() bool { return e.Type != nil && e == e.Type.arrived }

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
type PlacementFunc func(i ident.Index, shape []int, pes int) int

// registered is what the program has declared. A job takes a copy when it starts.
var registered = struct {
	sync.Mutex
	entries    []*Entry
	byKey      map[registry.Key]*Entry
	types      map[reflect.Type]*Type
	placements []PlacementFunc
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
	registered.types[e.Type.Plan.Type] = e.Type
	registered.byKey[key] = e
	registered.entries = append(registered.entries, e)
	return e
}

// Change edits a registered entry, for jobs that start later.
func (e *Entry) Change(edit func(*Entry)) {
	registered.Lock()
	defer registered.Unlock()
	next := *e
	edit(&next)
	if next.Threaded && next.Borrowed {
		panic(fmt.Errorf("chare: %s cannot be both Threaded and Borrowed: its slices would not outlive a wait", e.Name()))
	}
	*e = next
}

// RegisterPlacement returns the number of a new placement.
func RegisterPlacement(f PlacementFunc) ident.Placement {
	registered.Lock()
	defer registered.Unlock()
	registered.placements = append(registered.placements, f)
	return ident.FirstCustom + ident.Placement(len(registered.placements)-1)
}
