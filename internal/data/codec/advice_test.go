package codec

import (
	"container/list"
	"context"
	"encoding"
	"encoding/json"
	"hash"
	"hash/fnv"
	"hash/maphash"
	"image"
	"image/color"
	"io"
	"net"
	"os"
	"reflect"
	"runtime"
	"runtime/trace"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"unique"
	"weak"
)

// refused wants each way to refuse a field that holds v, and all of them to pass once it is skipped.
func refused[T any](t *testing.T, v T, parts ...string) {
	t.Helper()
	type kept struct{ field T }
	_, asMessage := asArgument(&kept{v})
	_, asMove := asState(&kept{v})
	_, _, asCheckpoint := save(&kept{v})
	for _, err := range []error{asMessage, asMove, asCheckpoint} {
		wantError(t, err, append(parts, ".field", `chare:"-"`)...)
		if err != nil && strings.Contains(err.Error(), "RegisterType") {
			t.Errorf("the advice cannot be followed: %v", err)
		}
	}
	type skipping struct {
		field T `chare:"-"`
		n     int
	}
	for _, got := range copies(t, skipping{v, 1}) {
		if got.n != 1 || !reflect.ValueOf(&got.field).Elem().IsZero() {
			t.Errorf("got %v", *got)
		}
	}
}

