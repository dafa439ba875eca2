package codec

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync/atomic"
)

// A registeredCodec is the program's way to marshal some types.
type registeredCodec struct {
	marshaling
	pointer reflect.Type // a pointer to the one type, or an interface that pointers to them implement
	funcs   [2]uintptr   // to tell a repeated call from a conflict
}

// codecs is in order of precedence, which does not depend on the order of registration. It changes
// only while compiling is held.
var codecs atomic.Pointer[[]*registeredCodec]

// RegisterCodec makes the types that a T can point at travel by the given functions. Plans that
// exist already are changed in place, so no job may be using them.
func RegisterCodec[T any](marshal func(T) ([]byte, error), unmarshal func([]byte, T) error) error {
	t := reflect.TypeFor[T]()
	switch {
	case t.Kind() != reflect.Pointer && t.Kind() != reflect.Interface:
		return fmt.Errorf("%v is neither a pointer type nor an interface: give functions that take a *%[1]v", t)
	case t.Kind() == reflect.Interface && t.NumMethod() == 0:
		return fmt.Errorf("%v is an empty interface, so it would cover every type", t)
	case t.Kind() == reflect.Pointer && t.Elem().PkgPath() == "" && t.Elem().Name() != "":
		return fmt.Errorf("%v is built in, and its way to travel cannot be changed", t.Elem())
	case marshal == nil || unmarshal == nil:
		return errors.New("a function is nil")
	}
	typed := func(ptr reflect.Value) T {
		if t.Kind() == reflect.Pointer {
			ptr = ptr.Convert(t) // t may be a defined type
		}
		return ptr.Interface().(T)
	}
	return addCodec(&registeredCodec{
		marshaling{
			func(ptr reflect.Value) ([]byte, error) { return marshal(typed(ptr)) },
			func(b []byte, ptr reflect.Value) error { return unmarshal(b, typed(ptr)) },
		},
		t, [2]uintptr{reflect.ValueOf(marshal).Pointer(), reflect.ValueOf(unmarshal).Pointer()},
	})
}

func addCodec(c *registeredCodec) error {
	compiling.Lock()
	defer compiling.Unlock()
	all := allCodecs()
	if i := slices.IndexFunc(all, func(other *registeredCodec) bool { return other.pointer == c.pointer }); i >= 0 {
		if all[i].funcs != c.funcs {
			return fmt.Errorf("%v has a codec already, with other functions", c.pointer)
		}
		return nil
	}
	var covered []*Plan
	for _, p := range plans.Range {
		if p := p.(*Plan); c.covers(p.Type) {
			covered = append(covered, p)
		}
	}
	// An entry's code is chosen by whether its argument is flat, and that cannot be undone.
	if i := slices.IndexFunc(covered, func(p *Plan) bool { return p.Flat }); i >= 0 {
		return fmt.Errorf("%v is in use without a codec: call RegisterCodec before any registration that needs it", covered[i].Type)
	}
	all = append(slices.Clone(all), c)
	slices.SortFunc(all, byPrecedence)
	codecs.Store(&all)
	if len(covered) > 0 {
		recompile(covered)
	}
	return nil
}

// byPrecedence puts pointer types first, then the interfaces with the most methods.
func byPrecedence(a, b *registeredCodec) int {
	return cmp.Or(cmp.Compare(b.pointer.Kind(), a.pointer.Kind()), cmp.Compare(b.pointer.NumMethod(), a.pointer.NumMethod()),
		cmp.Compare(typeName(a.pointer), typeName(b.pointer)))
}

// recompile gives the covered plans their new form, and updates every plan that reaches one. Their
// hashes stay, since reducers and registered types are known by them.
func recompile(covered []*Plan) {
	holders := map[*Plan][]*Plan{}
	for _, p := range plans.Range {
		p := p.(*Plan)
		holders[p.key] = append(holders[p.key], p)
		holders[p.elem] = append(holders[p.elem], p)
		for _, f := range p.fields {
			holders[f.plan] = append(holders[f.plan], p)
		}
	}
	for _, p := range covered {
		*p = Plan{Type: p.Type, Size: p.Size, Hash: p.Hash, align: p.align, kind: kindMarshaler, form: formOf(p.Type)}
	}
	stale, hashes := compiler{}, map[*Plan]uint64{}
	for next := covered; len(next) > 0; next = next[1:] {
		if p := next[0]; stale[p.Type] == nil {
			stale[p.Type], hashes[p] = p, p.Hash
			p.err, p.steps, p.minDirect, p.leads = nil, nil, 0, false
			next = append(next, holders[p]...)
		}
	}
	stale.finishAll()
	for p, hash := range hashes {
		p.Hash = hash
	}
}

func allCodecs() []*registeredCodec {
	if all := codecs.Load(); all != nil {
		return *all
	}
	return nil
}

func codecFor(t reflect.Type) *registeredCodec {
	for _, c := range allCodecs() {
		if c.covers(t) {
			return c
		}
	}
	return nil
}

func (c *registeredCodec) covers(t reflect.Type) bool {
	if c.pointer.Kind() == reflect.Pointer {
		return c.pointer.Elem() == t
	}
	return reflect.PointerTo(t).Implements(c.pointer) && !promotes(t, c.pointer)
}

// promotes reports whether t owes any of an interface's methods to an embedded field that
// implements it. A codec that saw only that field would drop the others.
func promotes(t, methods reflect.Type) bool {
	if !embeds(t, methods) {
		return false
	}
	for m := range methods.Methods() {
		own, onValue := t.MethodByName(m.Name)
		ownPointer, onPointer := reflect.PointerTo(t).MethodByName(m.Name)
		if declared := onValue && declaredBy(t, own) || onPointer && declaredBy(t, ownPointer); !declared {
			return true
		}
	}
	return false
}

func (c *registeredCodec) form(t reflect.Type) *form {
	f := &form{name: "codec", write: c.write, read: c.read}
	if isHandle(t) || t.Kind() == reflect.Interface { // a zero one has no value to marshal
		return keepingZero(f)
	}
	return f
}
