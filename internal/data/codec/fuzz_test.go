package codec

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"runtime"
	"slices"
	"testing"
	"time"
	"unique"
	"unsafe"
)

type everything struct {
	Graph
	When   time.Time
	Shapes []shape
	Any    map[any]any
	Err    error
	Inner  *float64
	Ring   *node
	Window []float64
	Spare  []string
	Field  *uint16 // met before the slice that it points into
	Hosts  []Padded
	Large  []byte
	Zoned  [2]time.Time
	Word   unique.Handle[string]
	Peer   peer
}

func sample() *everything {
	v := &everything{Shapes: []shape{square{1}, circle{new(2.0)}}, Any: map[any]any{[1]any{1}: cons{1, "x"}}, Err: fmt.Errorf("a: %w", errFirst), Ring: &node{}}
	v.Direct = Direct{Name: "name", Floats: []float64{1, 2}, Pads: []Padded{{}}, Rows: [][]int32{{1}, nil}, None: make([]struct{}, 2)}
	v.Table, v.Keys = map[string][]Padded{"k": {{}}}, map[Padded]*Direct{{}: {}}
	v.Inner, v.Ring.next = &v.Floats[1], v.Ring
	v.Window, v.Spare, v.Hosts = v.Floats[:1], make([]string, 1, 100), make([]Padded, 2)
	v.Field, v.Large = &v.Hosts[1].C[2], make([]byte, farBytes+1)
	v.Zoned[0] = time.Unix(1, 2).In(time.FixedZone("X", 60))
	v.Zoned[1], v.Word, v.Peer = v.Zoned[0], unique.Make("w"), peer(netip.IPv6Loopback())
	return v
}

// frugal fails if decoding n bytes allocates out of all proportion.
func frugal(t *testing.T, n int, decode func()) {
	t.Helper()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	decode()
	runtime.ReadMemStats(&after)
	if grown := after.TotalAlloc - before.TotalAlloc; grown > 1<<20+500*uint64(n) {
		t.Fatalf("%d bytes of input allocated %d", n, grown)
	}
}

// plain has no part whose address a form sees, so as an argument it is decoded on the stack.
type plain struct {
	Parcel parcel
	Tree   *branch
	Twins  [2]*branch
	People map[string]person
	Lists  map[int][]string
	Shapes []shape
	Any    map[string]any
	Large  []int16
}

func plainSample() *plain {
	twin := newBranch(1)
	return &plain{
		newParcel(), newBranch(2), [2]*branch{twin, twin}, byName(newPeople(2)), map[int][]string{1: {"a", ""}, 2: nil}, newShapes()[:3],
		map[string]any{"a": []any{1.5, errFirst}, "b": time.Unix(1, 0)}, make([]int16, farBytes/2),
	}
}

// decodeEveryWay reports which of the types of wireSamples accept data. It walks all of what it gets.
func decodeEveryWay(data []byte) (accepted [4]bool) {
	data = slices.Clip(data) // so that a read beyond it panics
	v := new(everything)
	if accepted[0] = DecodeState(For[everything](), data, unsafe.Pointer(v)) == nil; accepted[0] {
		_, _ = AppendState(For[everything](), nil, unsafe.Pointer(v))
	}
	accepted[1] = Decode(For[Direct](), data, new(Direct), true) == nil
	accepted[2] = Decode(For[[]Direct](), data, new([]Direct), false) == nil
	var arg plain
	if accepted[3] = Decode(For[plain](), data, &arg, len(data)%2 == 0) == nil; accepted[3] {
		_, _ = Append(For[plain](), nil, &arg)
	}
	return accepted
}

func wireSamples() [][]byte {
	v := sample()
	direct := must(Append(For[Direct](), nil, &v.Direct))
	state := must(AppendState(For[everything](), nil, unsafe.Pointer(v)))
	return [][]byte{state, direct, Join(0, [][]byte{direct, direct}), must(Append(For[plain](), nil, plainSample()))}
}

func FuzzDecode(f *testing.F) {
	for _, wire := range wireSamples() {
		f.Add(wire)
	}
	f.Fuzz(func(t *testing.T, data []byte) { frugal(t, len(data), func() { decodeEveryWay(data) }) })
}

