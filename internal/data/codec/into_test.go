package codec

import (
	"reflect"
	"testing"
)

// decodeInto returns old with want decoded into it, and spoils the wire form.
func decodeInto[T any](t *testing.T, old, want T) T {
	t.Helper()
	wire, err := Append(For[T](), nil, &want)
	if err == nil {
		err = DecodeInto(For[T](), wire, &old)
	}
	clear(wire)
	if err != nil || !reflect.DeepEqual(old, want) {
		t.Fatalf("got %v and error %v, want %v", old, err, want)
	}
	return old
}

type halo struct {
	Step    int
	Sides   [2][]float64
	Rows    [][]int32
	Names   []string
	scratch []int `chare:"-"`
}

func TestDecodeIntoReusesWhatIsLargeEnough(t *testing.T) {
	old := halo{1, [2][]float64{make([]float64, 0, 4), {1}}, [][]int32{{1, 2}, {3}, {4}}, []string{"a", "b"}, []int{1}}
	got := decodeInto(t, old, halo{2, [2][]float64{{5, 6, 7}, {8, 9}}, [][]int32{{7}, {8, 9}}, []string{"c"}, nil})
	for what, same := range map[string]bool{
		"a slice with the capacity":  &got.Sides[0][0] == &old.Sides[0][:1][0] && cap(got.Sides[0]) == 4,
		"one that is too small":      old.Sides[1][0] == 1,
		"a slice of slices":          &got.Rows[0] == &old.Rows[0],
		"one of those":               cap(got.Rows[0]) == 2,
		"a slice that holds strings": &got.Names[0] == &old.Names[0],
	} {
		if !same {
			t.Errorf("%s went to the wrong memory", what)
		}
	}
}

func TestDecodeIntoGivesWhatDecodeDoes(t *testing.T) {
	type graph struct {
		Data  []int
		Marks map[int][]int
		Next  *[]int
	}
	room := make([]int, 8)
	if got := decodeInto(t, graph{room, map[int][]int{1: {1}}, &room}, graph{[]int{1, 2}, map[int][]int{2: {3}}, &[]int{4}}); &got.Data[0] != &room[0] {
		t.Error("a slice beside a map was not reused")
	}
	decodeInto(t, room, nil)
	decodeInto(t, nil, []int{})
	decodeInto(t, nil, []int{1})
	decodeInto(t, "old", "new")
	decodeInto(t, make([]struct{}, 3), make([]struct{}, 2))
	if got := decodeInto(t, room, []int{}); cap(got) != len(room) {
		t.Error("an empty slice lost the memory")
	}
}

func TestDecodeIntoLeavesSlicesThatOverlap(t *testing.T) {
	backing := make([]int, 4)
	decodeInto(t, [][]int{backing[:2], backing[2:]}, [][]int{{1, 2, 3}, {4}})
	decodeInto(t, [2][]int{backing, backing}, [2][]int{{1}, {2}})
	shared := [][]int{nil}
	decodeInto(t, [2][][]int{shared, shared}, [2][][]int{{{1}}, {{2}, {3}}})
	if got := decodeInto(t, [][]int{backing[:2], backing[2:]}, [][]int{{5, 6}, {7, 8}}); &got[1][0] != &backing[2] {
		t.Error("rows that lie end to end were not reused")
	}

	var own struct {
		Few  [2]int
		List []int
	}
	own.List = []int{1, 2}
	wire, _ := Append(Of(reflect.TypeOf(own)), nil, &own)
	own.List = own.Few[:]
	if err := DecodeInto(Of(reflect.TypeOf(own)), wire, &own); err != nil || own.List[1] != 2 || own.Few[1] != 0 {
		t.Errorf("a slice of the value itself gave %v and error %v", own, err)
	}
}

func TestDecodeIntoDoesNotAllocate(t *testing.T) {
	type edges struct{ Left, Right []float64 }
	v := edges{make([]float64, 100), make([]float64, 100)}
	wire, _ := Append(For[edges](), nil, &v)
	if n := testing.AllocsPerRun(10, func() { _ = DecodeInto(For[edges](), wire, &v) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
