package object

import (
	"cmp"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"unsafe"

	"github.com/charmgo-hpc/charmgo/internal/data/codec"
	"github.com/charmgo-hpc/charmgo/internal/data/reducer"
	"github.com/charmgo-hpc/charmgo/internal/data/registry"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// Program is what was registered when a job started. Entries and types are
// numbered in the order of their names, so every process agrees on the numbers
// whatever order it registered them in.
type Program struct {
	entries     []*Entry
	byKey       registry.Table[Entry]
	byHash      map[uint64]*Entry
	types       []*Type
	byType      map[reflect.Type]*Type
	placements  []PlacementFunc
	readonlies  []*codec.Plan
	fingerprint uint64
}

// builtins are the entries that every chare has. They come first in a Program.
var builtins []*Entry

// builtin declares an entry of the runtime's own. Checkpoints know it by name.
func builtin(name string) *Entry {
	e := &Entry{Method: name, stable: name, hash: registry.Hash(name) &^ modeMask, index: uint16(len(builtins))}
	e.header = sched.Head(kindSend, e.index)
	builtins = append(builtins, e)
	return e
}

// runs gives a builtin its code. Doing so in init avoids initialization cycles.
func (e *Entry) runs(run func(c *Context, arg []byte)) {
	e.Invoke = func(_ *Entry, _ unsafe.Pointer, c *Context, arg []byte) { run(c, arg) }
}

// NewProgram takes a copy of what is registered.
func NewProgram() *Program {
	registered.Lock()
	defer registered.Unlock()
	p := &Program{
		byHash: map[uint64]*Entry{}, byType: map[reflect.Type]*Type{},
		placements: slices.Clone(registered.placements), readonlies: slices.Clone(registered.readonlies),
	}
	copies, seen := map[*Entry]*Entry{}, map[string]int{}
	for _, original := range registered.entries {
		e := *original
		e.Type = p.adopt(e.Type)
		e.guarded = e.When != nil || e.Tag != nil
		e.simple, e.flat, e.short = !e.guarded && !e.Threaded, e.Arg.Flat, e.Arg.Short()
		if e.Borrowed {
			e.lent = e.short
		}
		e.stable = e.Type.Plan.Name() + "." + e.Method
		if seen[e.stable]++; seen[e.stable] > 1 {
			e.stable += fmt.Sprint("#", seen[e.stable])
		}
		e.hash = registry.Hash(e.stable) &^ modeMask
		copies[original], p.entries = &e, append(p.entries, &e)
	}
	slices.SortStableFunc(p.types, func(a, b *Type) int { return cmp.Compare(a.Plan.Name(), b.Plan.Name()) })
	for i, t := range p.types {
		if t.index = uint16(i); t.arrived != nil {
			p.entries = append(p.entries, t.arrived)
		}
	}
	slices.SortStableFunc(p.entries, func(a, b *Entry) int { return cmp.Compare(a.stable, b.stable) })
	if len(builtins)+len(p.entries) > math.MaxUint16 {
		panic(fmt.Errorf("chare: %d entries are registered, and the limit is %d", len(p.entries), math.MaxUint16-len(builtins)))
	}
	for i, e := range p.entries {
		e.index = uint16(len(builtins) + i)
		e.header = sched.Head(kindSend, e.index)
		if e.flat && sendRecordBytes+padded(e.Arg.Size) <= sched.SmallBytes {
			e.flatBytes = e.Arg.Size
			e.flatHeader = e.header + sched.Header(refBytes+e.flatBytes)
		}
	}
	p.entries = append(slices.Clone(builtins), p.entries...)
	for _, e := range p.entries {
		p.byHash[e.hash] = e
	}
	byKey := map[registry.Key]*Entry{}
	for key, original := range registered.byKey {
		byKey[key] = copies[original]
	}
	p.byKey, p.fingerprint = registry.NewTable(byKey), p.digest()
	return p
}

func (p *Program) adopt(original *Type) *Type {
	t := p.byType[original.Plan.Type]
	if t != nil {
		return t
	}
	t = new(*original)
	if t.Arrived != nil {
		t.arrived = &Entry{
			Type: t, Method: "Arrived", stable: t.Plan.Name() + " arrived", hash: registry.Hash(t.Plan.Name()) &^ modeMask,
			Invoke: func(_ *Entry, state unsafe.Pointer, c *Context, _ []byte) { t.Arrived(state, c) },
		}
	}
	p.byType[t.Plan.Type], p.types = t, append(p.types, t)
	return t
}

func (p *Program) digest() uint64 {
	var text strings.Builder
	fmt.Fprintln(&text, codec.Fingerprint(), reducer.Fingerprint(), len(p.placements))
	for _, e := range p.entries {
		if fmt.Fprintln(&text, e.stable, e.Threaded, e.Borrowed, e.guarded); e.Arg != nil {
			fmt.Fprintln(&text, e.Arg.Hash, e.Type.Plan.Hash)
		}
	}
	for _, plan := range p.readonlies {
		fmt.Fprintln(&text, plan.Hash)
	}
	return registry.Hash(text.String())
}
