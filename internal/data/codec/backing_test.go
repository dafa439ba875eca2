package codec

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"unsafe"
)

// views has every kind of place that a slice can be kept in.
type views[E any] struct {
	Field  *int
	Lists  [][]E
	ByName map[int][]E
	Boxed  []any
	Behind *[]E
	Inline [12]E
	Pair   *[2]E
	One    *E
}

// all returns each slice and pointer of v as a slice.
func (v *views[E]) all() [][]E {
	all := append(slices.Clone(v.Lists), *v.Behind, v.Inline[:], v.Pair[:], unsafe.Slice(v.One, 1))
	for i := range len(v.ByName) {
		all = append(all, v.ByName[i])
	}
	for _, boxed := range v.Boxed {
		all = append(all, boxed.([]E))
	}
	return all
}

// randomViews cuts its slices from three arrays, one of which is in the state itself.
func randomViews[E any](seed uint64, element func(int) E, field func(*E) *int) *views[E] {
	r := rand.New(rand.NewPCG(seed, 1))
	v := &views[E]{ByName: map[int][]E{}}
	arrays := [][]E{v.Inline[:], make([]E, 30), make([]E, 300)}
	for i, array := range arrays {
		filled := array[:len(array)-r.IntN(5)]
		for j := range filled {
			array[j] = element(1000*i + j + 1)
		}
		if For[E]().Flat { // only then does what lies beyond every length travel
			filled = array[:len(array)-r.IntN(7)]
		} else {
			filled = array
		}
		v.Lists = append(v.Lists, filled, array[:1])
	}
	cut := func(least int) []E {
		array := arrays[r.IntN(len(arrays))]
		lo := r.IntN(len(array) - 2)
		hi := lo + least + r.IntN(len(array)-lo-least)
		return array[lo : hi : hi+r.IntN(len(array)-hi+1)]
	}
	for i := range 1 + r.IntN(6) {
		v.Lists, v.ByName[i], v.Boxed = append(v.Lists, cut(0)), cut(0), append(v.Boxed, cut(0))
	}
	r.Shuffle(len(v.Lists), func(i, j int) { v.Lists[i], v.Lists[j] = v.Lists[j], v.Lists[i] })
	v.Behind, v.Pair, v.One, v.Field = new(cut(0)), (*[2]E)(cut(2)), &cut(1)[0], field(&cut(1)[0])
	return v
}

// behavesAlike writes through each slice, up to its capacity, and compares all with a twin that never left.
func behavesAlike[E any](t *testing.T, element func(int) E, field func(*E) *int) {
	if err := RegisterType(reflect.TypeFor[[]E]()); err != nil {
		t.Fatal(err)
	}
	for seed := range uint64(40) {
		for way, got := range stateCopies(t, randomViews(seed, element, field)) {
			twin := randomViews(seed, element, field)
			gots, wants := got.all(), twin.all()
			compare := func(when string) {
				for i, want := range wants {
					if len(gots[i]) != len(want) || !reflect.DeepEqual(gots[i][:cap(gots[i])], want[:cap(want)]) || *got.Field != *twin.Field {
						t.Fatalf("seed %d, way %d: slice %d differs %s", seed, way, i, when)
					}
				}
			}
			compare("on arrival")
			for i := range wants {
				for j := range cap(wants[i]) {
					gots[i][:j+1][j], wants[i][:j+1][j] = element(-1000*i-j), element(-1000*i-j)
				}
			}
			compare("after writes")
		}
	}
}

func TestSlicesOfOneArrayStayJoined(t *testing.T) {
	type named struct {
		name string
		n    int
		more []int
	}
	behavesAlike(t, func(n int) int { return n }, func(e *int) *int { return e })
	behavesAlike(t, func(n int) [3]int { return [3]int{1, n, 3} }, func(e *[3]int) *int { return &e[1] })
	behavesAlike(t, func(n int) named { return named{fmt.Sprint(n), n, []int{n}} }, func(e *named) *int { return &e.n })
}

