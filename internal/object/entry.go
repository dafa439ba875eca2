package object

import (
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"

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

	listed registry.Item // set at registration

	// Set in a Program's copy:
	arrived *Entry
	index   uint16
}

// Index returns the number of t in its Program.
func (t *Type) Index() uint16 { return t.index }

// StableName returns what checkpoints know t by.
func (t *Type) StableName() string { return t.listed.Name }

// Entry is a registered method.
type Entry struct {
	// Invoke decodes the argument and calls the method. It is done with the wire form before the method can
	// wait. It may go on to more calls, for as long as [Context.Next] gives it any,
	// and must itself ask its guard about those.
	Invoke func(c *Context, call Call)
	Arg    *codec.Plan // nil for one of the runtime's own
	Type   *Type       // nil for one that every chare has

	Threaded, Borrowed bool
	When               func(c *Context, state raw.Pointer, arg []byte) bool
	Want               func(state raw.Pointer) int
	Tag                func(c *Context, arg []byte) int
	Guard              any // those three with their types, for package chare

	Method   string // without its type
	Callable bool

	// Set at registration:
	stable string // its name in the roster
	hash   uint64 // of that, with the bits of a Callback's mode clear

	// Set in a Program's copy:
	guarded bool         // by When or Tag
	simple  bool         // neither guarded nor threaded
	flat    bool         // the argument's bytes are its wire form
	lent    *codec.Short // the argument's, but nil unless Borrowed
	header  sched.Header // of a kindSend
	label   uint16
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
	hashes     map[registry.Key]*Entry // with only that field, so they never change
	misses     int                     // of latest, since it was made
	types      map[reflect.Type]*Type
	placements []PlacementFunc
}{byKey: map[registry.Key]*Entry{}, hashes: map[registry.Key]*Entry{}, types: map[reflect.Type]*Type{}}

// Register records e as the entry of the func m, unless it has one, and returns the one that it
// has. It panics if the argument or the result cannot travel.
func Register[F any](m F, e *Entry, result *codec.Plan) *Entry {
	return register(registry.KeyOf(m), registry.FuncItem(registry.Entry, "", m), e, result)
}

func register(key registry.Key, m registry.Item, e *Entry, result *codec.Plan) *Entry {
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
	e.Type = registerType(e.Type)
	e.stable = registry.Enlist(e.item(m)).Name
	e.hash = hashOf(e.stable)
	registered.byKey[key] = e
	registered.hashes[key] = &Entry{hash: e.hash}
	registered.entries = append(registered.entries, e)
	return e
}

func registerType(t *Type) *Type {
	if known := registered.types[t.Plan.Type]; known != nil {
		return known
	}
	t.listed = registry.Enlist(registry.TypeItem(registry.ChareType, t.Plan.Type, t.Plan.Name(), t.Plan.Hash))
	registered.types[t.Plan.Type] = t
	return t
}

// item returns the roster's item for e, given that of its func.
func (e *Entry) item(item registry.Item) registry.Item {
	typ := e.Type.Plan.Name()
	item.Of = typ + " with " + registry.Fieldless(e.Arg.Name())
	item.Name = typ + "." + e.Method
	item.Mark += " " + e.Type.listed.Mark
	if item.Called != "" {
		item.Called = item.Name
	}
	return item
}

// latest has the entries that were registered when it was made. A Callback is made without a
// Context, so it cannot ask its job.
var latest = func() *atomic.Pointer[registry.Table[Entry]] {
	var p atomic.Pointer[registry.Table[Entry]]
	p.Store(new(registry.NewTable[Entry](nil)))
	return &p
}()

// Recent returns the entry of a func value, only for its Hash. It inlines, and may miss an entry
// that [Registered] finds.
func Recent(key registry.Key) *Entry { return latest.Load().Get(key) }

// Registered returns the entry of a func value, only for its Hash, or nil.
func Registered(key registry.Key) *Entry {
	if e := Recent(key); e != nil {
		return e
	}
	registered.Lock()
	defer registered.Unlock()
	const entriesPerMiss = 16 // so that each miss pays a fixed share of a new table
	registered.misses++
	if registered.misses*entriesPerMiss >= len(registered.hashes) {
		registered.misses = 0
		latest.Store(new(registry.NewTable(registered.hashes)))
	}
	return registered.hashes[key]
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

// RegisterPlacement returns the number of a new placement. f calls the program's own func.
func RegisterPlacement[F any](f PlacementFunc, own F) ident.Placement {
	registered.Lock()
	defer registered.Unlock()
	registry.Enlist(registry.FuncItem(registry.Placement, "arrays", own))
	registered.placements = append(registered.placements, f)
	return ident.FirstCustom + ident.Placement(len(registered.placements)-1)
}
