package codec

import (
	"bytes"
	"reflect"
	"testing"
	"time"
	"unsafe"

	"github.com/vmihailenco/msgpack/v5"
)

// Types local to two functions share a name, as a type does before and after a rebuild.
func oldProgram(t *testing.T) (table, data []byte) {
	type point struct {
		x  float64
		id int16
	}
	type state struct {
		step   int
		points []point
		corner [2]point
		names  map[string]*point
		extra  struct{ a, b int }
	}
	v := state{7, []point{{1, 2}, {3, 4}}, [2]point{1: {5, 6}}, nil, struct{ a, b int }{8, 9}}
	v.names = map[string]*point{"second": &v.points[1]}
	table, data, err := save(&v)
	if err != nil {
		t.Fatal(err)
	}
	return table, data
}

func TestAddedAndReorderedFieldsLoad(t *testing.T) {
	type point struct {
		id    int16
		label string
		x     float64
	}
	type extra = struct{ c, b, a int }
	type state struct {
		extra  extra
		names  map[string]*point
		added  *state
		corner [2]point
		points []point
		step   int
	}
	got := must(load[state](oldProgram(t)))
	want := state{extra{0, 9, 8}, map[string]*point{"second": {4, "", 3}}, nil, [2]point{1: {6, "", 5}}, []point{{2, "", 1}, {4, "", 3}}, 7}
	if !reflect.DeepEqual(*got, want) || got.names["second"] != &got.points[1] {
		t.Errorf("got %+v", *got)
	}
}

func TestReorderedFlatFieldsLoad(t *testing.T) {
	type before = struct{ a, b int32 }
	type after = struct{ b, a int32 }
	old := make([]before, 3*scratchBytes/8+1)
	for i := range old {
		old[i] = before{a: int32(i), b: -1}
	}
	got := *must(rebuilt[[]after](&old))
	for i := range old {
		if got[i] != (after{a: int32(i), b: -1}) {
			t.Fatalf("element %d is %v", i, got[i])
		}
	}
}

type handle[T any] struct{ id uint64 }

func TestRemovedAndRetypedFieldsAreNamed(t *testing.T) {
	{
		type point struct{ x float64 } //nolint:unused // only loaded
		type state struct {
			step   int     //nolint:unused // only loaded
			points []point //nolint:unused // only loaded
		}
		_, err := load[state](oldProgram(t))
		wantError(t, err, "codec.state.points[].id", "removed")
	}
	{
		type state struct{ step float64 } //nolint:unused // only loaded
		_, err := load[state](oldProgram(t))
		wantError(t, err, "codec.state.step", "saved as int", "now float64")
	}
	_, err := rebuilt[struct{ d time.Duration }](&struct{ d int64 }{})
	wantError(t, err, ".d has changed type", "time.Duration")
	_, err = rebuilt[struct{ a [3]int }](&struct{ a [2]int }{})
	wantError(t, err, ".a has changed type")
	_, err = rebuilt[struct{ h handle[int] }](&struct{ h handle[uint] }{handle[uint]{1}})
	wantError(t, err, ".h has changed type", "handle[uint]")
}

func TestNamesAreStable(t *testing.T) {
	type local struct{}
	const pkg, frozen = "github.com/charmgo-hpc/charmgo/internal/data/codec.", "github.com/charmgo-hpc/charmgo/internal/codec."
	if got := For[map[string][]*handle[local]]().Name(); got != "map[string][]*"+frozen+"handle["+pkg+"local]" {
		t.Error(got)
	}
}

func TestPaddingIsZeroed(t *testing.T) {
	clean, dirty := make([]Padded, 5000), make([]Padded, 5000)
	for i := range dirty {
		bytesAt(unsafe.Pointer(&dirty[i]), 8)[3] = 0xee
		bytesAt(unsafe.Pointer(&dirty[i]), 24)[23] = 0xee
	}
	_, want, _ := save(&clean)
	if _, got, _ := save(&dirty); !bytes.Equal(got, want) || len(got) > 24*5000+16 {
		t.Error("padding reached the output, or the slice is not one raw block")
	}
}

func TestPortableFormIsMessagePack(t *testing.T) {
	type row struct {
		name   string
		values []uint16
		next   *int
	}
	table, data, _ := save(&row{"r", []uint16{1, 2}, new(5)})
	var types []map[string]any
	if err := msgpack.Unmarshal(table, &types); err != nil || types[0]["fields"].([]any)[1].(map[string]any)["name"] != "values" {
		t.Errorf("table %v, %v", types, err)
	}
	d := msgpack.NewDecoder(bytes.NewReader(data))
	for _, want := range []any{int8(0), []any{"r", []byte{1, 0, 2, 0}, []any{int8(5)}}, []any{}} {
		if got := must(d.DecodeInterface()); !reflect.DeepEqual(got, want) {
			t.Errorf("got %#v, want %#v", got, want)
		}
	}
}
