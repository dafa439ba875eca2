package chare

import (
	"fmt"
	"reflect"

	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/data/codec"
	"github.com/charmgo-hpc/charmgo/internal/data/registry"
	"github.com/charmgo-hpc/charmgo/internal/object"
)

// A state in this file is always a T of the entry's own type: handles are typed,
// so a message reaches only a chare of that type.

// Method is a registered entry. Its methods say how the entry runs, and each
// returns its receiver.
type Method[T, A any] struct{ entry *object.Entry }

// Entry registers a method, as in Entry((*Cell).Step). Call it before [Main] or
// [Run], usually in init. Registering twice is harmless. It panics if an A
// cannot travel.
//
// An entry is identified by its func value. Inside a generic function a method
// expression is a new value each time, so generic code keeps its own in a
// table, and uses the table both to register and to send.
//
// A checkpoint knows a named method or function in any build. A function
// literal has no name, so a rebuilt program may be refused a checkpoint that
// needs one.
func Entry[T, A any](m func(*T, *Ctx, A)) *Method[T, A] {
	e := describe[T, A](m)
	if e.Arg.Flat {
		e.Invoke = func(c *object.Context, call object.Call) {
			for ; call.State.At != nil; call = c.Next() {
				m(raw.As[T](call.State), (*Ctx)(c), raw.Load[A](call.Arg))
			}
		}
	} else {
		e.Invoke = func(c *object.Context, call object.Call) {
			for ; call.State.At != nil; call = c.Next() {
				var arg A
				if !c.BorrowArg(call.Arg, raw.PointerTo(&arg)) {
					object.DecodeArg(c, call.Arg, &arg)
				}
				m(raw.As[T](call.State), (*Ctx)(c), arg)
			}
		}
	}
	e.Guard = guard[T, A]{method: m}
	return &Method[T, A]{object.Register(m, e, nil)}
}

// Callable registers a method that has a result, for [Call].
func Callable[T, A, R any](m func(*T, *Ctx, A) R) *Method[T, A] {
	e, plan := describe[T, A](m), codec.For[R]()
	e.Callable = true
	e.Invoke = func(c *object.Context, call object.Call) {
		var arg A
		object.DecodeArg(c, call.Arg, &arg)
		result := m(raw.As[T](call.State), (*Ctx)(c), arg)
		object.Reply(c, plan, &result)
	}
	allowIterate[T](e, m)
	return &Method[T, A]{object.Register(m, e, plan)}
}

type arriver interface{ Arrived(c *Ctx) }

func describe[T, A, F any](m F) *object.Entry {
	f, plan := reflect.ValueOf(m), codec.For[T]()
	t := &object.Type{Name: registry.TypeName(plan.Type), Key: registry.TypeKey[T](), Plan: plan, New: func() raw.Pointer { return raw.PointerTo(new(T)) }}
	if f.IsNil() {
		panic(fmt.Errorf("chare: a nil func was given as an entry of %s", t.Name))
	}
	if _, ok := any((*T)(nil)).(arriver); ok {
		t.Arrived = func(state raw.Pointer, c *object.Context) { any(raw.As[T](state)).(arriver).Arrived((*Ctx)(c)) }
	}
	return &object.Entry{Type: t, Arg: codec.For[A](), Method: registry.FuncName(f)}
}

// entryOf returns the registered entry of m, which takes a *T and an A.
func entryOf[T, A, F any](c *Ctx, m F) *object.Entry {
	e := c.core().Lookup(registry.KeyOf(m))
	if e == nil {
		refuseEntry[T, A](c, m)
	}
	return e
}

// refuseEntry ends the job, since Lookup gave nothing for m.
//
//go:noinline
func refuseEntry[T, A, F any](c *Ctx, m F) {
	c.core().Check()
	c.Abort(unregistered[T, A](m))
}

func unregistered[T, A, F any](m F) error {
	e := describe[T, A](m)
	e.Callable = reflect.TypeFor[F]().NumOut() > 0
	advice := ""
	if registry.InGenericCode(reflect.ValueOf(m)) {
		advice = "\nIn generic code a method expression is a new value each time: keep it in a variable, and use that both to register and to send."
	}
	return fmt.Errorf("%s is not registered; add this line to an init function:\n\t%s%s", e.Name(), e.Registration(), advice)
}

// Threaded lets the method wait, in [Future.Get], [Channel.Recv], [Allreduce]
// and the like. During a wait the chare's other methods may run, unless the
// waiting one is its init.
func (m *Method[T, A]) Threaded() *Method[T, A] {
	m.entry.Change(func(e *object.Entry) { e.Threaded = true })
	return m
}

// Borrowed saves a copy: the slices in the argument are read-only, and valid
// until the method returns. It cannot be combined with Threaded.
func (m *Method[T, A]) Borrowed() *Method[T, A] {
	m.entry.Change(func(e *object.Entry) { e.Borrowed = true })
	return m
}

// RegisterType lets a T travel inside an interface value. Call it before
// [Main]. It panics if a T cannot travel.
func RegisterType[T any]() {
	if err := codec.RegisterType(reflect.TypeFor[T]()); err != nil {
		panic(fmt.Errorf("chare: RegisterType: %w", err))
	}
	t := reflect.TypeFor[T]()
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	plan := codec.Of(t)
	registry.EnlistOnce(t, registry.TypeItem(registry.Type, t, plan.Name(), plan.Hash))
}

// RegisterError makes a sentinel arrive as itself, so that == holds. Without
// it, errors.Is knows the sentinel by its type and text. Those of io, io/fs,
// os, context, net and strconv need no call. Call it before [Main].
func RegisterError(sentinel error) {
	if err := codec.RegisterError(sentinel); err != nil {
		panic(fmt.Errorf("chare: RegisterError: %w", err))
	}
	registry.EnlistOnce(sentinel, registry.SiteItem(registry.Sentinel, sentinel.Error()))
}
