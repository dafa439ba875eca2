package codec

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"math/big"
	"math/rand/v2"
	"net"
	"net/netip"
	"reflect"
	"slices"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"pgregory.net/rapid"
)

type Padded struct {
	A int8
	B float64
	C [3]uint16
	D bool
}

type Direct struct {
	Tag    uint8
	Name   string
	Floats []float64
	Pads   []Padded
	Rows   [][]int32
	Pair   [2][]string
	None   []struct{}
	Last   Padded
}

type Graph struct {
	Direct
	Table map[string][]Padded
	Keys  map[Padded]*Direct
	Ptr   **int
	Set   map[int16]struct{}
}

type shape interface{ area() float64 }

type square struct{ side float64 }

type circle struct{ radius *float64 }

func (s square) area() float64 { return s.side * s.side }
func (c circle) area() float64 { return math.Pi * *c.radius * *c.radius }

type codeError struct{ code int }

func (e codeError) Error() string { return fmt.Sprint("code ", e.code) }

var (
	errFirst  = errors.New("same text")
	errSecond = errors.New("same text")
)

func init() {
	err := errors.Join(
		RegisterType(reflect.TypeFor[square]()), RegisterType(reflect.TypeFor[circle]()),
		RegisterType(reflect.TypeFor[codeError]()), RegisterType(reflect.TypeFor[cons]()),
		RegisterType(reflect.TypeFor[[1]any]()), RegisterType(reflect.TypeFor[struct{}]()),
		RegisterType(reflect.TypeFor[node]()), RegisterType(reflect.TypeFor[uint16]()),
		RegisterError(errFirst), RegisterError(errSecond), RegisterError(fs.ErrNotExist))
	if err != nil {
		panic(err)
	}
}

func TestRandomValuesSurvive(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		g := rapid.Make[Graph]().Draw(rt, "graph")
		survives(t, g)
		survives(t, g.Direct)
		survives(t, g.Last)
	})
}

func TestFormIsTheCheapest(t *testing.T) {
	type marked struct {
		_ [0]func()
		n int
	}
	if !For[Padded]().Flat || !For[marked]().Flat || !For[struct{}]().Flat || For[Direct]().Flat {
		t.Error("flatness is wrong")
	}
	survives(t, marked{n: 1})
	v := Direct{Name: "abc", Floats: make([]float64, 200), Rows: [][]int32{nil, {1}}}
	p := For[Direct]()
	n, ok := Measure(p, &v)
	dirty := bytes.Repeat([]byte{0xff}, n)
	if Put(p, dirty, &v); !ok || !bytes.Equal(dirty, must(Append(p, nil, &v))) {
		t.Error("Measure and Put disagree with Append")
	}
	if _, ok := Measure(For[Graph](), new(Graph)); ok {
		t.Error("measured a type with maps")
	}
	if ByHash(p.Hash) != p || p.Hash == For[Graph]().Hash {
		t.Error("hashes do not identify plans")
	}
}

func TestScalarsAndUnexportedFields(t *testing.T) {
	type all struct {
		b    bool
		i    int
		u    uint64
		p    uintptr
		f    float32
		c    complex64
		z    complex128
		s    string
		none map[struct{}]struct{}
	}
	survives(t, all{true, math.MinInt, math.MaxUint64, 7, 1.5, 1 + 2i, 3 - 4i, "\xff\x00", map[struct{}]struct{}{{}: {}}})
	for _, got := range copies(t, map[float64]int{math.NaN(): 1}) {
		if len(*got) != 1 {
			t.Error("lost an entry whose key is NaN")
		}
	}
}

func TestNilStaysNilAndEmptyStaysEmpty(t *testing.T) {
	survives(t, Graph{})
	survives(t, Direct{})
	d := Direct{Floats: []float64{}, Rows: [][]int32{nil, {}}, Pair: [2][]string{{}, nil}, None: []struct{}{}}
	survives(t, d)
	survives(t, Graph{Direct: d, Table: map[string][]Padded{}, Ptr: new(*int)})
}

func TestSkippedFieldsArriveZero(t *testing.T) {
	type hollow struct {
		big [100]int `chare:"-"`
	}
	type skipping struct {
		kept    int
		dropped int      `chare:"-"`
		done    chan int `chare:"-"`
		hollows []hollow
	}
	v := skipping{1, 2, make(chan int), []hollow{{[100]int{1}}, {}}}
	want := skipping{kept: 1, hollows: make([]hollow, 2)}
	p, reused := For[skipping](), v
	if err := Decode(p, must(Append(p, nil, &v)), &reused, false); err != nil {
		t.Fatal(err)
	}
	for _, got := range append(copies(t, v), &reused) {
		if !reflect.DeepEqual(*got, want) {
			t.Errorf("got %v", *got)
		}
	}
}