func TestWhatBelongsToAProcessIsRefusedByName(t *testing.T) {
	root := must(os.OpenRoot(t.TempDir()))
	defer root.Close()
	socket := must(net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	defer socket.Close()
	refused(t, socket, "open socket")
	refused(t, root, "os.Root", "open folder")
	refused(t, &os.Process{Pid: 1}, "os.Process", "Pid")
	refused(t, runtime.FuncForPC(reflect.ValueOf(must[int]).Pointer()), "*runtime.Func")
	refused(t, trace.NewFlightRecorder(trace.FlightRecorderConfig{}), "trace.FlightRecorder")
	refused(t, os.Stdout, "holds a os.File", "RegisterCodec")
	refused(t, io.Writer(os.Stdout), "an interface holds a *os.File", "RegisterCodec")
	refused(t, new(sync.Map), "holds a sync.Map", "RegisterCodec")
	refused(t, weak.Make(new(int)), "weak.Pointer[int]")
	refused(t, reflect.ValueOf(1), "reflect.Value")
	refused(t, reflect.TypeFor[int](), "*reflect.rtype", "only its own package")
	refused(t, context.Background(), "context.backgroundCtx")
	refused(t, fnv.New64a(), "*fnv.sum64a", "MarshalBinary")
	survives(t, struct {
		socket  *net.TCPConn
		process *os.Process
		seed    maphash.Seed
		handle  unique.Handle[image.Rectangle]
	}{})
}

func TestASeedStaysInItsProcess(t *testing.T) {
	cleanup := runtime.AddCleanup(new(string), func(int) {}, 0)
	if got := must(asArgument(&cleanup)); *got != cleanup {
		t.Error("a cleanup changed")
	}
	_, _, err := save(&cleanup)
	wantError(t, err, "runtime.Cleanup cannot leave its process")

	var h maphash.Hash
	h.SetSeed(maphash.MakeSeed())
	h.WriteString("abc")
	if got := must(asState(&h)); got.Sum64() != h.Sum64() {
		t.Error("the sum changed")
	}
	_, _, err = save(&h)
	wantError(t, err, "maphash.Seed cannot leave its process", "hash/fnv")
	wire := must(Append(For[maphash.Seed](), nil, new(h.Seed())))
	thisProcess++
	defer func() { thisProcess-- }()
	wantError(t, Decode(For[maphash.Seed](), wire, new(maphash.Seed), false), "cannot leave its process")
}

// A checksum follows the advice for a type that only its own package can name.
type checksum struct{ hash.Hash64 }

func (c checksum) MarshalBinary() ([]byte, error) {
	return c.Hash64.(encoding.BinaryMarshaler).MarshalBinary()
}

func (c *checksum) UnmarshalBinary(b []byte) error {
	c.Hash64 = fnv.New64a()
	return c.Hash64.(encoding.BinaryUnmarshaler).UnmarshalBinary(b)
}

func TestAdviceToMarshal(t *testing.T) {
	c := checksum{fnv.New64a()}
	c.Write([]byte("abc"))
	survives(t, []checksum{c, {}})
}

func TestAdviceForAnInterfaceWithHiddenContents(t *testing.T) {
	type digest struct{ sum hash.Hash32 }
	d := digest{fnv.New32a()}
	d.sum.Write([]byte("abc"))
	if codecFor(reflect.TypeFor[hash.Hash32]()) == nil { // or else the test is being repeated
		_, err := asState(&d)
		wantError(t, err, "chare.RegisterCodec with functions that take a *hash.Hash32")
		err = RegisterCodec(
			func(h *hash.Hash32) ([]byte, error) { return (*h).(encoding.BinaryMarshaler).MarshalBinary() },
			func(b []byte, h *hash.Hash32) error {
				*h = fnv.New32a()
				return (*h).(encoding.BinaryUnmarshaler).UnmarshalBinary(b)
			})
		if err != nil {
			t.Fatal(err)
		}
	}
	survives(t, []digest{d, {}})

	_, err := asState(new(any(d.sum)))
	wantError(t, err, "marshal a struct that holds the interface")
}

func TestAdviceToRegisterAType(t *testing.T) {
	var gray color.Color = color.Gray{Y: 3}
	if _, known := registered.Load().byType[reflect.TypeOf(gray)]; !known {
		_, err := asArgument(&gray)
		wantError(t, err, "chare.RegisterType[color.Gray]()")
	}
	if err := RegisterType(reflect.TypeFor[color.Gray]()); err != nil {
		t.Fatal(err)
	}
	survives(t, gray)
}

// jsonCodec registers a codec that sends what get returns, as JSON.
func jsonCodec[T, V any](t *testing.T, get func(*T) V, set func(*T, V)) {
	t.Helper()
	if codecFor(reflect.TypeFor[T]()) != nil { // the test is being repeated
		return
	}
	err := RegisterCodec(func(v *T) ([]byte, error) { return json.Marshal(get(v)) }, func(b []byte, v *T) error {
		var decoded V
		err := json.Unmarshal(b, &decoded)
		set(v, decoded)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func handleCodec[T comparable](t *testing.T) {
	t.Helper()
	jsonCodec(t, (*unique.Handle[T]).Value, func(h *unique.Handle[T], v T) { *h = unique.Make(v) })
}

func TestAdviceToRegisterACodec(t *testing.T) {
	_, err := asArgument(new(unique.Make(image.Rect(1, 2, 3, 4))))
	wantError(t, err, "chare.RegisterCodec for *unique.Handle[image.Rectangle]", "unique.Make")
	handleCodec[image.Point](t)
	staysEqual(t, unique.Make(image.Pt(1, 2)), unique.Handle[image.Point]{})

	wantError(t, For[atomic.Pointer[int8]]().Err(), "RegisterCodec")
	jsonCodec(t, (*atomic.Pointer[int16]).Load, (*atomic.Pointer[int16]).Store)
	latest := new(atomic.Pointer[int16])
	latest.Store(new(int16(5)))
	for _, got := range copies(t, latest) {
		if *(*got).Load() != 5 {
			t.Errorf("got %d", *(*got).Load())
		}
	}
}

func TestAdviceForACyclicArgument(t *testing.T) {
	type queue list.List
	l := list.New()
	l.PushBack("a")
	l.PushBack("b")
	_, err := asArgument(&l)
	wantError(t, err, "cannot be cyclic", "codec")
	jsonCodec(t, func(q *queue) (items []any) {
		for e := (*list.List)(q).Front(); e != nil; e = e.Next() {
			items = append(items, e.Value)
		}
		return items
	}, func(q *queue, items []any) {
		for _, item := range items {
			(*list.List)(q).PushBack(item)
		}
	})
	got := (*list.List)(*must(asArgument(new((*queue)(l)))))
	if got.Remove(got.Front()) != "a" || got.Len() != 1 || got.Front().Value != "b" {
		t.Error("the list changed")
	}
}
