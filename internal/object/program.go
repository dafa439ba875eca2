package object

import (
	"cmp"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/data/codec"
	"github.com/charmgo-hpc/charmgo/internal/data/reducer"
	"github.com/charmgo-hpc/charmgo/internal/data/registry"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/object/saved"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// Program is what was registered when a job started. Entries and types are
// numbered in the order of their names, so every process agrees on the numbers
// whatever order it registered them in.
type Program struct {
	byKey      registry.Table[Entry]
	entries    []*Entry // by label: the body, the program's own, then the builtins
	own        int      // how many are the program's
	byHash     map[uint64]*Entry
	types      []*Type
	byType     map[reflect.Type]*Type
	placements []PlacementFunc
	roster     registry.Roster
	past       past
}

// noEntry is the label of the body. A message that runs no entry has it too.
const noEntry = 0

// maxEntries is the most that a program may have, with its routines. The other labels are for the body, the builtins and clients.
const maxEntries = math.MaxUint16 - 4

// NewProgram takes a copy of what is registered.
func NewProgram() *Program {
	registered.Lock()
	defer registered.Unlock()
	p := &Program{byHash: map[uint64]*Entry{}, byType: map[reflect.Type]*Type{}, placements: slices.Clone(registered.placements)}
	p.roster = registry.Enlisted()
	var entries []*Entry
	copies := map[*Entry]*Entry{}
	for _, original := range registered.entries {
		e := p.adoptEntry(original)
		copies[original] = e
		entries = append(entries, e)
	}
	slices.SortStableFunc(p.types, func(a, b *Type) int { return cmp.Compare(a.StableName(), b.StableName()) })
	for i, t := range p.types {
		t.index = uint16(i)
		if t.arrived != nil {
			entries = append(entries, t.arrived)
		}
	}
	slices.SortStableFunc(entries, func(a, b *Entry) int { return cmp.Compare(a.stable, b.stable) })
	if len(entries) > maxEntries {
		panic(fmt.Errorf("chare: %d entries are registered, and the limit is %d", len(entries), maxEntries))
	}
	p.own = len(entries)
	p.add(runtimeEntry("the body"))
	for _, e := range entries {
		p.add(e)
	}
	byKey := map[registry.Key]*Entry{}
	for key, original := range registered.byKey {
		byKey[key] = copies[original]
	}
	p.byKey = registry.NewTable(byKey)
	return p
}

func hashOf(stable string) uint64 { return saved.EntryHash(stable) }

func runtimeEntry(name string) *Entry { return &Entry{Method: name, stable: name, hash: hashOf(name)} }

func (p *Program) add(e *Entry) {
	if len(p.entries) > math.MaxUint16 {
		panic("the runtime has more entries of its own than it has kept labels for")
	}
	e.label = uint16(len(p.entries))
	e.header = sched.Head(kindSend, e.label)
	p.entries = append(p.entries, e)
	p.byHash[e.hash] = e
}

func (p *Program) adoptEntry(original *Entry) *Entry {
	e := new(*original)
	e.Type = p.adoptType(e.Type)
	e.guarded = e.When != nil || e.Tag != nil
	e.simple = !e.guarded && !e.Threaded
	e.flat = e.Arg.Flat
	if e.Borrowed {
		e.lent = e.Arg.Short()
	}
	return e
}

func (p *Program) adoptType(original *Type) *Type {
	t := p.byType[original.Plan.Type]
	if t != nil {
		return t
	}
	t = new(*original)
	if t.Arrived != nil {
		t.arrived = &Entry{
			Type: t, Method: "Arrived", stable: t.StableName() + " arrived", hash: hashOf(t.StableName()),
			Invoke: func(c *Context, call Call) { t.Arrived(call.State, c) },
		}
	}
	p.byType[t.Plan.Type] = t
	p.types = append(p.types, t)
	return t
}

// Fingerprint is the same in processes that registered the same things.
func (p *Program) Fingerprint() uint64 {
	var text strings.Builder
	fmt.Fprintln(&text, codec.Fingerprint(), reducer.Fingerprint(), p.roster.Fingerprint())
	for _, e := range p.entries {
		fmt.Fprintln(&text, e.stable, e.Threaded, e.Borrowed, e.guarded)
		if e.Arg != nil {
			fmt.Fprintln(&text, e.Arg.Hash, e.Type.Plan.Hash)
		}
	}
	return registry.Hash(text.String())
}

// HandlerName says what a message runs, for traces and warnings.
func (p *Program) HandlerName(k message.Kind, label uint16) string {
	if k < message.FirstControlKind && int(label) < len(p.entries) {
		return p.entries[label].Name()
	}
	return "the runtime"
}

// Lookup returns the entry of a func value, or nil. Any goroutine may call it.
func (p *Program) Lookup(key registry.Key) *Entry { return p.byKey.Get(key) }

// Entry returns the entry with a label.
func (p *Program) Entry(label uint16) *Entry { return p.entries[label] }

// Called implements [saved.Entries].
func (p *Program) Called(cb ident.Callback) (name string, arg *codec.Plan) {
	if e := p.byHash[cb.EntryHash()]; e != nil {
		return e.stable, e.Arg
	}
	return "", nil
}

// Argument implements [saved.Entries].
func (p *Program) Argument(stable string) (*codec.Plan, error) {
	switch e, err := p.EntryByName(stable); {
	case err != nil:
		return nil, err
	case e.Arg == nil:
		return nil, saved.ErrMalformed
	default:
		return e.Arg, nil
	}
}

// Types returns the chare types, by number.
func (p *Program) Types() []*Type { return p.types }

// Placements returns the program's own, from ident.FirstCustom.
func (p *Program) Placements() []PlacementFunc { return p.placements }

// Entries returns the body, the program's own entries and the builtins.
func (p *Program) Entries() []*Entry { return p.entries }

// Builtin is an entry of a service's own, which every chare has. Its messages find their
// chare like any other, but are never held, not even before the chare's init has returned.
type Builtin struct {
	Name string // for people, and for checkpoints, so it never changes
	Run  func(c *Context, arg []byte)
	// Expendable has a message dropped if its chare's collection is destroyed. Any other then aborts.
	Expendable bool
	// Absent, if not nil, is shown a message whose chare is nowhere, on the PE that has its remains.
	// It reports false if the message must wait for the next element. If there can be none, c is nil.
	Absent func(to ident.Ref, c *Collection, arg []byte) (done bool)
	// Save and Load are for a message that waits for an absent element. Load reports false for
	// a malformed record. Without them, such a message fails a checkpoint.
	Save func(arg []byte, record *saved.Message, w *saved.Writer)
	Load func(record *saved.Message) (arg []byte, ok bool)
}

// AddBuiltin returns the entry that runs b, before the PE runs. Every PE must add the same
// ones in the same order.
func (pe *PE) AddBuiltin(b Builtin) *Entry {
	e := pe.program.byHash[hashOf(b.Name)]
	if e == nil { // the first PE to be built adds it for all that share the Program
		e = runtimeEntry(b.Name)
		e.Invoke = func(c *Context, call Call) {
			run := c.pe.builtins[e].Run
			run(c, call.Arg)
			for call = c.Next(); call.State.At != nil; call = c.Next() {
				run(c, call.Arg)
			}
		}
		pe.program.add(e)
	}
	mapx.Put(&pe.builtins, e, b)
	return e
}