func FuzzPortable(f *testing.F) {
	table, data, _ := save(sample())
	f.Add(table, data)
	f.Fuzz(func(t *testing.T, table, data []byte) {
		frugal(t, len(table)+len(data), func() {
			if v, err := load[everything](table, data); err == nil {
				_, _, _ = save(v) // walks all of it
			}
		})
	})
}

// damaged returns b after a few changes, most of which keep its length and so its later structure.
func damaged(r *rand.Rand, b []byte) []byte {
	b = bytes.Clone(b)
	for range 1 + r.IntN(3) {
		switch at := r.IntN(len(b)); r.IntN(6) {
		case 0:
			b = slices.Delete(b, at, at+1)
		case 1:
			b = slices.Insert(b, at, byte(r.Uint32()))
		case 2:
			b[at] ^= 1 << r.IntN(8)
		case 3:
			b[at] = byte(r.IntN(8)) // a count, or the number of an object
		default:
			b[at] = byte(0x80 + r.IntN(0x60)) // a header
		}
	}
	return b
}

func TestDamagedInputNeverPanics(t *testing.T) {
	const rounds = 2000
	r := rand.New(rand.NewPCG(1, 2))
	survivors := func(honest []byte, accepts func([]byte) bool) {
		n := 0
		frugal(t, rounds*len(honest)/20, func() {
			for range rounds {
				if accepts(damaged(r, honest)) {
					n++
				}
			}
		})
		if n == 0 || n == rounds {
			t.Errorf("%d of %d were accepted, so the damage is too heavy or goes unseen", n, rounds)
		}
	}
	for i, wire := range wireSamples() {
		survivors(wire, func(b []byte) bool { return decodeEveryWay(b)[i] })
	}
	table, data, _ := save(sample())
	reader := must(LoadTypes(table)).NewReader()
	survivors(data, func(b []byte) bool {
		reader.Reset(bytes.NewReader(b), int64(len(b)))
		return reader.Value(For[everything](), unsafe.Pointer(new(everything))) == nil
	})
}

func TestTruncatedAndOverlongInputFails(t *testing.T) {
	for i, wire := range wireSamples() {
		if !decodeEveryWay(wire)[i] || decodeEveryWay(append(wire, 0))[i] {
			t.Error("whole input was refused, or an extra byte accepted")
		}
		for n := range wire {
			if decodeEveryWay(wire[:n])[i] {
				t.Errorf("accepted %d of %d bytes", n, len(wire))
			}
		}
	}
	table, data, _ := save(sample())
	for n := range data {
		if _, err := load[everything](table, data[:n]); err == nil {
			t.Errorf("loaded %d of %d bytes", n, len(data))
		}
	}
}

func TestFalseLengthsAllocateLittle(t *testing.T) {
	lies := [][]byte{
		{0xcf, 0, 0, 0, 0x40, 0, 0, 0, 0}, {0xcf, 0, 0, 0, 0, 0x40, 0, 0, 0}, {0xcf, 0x7f, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x7f},
		{0xdd, 0x40, 0, 0, 0}, {0xdf, 0x40, 0, 0, 0}, {0xc6, 0x60, 0, 0, 0}, {0x92, 0xce, 0x40, 0, 0, 0},
	}
	everywhere := func(honest []byte, decode func([]byte)) {
		frugal(t, 100*len(honest)*len(lies), func() {
			for at := range honest {
				for _, lie := range lies {
					decode(bytes.Join([][]byte{honest[:at], lie, honest[at+1:]}, nil))
				}
			}
		})
	}
	for _, wire := range wireSamples() {
		everywhere(wire, func(b []byte) { decodeEveryWay(b) })
	}
	table, data, _ := save(sample())
	types := must(LoadTypes(table))
	r := types.NewReader()
	everywhere(data, func(b []byte) {
		r.Reset(bytes.NewReader(b), int64(len(b)))
		_ = r.Value(For[everything](), unsafe.Pointer(new(everything)))
	})
	everywhere(table[:200], func(b []byte) { _, _ = LoadTypes(append(b, table[200:]...)) })
}
