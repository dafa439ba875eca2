// Package survey tries the codec on the types of the standard library, gonum and protobuf.
package survey

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"testing"

	"github.com/charmgo-hpc/charmgo/internal/data/codec"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A trip copies what one pointer points at to where another does.
type trip func(p *codec.Plan, from, to reflect.Value) error

var trips = map[string]trip{"a message": send, "a move": move, "a restart": restart}

func send(p *codec.Plan, from, to reflect.Value) error {
	wire, err := codec.AppendValue(p, nil, from.Elem())
	if err != nil {
		return err
	}
	return codec.DecodeValue(p, wire, to.Elem())
}

func move(p *codec.Plan, from, to reflect.Value) error {
	wire, err := codec.AppendState(p, nil, from.UnsafePointer())
	if err != nil {
		return err
	}
	return codec.DecodeState(p, wire, to.UnsafePointer())
}

func restart(p *codec.Plan, from, to reflect.Value) error {
	var data bytes.Buffer
	out := bufio.NewWriter(&data)
	w := codec.NewWriter(out)
	if err := errors.Join(w.State(p, from.UnsafePointer()), out.Flush()); err != nil {
		return err
	}
	return load(p, must(w.Types()), data.Bytes(), to)
}

func load(p *codec.Plan, types, data []byte, to reflect.Value) error {
	r := must(codec.LoadTypes(types)).NewReader()
	r.Reset(bytes.NewReader(data), int64(len(data)))
	if err := r.Value(p, to.UnsafePointer()); err != nil {
		return err
	}
	return r.End()
}

func take[T any](t *testing.T, by trip, v T) T {
	t.Helper()
	got := new(T)
	if err := by(codec.For[T](), reflect.ValueOf(&v), reflect.ValueOf(got)); err != nil {
		t.Fatal(err)
	}
	return *got
}

// behaves wants use to give the same for a value that has travelled as for one that has not.
func behaves[T any](t *testing.T, fresh func() T, use func(T) any) {
	t.Helper()
	behavesAfter(t, trips, fresh, use)
}

// behavesAsState is for cyclic values, which an argument cannot be.
func behavesAsState[T any](t *testing.T, fresh func() T, use func(T) any) {
	t.Helper()
	behavesAfter(t, map[string]trip{"a move": move, "a restart": restart}, fresh, use)
}

func behavesAfter[T any](t *testing.T, trips map[string]trip, fresh func() T, use func(T) any) {
	t.Helper()
	for name, trip := range trips {
		t.Run(fmt.Sprint(reflect.TypeFor[T](), " after ", name), func(t *testing.T) {
			if got, want := fmt.Sprint(use(take(t, trip, fresh()))), fmt.Sprint(use(fresh())); got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		})
	}
}

func register[T any]() {
	if err := codec.RegisterType(reflect.TypeFor[T]()); err != nil {
		panic(err)
	}
}

func list(values ...any) any { return values }