func TestBorrowing(t *testing.T) {
	p, v := For[Direct](), Direct{Name: "x", Floats: []float64{1, 2}}
	wire := must(Append(p, nil, &v))
	shifted := append(make([]byte, 1, 1+len(wire)), wire...)[1:]
	for _, c := range []struct {
		src             []byte
		borrow, aliases bool
	}{{slices.Clone(wire), true, true}, {slices.Clone(wire), false, false}, {shifted, true, false}} {
		var got Direct
		if err := Decode(p, c.src, &got, c.borrow); err != nil || uintptr(unsafe.Pointer(&got.Floats[0]))%unsafe.Alignof(got.Floats[0]) != 0 {
			t.Fatalf("error %v, or a slice is not aligned", err)
		}
		clear(c.src)
		if aliases := got.Floats[0] == 0; aliases != c.aliases || got.Name != "x" || cap(got.Floats) != 2 {
			t.Errorf("borrow %v: got %v", c.borrow, got)
		}
	}
}

type stamped struct {
	time.Time
	note string
}

type viaPointer struct {
	*rand.PCG
	n int
}

// doubler counts its trips, to show that its methods were used.
type doubler struct {
	time.Time
	n byte
}

func (d doubler) MarshalBinary() ([]byte, error) {
	if d.n == 0 {
		return nil, errors.New("nothing to double")
	}
	return []byte{2 * d.n}, nil
}

func (d *doubler) UnmarshalBinary(b []byte) error { d.n = b[0]; return nil }

type genericDoubler[T any] struct {
	time.Time
	n byte
}

func (d *genericDoubler[T]) MarshalBinary() ([]byte, error) { return []byte{2 * d.n}, nil }
func (d *genericDoubler[T]) UnmarshalBinary(b []byte) error { d.n = b[0]; return nil }

type genericStamped[T any] struct {
	doubler
	v T
}

func TestMarshalers(t *testing.T) {
	when := time.Date(2026, 3, 4, 5, 6, 7, 8, time.UTC)
	source := rand.NewPCG(1, 2)
	source.Uint64()
	survives(t, stamped{when, "kept"})
	survives(t, viaPointer{source, 3})
	survives(t, viaPointer{nil, 3})
	survives(t, struct{ time.Time }{when})
	survives(t, []rand.PCG{*source})
	survives(t, map[netip.Addr]*big.Int{netip.MustParseAddr("::1"): new(big.Int).Lsh(big.NewInt(-3), 200)})
	for _, got := range copies(t, time.Now()) {
		if d := time.Since(*got); d < -time.Hour || d > time.Hour {
			t.Errorf("now became %v", got)
		}
	}
	type all struct {
		own      doubler
		generic  genericDoubler[int]
		promoted genericStamped[string]
	}
	want := all{doubler{n: 2}, genericDoubler[int]{n: 4}, genericStamped[string]{doubler{n: 6}, "kept"}}
	for _, got := range copies(t, all{doubler{n: 1}, genericDoubler[int]{n: 2}, genericStamped[string]{doubler{n: 3}, "kept"}}) {
		if *got != want {
			t.Errorf("got %#v", *got)
		}
	}
	_, err := asArgument(new(all))
	wantError(t, err, "codec.all.own", "nothing to double")
}

func TestInterfaces(t *testing.T) {
	survives(t, []shape{square{2}, &square{3}, circle{new(1.0)}, nil, (*square)(nil)})
	survives(t, map[any]any{1: "a", square{1}: []any{nil, 2.5, struct{}{}}, [1]any{"k"}: map[string]any{"x": []byte{1}}})
	type stranger struct{ n int }
	_, err := asArgument(&struct{ list []any }{[]any{1, stranger{1}}})
	wantError(t, err, ".list[1]", "chare.RegisterType[codec.stranger]()")
	wantError(t, RegisterType(reflect.TypeFor[shape]()), "concrete")
}

type listError []string

func (e listError) Error() string { return e[0] }

