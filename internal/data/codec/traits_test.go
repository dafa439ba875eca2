package codec

import (
	"reflect"
	"runtime"
	"testing"
)

func sameMap(a, b map[int]int) bool {
	return reflect.ValueOf(a).UnsafePointer() == reflect.ValueOf(b).UnsafePointer()
}

func staysShared[T any](t *testing.T, v T, shared func(T) bool) {
	t.Helper()
	for way, got := range copies(t, v) {
		if !shared(*got) {
			t.Errorf("way %d: the references of a %T have parted", way, v)
		}
	}
}

func TestEveryWayToReferTwiceIsSeen(t *testing.T) {
	type (
		table  = map[int]int
		holder struct{ m table }
		named  *int
		fields struct{ a, b table }
		apart  struct {
			a table
			b *holder
		}
		twoTypes struct {
			a *int
			b named
		}
		boxed struct {
			a *square
			b any
		}
	)
	m, n, s := table{1: 2}, new(3), &square{4}
	staysShared(t, fields{m, m}, func(v fields) bool { return sameMap(v.a, v.b) })
	staysShared(t, apart{m, &holder{m}}, func(v apart) bool { return sameMap(v.a, v.b.m) })
	staysShared(t, []holder{{m}, {m}}, func(v []holder) bool { return sameMap(v[0].m, v[1].m) })
	staysShared(t, [2]*int{n, n}, func(v [2]*int) bool { return v[0] == v[1] })
	staysShared(t, map[int]*int{0: n, 1: n}, func(v map[int]*int) bool { return v[0] == v[1] })
	staysShared(t, twoTypes{n, n}, func(v twoTypes) bool { return v.a == v.b })
	staysShared(t, boxed{s, s}, func(v boxed) bool { return v.b == v.a })
	if For[parcel]().repeats {
		t.Error("a value with one map has its objects numbered")
	}
}

func TestAnArgumentThatPointsAtItsVariableIsCyclic(t *testing.T) {
	var n node
	n.next = &n
	_, err := Append(For[node](), nil, &n)
	wantError(t, err, "cyclic")
}

// A keeper's methods keep their receiver, which must then not be on a stack. An interface holds one
// in its own word.
type keeper struct{ n *byte }

var keepers []*keeper

func (k *keeper) MarshalBinary() ([]byte, error) {
	keepers = append(keepers, k)
	return []byte{7}, nil
}

func (k *keeper) UnmarshalBinary(b []byte) error {
	keepers, k.n = append(keepers, k), new(b[0])
	return nil
}

func init() {
	if err := RegisterType(reflect.TypeFor[keeper]()); err != nil {
		panic(err)
	}
}

// onStack copies v between two variables of a new goroutine, whose stack is small.
func onStack[T any](t *testing.T, v T) T {
	t.Helper()
	done := make(chan T)
	go func() {
		var got T
		sent := v
		if err := Decode(For[T](), must(Append(For[T](), nil, &sent)), &got, false); err != nil {
			t.Error(err)
		}
		growStack(200)
		done <- got
	}()
	return <-done
}

// growStack writes over a stack, and moves it.
func growStack(frames int) byte {
	var junk [256]byte
	for i := range junk {
		junk[i] = byte(frames) | 1
	}
	if frames == 0 {
		return 0
	}
	return growStack(frames-1) + junk[frames]
}

func TestAMarshalerMayKeepItsReceiver(t *testing.T) {
	k := keeper{new(byte(7))}
	keepers = nil
	onStack(t, struct{ k keeper }{k})
	onStack(t, struct{ held any }{k})
	onStack(t, map[string]any{"a": k})
	runtime.GC()
	for i, kept := range keepers {
		if kept.n == nil || *kept.n != 7 {
			t.Errorf("receiver %d has been written over", i)
		}
	}
}

func TestAValueOnAStackMovesWithIt(t *testing.T) {
	type trie map[string]trie
	type around struct {
		before string
		deep   trie // which makes the stack grow while keys and elements lie in it
		after  []string
	}
	v := around{"a", nil, []string{"b"}}
	for range 2 * maxDepth {
		v.deep = trie{"left": {}, "middle": v.deep, "right": {}}
	}
	if got := onStack(t, v); !reflect.DeepEqual(got, v) {
		t.Error("the value changed")
	}
}
