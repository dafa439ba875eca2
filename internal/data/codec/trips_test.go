package codec

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"math"
	"runtime"
	"testing"
	"unsafe"
)

// These are values as programs write them.

type atom struct {
	Position, Velocity [3]float64
	ID                 int64
}

type parcel struct {
	Step   int
	Atoms  []atom
	Fields [][]float64
	Label  string
	Scalar map[string]float64
}

func newParcel() parcel {
	return parcel{1, make([]atom, 4), [][]float64{make([]float64, 8), make([]float64, 8)}, "boundary", map[string]float64{"time": 1, "energy": 2}}
}

type branch struct {
	Mass        float64
	Left, Right *branch
}

func newBranch(depth int) *branch {
	if depth == 0 {
		return nil
	}
	return &branch{float64(depth), newBranch(depth - 1), newBranch(depth - 1)}
}

type person struct {
	Name string
	Age  int
	Tags []int32
}

func newPeople(n int) []person {
	people := make([]person, n)
	for i := range people {
		people[i] = person{fmt.Sprint("person ", i), i, []int32{1, 2}}
	}
	return people
}

func byName(people []person) map[string]person {
	m := map[string]person{}
	for _, p := range people {
		m[p.Name] = p
	}
	return m
}

func newShapes() []shape {
	return []shape{square{1}, &square{2}, circle{new(3.0)}, square{4}, square{5}, &square{6}, circle{new(7.0)}, square{8}}
}

type wanderer struct {
	Peers [2]handle[int]
	Moves int
	Data  []byte
}

// A trip takes one value by each of the three ways, and reuses what the runtime would.
type trip struct {
	name                     string
	send, move, save, reload func()
}

func newTrip[T any](name string, v T) trip {
	p, room := For[T](), make([]byte, 0, 1<<16)
	table, data, err := save(&v)
	check := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	check(err)
	w, r, file := NewWriter(bufio.NewWriter(io.Discard)), must(LoadTypes(table)).NewReader(), new(bytes.Reader)
	var zero, arrived T
	return trip{
		name: name,
		send: func() {
			var got T
			sent := v
			check(Decode(p, must(Append(p, room, &sent)), &got, false))
		},
		move: func() {
			arrived = zero
			check(DecodeState(p, must(AppendState(p, room, unsafe.Pointer(&v))), unsafe.Pointer(&arrived)))
		},
		save: func() { check(w.State(p, unsafe.Pointer(&v))) },
		reload: func() {
			arrived = zero
			file.Reset(data)
			r.Reset(file, int64(len(data)))
			check(r.Value(p, unsafe.Pointer(&arrived)))
		},
	}
}

func commonTrips() []trip {
	return []trip{
		newTrip("parcel", newParcel()),
		newTrip("tree", newBranch(6)),
		newTrip("people", newPeople(16)),
		newTrip("byName", byName(newPeople(8))),
		newTrip("shapes", newShapes()),
		newTrip("document", map[string]any{"a": 1.5, "b": "text", "c": []any{1000, true}}),
		newTrip("wanderer", wanderer{Data: make([]byte, 1024)}),
	}
}

// What is left is a slab, the arrays and targets that hold pointers, and two for each small map.
func TestCommonShapesAllocateLittle(t *testing.T) {
	want := map[string]struct{ send, move, save, reload float64 }{
		"parcel":   {4, 4, 0, 4},
		"tree":     {63, 63, 0, 63},
		"people":   {2, 2, 0, 2},
		"byName":   {3, 3, 0, 3},
		"shapes":   {9, 9, 0, 9},
		"document": {9, 9, 0, 10},
		"wanderer": {1, 1, 0, 1},
	}
	for _, trip := range commonTrips() {
		w := want[trip.name]
		for way, c := range map[string]struct {
			want float64
			run  func()
		}{"send": {w.send, trip.send}, "move": {w.move, trip.move}, "save": {w.save, trip.save}, "reload": {w.reload, trip.reload}} {
			if got := leastAllocations(c.run); got > c.want {
				t.Errorf("%s, %s: %v allocations, want %v", trip.name, way, got, c.want)
			}
		}
	}
}

// leastAllocations takes the best of many runs, since under the race detector a pool drops things at random.
func leastAllocations(run func()) float64 {
	least := math.Inf(1)
	for range 200 {
		least = min(least, testing.AllocsPerRun(1, run))
	}
	return least
}

func BenchmarkShapes(b *testing.B) {
	ballast := make([]byte, 32<<20) // as a job has
	for _, trip := range commonTrips() {
		for i, way := range []func(){trip.send, trip.move, trip.save, trip.reload} {
			b.Run(trip.name+"/"+[]string{"send", "move", "save", "reload"}[i], func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					way()
				}
			})
		}
	}
	runtime.KeepAlive(ballast)
}