func TestAStateSkipsTheSearchOnlyIfThatFindsNothing(t *testing.T) {
	type chare struct {
		own  [6]int
		a, b []int
		name string
	}
	r, p, skipped := rand.New(rand.NewPCG(1, 2)), For[chare](), 0
	for range 2000 {
		c := new(chare)
		arrays := [][]int{c.own[:], make([]int, 6), make([]int, 6)}
		cut := func() []int {
			from, length := r.IntN(3), r.IntN(3)
			return arrays[r.IntN(3)][from : from+length : from+length+r.IntN(2)]
		}
		c.a, c.b = cut(), cut()
		var search backings
		search.find(p, unsafe.Pointer(c))
		if plainlyApart(p, unsafe.Pointer(c)) {
			skipped++
			if search.needed {
				t.Fatalf("the state at %p has views: %p and %p, of lengths %d and %d", c, c.a, c.b, len(c.a), len(c.b))
			}
		}
	}
	if skipped == 0 {
		t.Error("no state skipped the search")
	}
}

func TestRowsStayJoinedWithoutTheirFlatSlice(t *testing.T) {
	flat := []int{1, 2, 3, 4, 5, 6}
	for _, got := range stateCopies(t, &[][]int{flat[4:6], flat[0:2]}) {
		rows := *got
		if all := rows[1][:6]; !slices.Equal(all, flat) || &all[4] != &rows[0][0] {
			t.Errorf("got %v", all)
		}
	}
}

func TestStateKeepsRoomToAppend(t *testing.T) {
	type chare struct {
		fresh, cut []int
		nodes      []node
	}
	c := &chare{make([]int, 0, 100_000), []int{1, 2, 3}[:1], make([]node, 1, 9)}
	for _, got := range stateCopies(t, c) {
		if len(got.fresh) != 0 || cap(got.fresh) != 100_000 || !slices.Equal(got.cut[:3], []int{1, 2, 3}) || cap(got.nodes) != 9 {
			t.Errorf("the capacities are %d, %d and %d", cap(got.fresh), cap(got.cut), cap(got.nodes))
		}
	}
	if n := sizeOfState(c); n > 2000 {
		t.Errorf("spare room took %d bytes", n)
	}
}

func sizeOfState[T any](v *T) int {
	_, saved, _ := save(v)
	return max(len(saved), len(must(AppendState(For[T](), nil, unsafe.Pointer(v)))))
}

func TestSlicesOfALargeArrayLeaveTheRestBehind(t *testing.T) {
	type unregistered struct{}
	type chare struct {
		rows  [][]int64
		stack []any
	}
	large := slices.Repeat([]int64{7}, 100_000)
	c := &chare{[][]int64{large[10:12], large[12:14], large[90_000:90_001]}, []any{1, unregistered{}}[:1]}
	survives(t, *c)
	if n := sizeOfState(c); n > 100 {
		t.Errorf("five numbers took %d bytes", n)
	}
}

func TestOverlappingSlicesAreWrittenOnce(t *testing.T) {
	const n = 2000
	numbers, lists := make([]int64, n), make([][]byte, n)
	var c struct {
		numbers [][]int64
		lists   [][][]byte
	}
	for i := range n {
		numbers[i], lists[i] = 1, []byte{1}
		c.numbers, c.lists = append(c.numbers, numbers[i:]), append(c.lists, lists[i:])
	}
	var b backings
	b.find(Of(reflect.TypeOf(c)), unsafe.Pointer(&c))
	if size := sizeOfState(&c); size > 60*n || cap(b.reaches) > 8*n {
		t.Errorf("%d suffixes took %d bytes, and room for %d reaches", 2*n, size, cap(b.reaches))
	}
}

type valueTree struct {
	parent   *valueTree
	children []valueTree
	Data     [8]float64
}

func newValueTree(depth int) *valueTree {
	root := new(valueTree)
	for n := root; depth > 1; n, depth = &n.children[1], depth-1 {
		n.children = []valueTree{{parent: n}, {parent: n}}
	}
	return root
}

func TestTreeWithParentPointersCostsTheSameAtAnyDepth(t *testing.T) {
	const shallow, deep = 50, 2000
	if few, many := sizeOfState(newValueTree(shallow)), sizeOfState(newValueTree(deep)); many/deep > few/shallow*5/4 {
		t.Errorf("a level takes %d bytes, and %d in a shallow tree", many/deep, few/shallow)
	}
	for _, got := range stateCopies(t, newValueTree(deep)) {
		depth := 1
		for n := got; len(n.children) == 2 && n.children[0].parent == n && n.children[1].parent == n; n = &n.children[1] {
			depth++
		}
		if depth != deep {
			t.Errorf("the links hold to depth %d", depth)
		}
	}
	tree := newValueTree(deep)
	frugal(t, 10*deep, func() {
		_, err := asArgument(tree)
		wantError(t, err, "cyclic")
	})
}

