package codec

import (
	"bufio"
	"bytes"
	"reflect"
	"strings"
	"testing"
	"unsafe"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, want one with %q", err, part)
		}
	}
}

func asArgument[T any](v *T) (*T, error) {
	p, got := For[T](), new(T)
	wire, err := Append(p, []byte("odd"), v)
	if err != nil {
		return nil, err
	}
	return got, Decode(p, wire[3:], got, false)
}

func asState[T any](v *T) (*T, error) {
	p, got := For[T](), new(T)
	wire, err := AppendState(p, nil, unsafe.Pointer(v))
	if err != nil {
		return nil, err
	}
	return got, DecodeState(p, wire, unsafe.Pointer(got))
}

func save[T any](v *T) (table, data []byte, err error) {
	var out bytes.Buffer
	buffered := bufio.NewWriter(&out)
	w := NewWriter(buffered)
	if err := w.State(For[T](), unsafe.Pointer(v)); err != nil {
		return nil, nil, err
	}
	buffered.Flush()
	return must(w.Types()), out.Bytes(), nil
}

func load[T any](table, data []byte) (*T, error) {
	types, err := LoadTypes(table)
	if err != nil {
		return nil, err
	}
	r, got := types.NewReader(), new(T)
	r.Reset(bytes.NewReader(data), int64(len(data)))
	if err := r.Value(For[T](), unsafe.Pointer(got)); err != nil {
		return nil, err
	}
	return got, r.End()
}

// rebuilt saves v and loads it as a program that declares the type as New would.
func rebuilt[New, Old any](v *Old) (*New, error) {
	table, data, err := save(v)
	if err != nil {
		return nil, err
	}
	return load[New](table, data)
}

// stateCopies returns v as it is after a move and after a restart.
func stateCopies[T any](t testing.TB, v *T) []*T {
	t.Helper()
	moved, err := asState(v)
	if err != nil {
		t.Fatal("moving:", err)
	}
	restored, err := rebuilt[T](v)
	if err != nil {
		t.Fatal("restoring:", err)
	}
	return []*T{moved, restored}
}

// copies returns v as it arrives by each of the three ways.
func copies[T any](t testing.TB, v T) []*T {
	t.Helper()
	sent, err := asArgument(&v)
	if err != nil {
		t.Fatal("sending:", err)
	}
	return append(stateCopies(t, &v), sent)
}

func survives[T any](t testing.TB, v T) {
	t.Helper()
	for way, got := range copies(t, v) {
		if !reflect.DeepEqual(*got, v) {
			t.Errorf("way %d: got %#v, want %#v", way, *got, v)
		}
	}
}