func TestErrors(t *testing.T) {
	survives(t, error(codeError{3}))
	for _, got := range copies(t, []error{errFirst, errSecond, nil}) {
		if !slices.Equal(*got, []error{errFirst, errSecond, nil}) {
			t.Error("a sentinel lost its identity")
		}
	}
	missing := &fs.PathError{Op: "open", Path: "x", Err: syscall.ENOENT}
	sent := fmt.Errorf("step 3: %w", errors.Join(errSecond, codeError{4}, missing, listError{"odd"}))
	for _, got := range copies(t, any(sent)) {
		err := (*got).(error)
		code, _ := errors.AsType[codeError](err)
		if err.Error() != sent.Error() || errors.Unwrap(err).Error() != errors.Unwrap(sent).Error() || code.code != 4 ||
			!errors.Is(err, errSecond) || errors.Is(err, errFirst) || !errors.Is(err, fs.ErrNotExist) || errors.Is(err, listError{}) {
			t.Errorf("got %#v", err)
		}
		survives(t, err)
	}
	if got := must(asArgument(new(error((*net.DNSError)(nil))))); (*got).Error() != "<nil>" {
		t.Errorf("a nil pointer became %q", *got)
	}
	wantError(t, RegisterError(listError{"x"}), "comparable")
}

func TestFingerprintFollowsRegistration(t *testing.T) {
	before := Fingerprint()
	if RegisterError(errFirst) != nil || Fingerprint() != before {
		t.Error("registering twice changed it")
	}
	if RegisterError(errors.New("new")) != nil || Fingerprint() == before {
		t.Error("a new error did not change it")
	}
}

func TestFieldsThatCannotTravelAreNamed(t *testing.T) {
	type inner struct{ done chan int }
	type outer struct {
		next  *outer
		parts map[string][]*inner
	}
	wantError(t, For[outer]().Err(), "codec.outer.parts[][].done", "chan int", `chare:"-"`)
	wantError(t, For[struct{ f func() }]().Err(), ".f", "func()")
	wantError(t, For[unsafe.Pointer]().Err(), "unsafe.Pointer")
	_, err := asState(&outer{next: &outer{}, parts: map[string][]*inner{"a": {{done: nil}}}})
	wantError(t, err, ".done")
	_, err = rebuilt[outer](new(outer))
	wantError(t, err, ".done")
}

func TestReflectValues(t *testing.T) {
	for _, v := range []any{Padded{A: 1}, Direct{Name: "d"}, Graph{Ptr: new(new(4))}} {
		p := Of(reflect.TypeOf(v))
		got := reflect.New(p.Type).Elem()
		if err := DecodeValue(p, must(AppendValue(p, nil, reflect.ValueOf(v))), got); err != nil || !reflect.DeepEqual(got.Interface(), v) {
			t.Errorf("got %v, %v", got, err)
		}
	}
}

func TestBlocksAreCutIntoChunks(t *testing.T) {
	defer func(n int) { maxChunkBytes = n }(maxChunkBytes)
	maxChunkBytes = 7
	survives(t, Graph{Direct: Direct{Name: "longer than a chunk, and than a short string", Floats: []float64{1, 2, 3}, Pads: []Padded{{A: 1}, {D: true}}, Rows: make([][]int32, 9)}})
}

type message struct {
	step int
	data []byte
}

func TestAllocations(t *testing.T) {
	flat, direct, buf := For[Padded](), For[message](), make([]byte, 2048)
	data := make([]byte, 1024)
	trip := func(borrow bool) func() {
		return func() {
			v, got := message{1, data}, message{}
			n, _ := Measure(direct, &v)
			Put(direct, buf[:n], &v)
			if err := Decode(direct, buf[:n], &got, borrow); err != nil {
				t.Fatal(err)
			}
		}
	}
	for name, c := range map[string]struct {
		want float64
		run  func()
	}{
		"flat": {0, func() {
			var v, got Padded
			wire, _ := Append(flat, buf[:0], &v)
			if err := Decode(flat, wire, &got, false); err != nil {
				t.Fatal(err)
			}
		}},
		"borrowed": {0, trip(true)},
		"copied":   {1, trip(false)},
	} {
		if got := testing.AllocsPerRun(100, c.run); got != c.want {
			t.Errorf("%s: %v allocations, want %v", name, got, c.want)
		}
	}
}

func benchmarkTrip[T any](b *testing.B, name string, v T, borrow bool) {
	b.Run(name, func(b *testing.B) {
		b.ReportAllocs()
		p, buf := For[T](), make([]byte, 0, 1<<16)
		var got T
		for b.Loop() {
			wire, _ := Append(p, buf, &v)
			if err := Decode(p, wire, &got, borrow); err != nil {
				b.Fatal(err)
			}
		}
	})
}

func BenchmarkRoundTrip(b *testing.B) {
	benchmarkTrip(b, "flat", Padded{}, false)
	benchmarkTrip(b, "1KiB", message{1, make([]byte, 1024)}, false)
	benchmarkTrip(b, "1KiB-borrowed", message{1, make([]byte, 1024)}, true)
	benchmarkTrip(b, "pointer", &message{1, make([]byte, 1024)}, false)
	benchmarkTrip(b, "map", map[string]int{"a": 1, "b": 2, "c": 3}, false)
}