func TestWhatIsBeyondEveryLengthNeitherFailsNorCostsMuch(t *testing.T) {
	type unregistered struct{}
	type chare struct {
		halo, inner []int64
		stack, top  []any
	}
	large := slices.Repeat([]int64{7}, 100_000)
	c := &chare{halo: large[10:20], inner: large[11:19], stack: []any{1, 2, unregistered{}}[:2]}
	c.top = c.stack[1:]
	for _, got := range stateCopies(t, c) {
		if &got.inner[0] != &got.halo[1] || cap(got.inner) != 9 || &got.top[0] != &got.stack[1] || got.stack[:3][2] != nil {
			t.Errorf("got %+v", got)
		}
	}
	if n := sizeOfState(c); n > 200 {
		t.Errorf("it took %d bytes", n)
	}
}

func TestBackingMayBeReachedOnlyFromInside(t *testing.T) {
	type inner struct{ whole any }
	type outer struct {
		n     int
		inner inner
	}
	if err := RegisterType(reflect.TypeFor[[]outer]()); err != nil {
		t.Fatal(err)
	}
	all := make([]outer, 3)
	all[2] = outer{5, inner{all}}
	for _, got := range stateCopies(t, new(&all[2].inner)) {
		if whole := (*got).whole.([]outer); &whole[2].inner != *got || whole[2].n != 5 {
			t.Errorf("got %+v", whole)
		}
	}
}

func TestConvertedPointersAndSlicesOfSkippedFieldsStayJoined(t *testing.T) {
	type heap []int
	type chare struct {
		items      []int
		heap       *heap
		room       [4]int `chare:"-"`
		low, upper []int
	}
	c := &chare{items: []int{1}, room: [4]int{1, 2, 3, 4}}
	c.heap, c.low, c.upper = (*heap)(&c.items), c.room[:3], c.room[2:]
	for _, got := range stateCopies(t, c) {
		if got.heap != (*heap)(&got.items) || &got.low[2] != &got.upper[0] || got.upper[1] != 4 || got.room[0] != 0 {
			t.Errorf("got %+v", got)
		}
	}
}

func TestJoinedSlicesSurviveAChangeOfTheirElements(t *testing.T) {
	type before = struct {
		Mass   *float64
		Window []struct{ Mass float64 }
		All    []struct{ Mass float64 }
	}
	type after = struct {
		All, Window []struct{ Charge, Mass float64 }
		Mass        *float64
	}
	old := &before{All: []struct{ Mass float64 }{{1}, {2}, {3}}}
	old.Window, old.Mass = old.All[1:], &old.All[2].Mass
	got := must(rebuilt[after](old))
	if &got.Window[0] != &got.All[1] || got.Mass != &got.All[2].Mass || *got.Mass != 3 {
		t.Errorf("got %+v", got)
	}
}

func TestArgumentsArriveSeparate(t *testing.T) {
	flat := []int{1, 2, 3}
	direct := *must(asArgument(&[][]int{flat, flat[:2]}))
	graph := *must(asArgument(&map[int][]int{0: flat, 1: flat[:2]}))
	if &direct[0][0] == &direct[1][0] || &graph[0][0] == &graph[1][0] || cap(graph[1]) != 2 {
		t.Error("the slices of an argument overlap")
	}
}

func TestTwoCopiesOfATreeInAnArgumentArriveSeparate(t *testing.T) {
	type game struct {
		first *game
		moves []game
		last  *game
	}
	tree := []game{{moves: []game{{moves: make([]game, 1)}, {moves: make([]game, 1)}}}}
	tree[0].first, tree[0].last = &tree[0].moves[0], &tree[0].moves[1]
	got := *must(asArgument(&[2][]game{tree, tree}))
	var apart func(a, b []game) bool
	apart = func(a, b []game) bool {
		for i := range a {
			if &a[i] == &b[i] || !apart(a[i].moves, b[i].moves) {
				return false
			}
		}
		return true
	}
	if !reflect.DeepEqual(got[1], tree) || !apart(got[0], got[1]) {
		t.Errorf("got %v", got)
	}
	tree[0].moves[1].moves = tree
	_, err := asArgument(&tree)
	wantError(t, err, "cyclic")
}
