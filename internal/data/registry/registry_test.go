package registry

import (
	"reflect"
	"strings"
	"testing"
	"unsafe"
)

type plain struct{}

func (*plain) Step(int) {}
func (*plain) Stop()    {}

type box[T any] struct{ value T }

func (b *box[T]) Put(v T) { b.value = v }

func putOf[T any]() func(*box[T], T) { return (*box[T]).Put }

func stepElsewhere() func(*plain, int) { return (*plain).Step }

func TestKeysTellMethodsApart(t *testing.T) {
	if KeyOf((*plain).Step) != KeyOf(stepElsewhere()) {
		t.Error("one method expression has two keys")
	}
	// The two instantiations for pointers share their code.
	keys := map[Key]bool{
		KeyOf((*plain).Step): true, KeyOf((*plain).Stop): true, KeyOf((*box[*int]).Put): true, KeyOf((*box[*string]).Put): true,
		TypeKey[int](): true, TypeKey[*int](): true, TypeKey[box[*int]](): true, TypeKey[box[*string]](): true,
	}
	if len(keys) != 8 {
		t.Errorf("8 methods and types have %d keys", len(keys))
	}
}

func fakeKeys(n int) []Key {
	memory, keys := make([]uint64, n), make([]Key, n)
	for i := range keys {
		keys[i] = Key{unsafe.Pointer(&memory[i])}
	}
	return keys
}

func TestTableMatchesAMap(t *testing.T) {
	keys := fakeKeys(3000)
	for _, n := range []int{0, 1, 2, 3, 64, 2000} {
		values := map[Key]*int{}
		for i, key := range keys[:n] {
			values[key] = &i
		}
		table := NewTable(values)
		for i, key := range append(keys, Key{}) {
			if got := table.Get(key); got != values[key] {
				t.Fatalf("in a table of %d, key %d gave %v, want %v", n, i, got, values[key])
			}
		}
	}
}

func TestTypeCacheNeverGivesAnothersValue(t *testing.T) {
	var cache TypeCache[int]
	keys := fakeKeys(3 * len(cache.slots))
	for i, key := range keys {
		if got := cache.Get(key); got != nil {
			t.Fatalf("key %d was never put, and gave %d", i, *got)
		}
		cache.Put(key, i)
		if got := cache.Get(key); got == nil || *got != i {
			t.Fatalf("key %d gave %v", i, got)
		}
	}
}

func TestNames(t *testing.T) {
	for _, test := range []struct {
		f       reflect.Value
		name    string
		generic bool
	}{
		{reflect.ValueOf((*plain).Step), "Step", false},
		{reflect.ValueOf(new(plain).Stop), "Stop", false},
		{reflect.ValueOf((*box[int]).Put), "Put", false},
		{reflect.ValueOf(putOf[int]()), "Put", true},
		{reflect.ValueOf(func(*plain, int) {}), "TestNames.func1", false},
	} {
		if name, generic := FuncName(test.f), InGenericCode(test.f); name != test.name || generic != test.generic {
			t.Errorf("got %q, %v; want %q, %v", name, generic, test.name, test.generic)
		}
	}
	if name := TypeName(reflect.TypeFor[map[string]*box[strings.Builder]]()); name != "map[string]*box[Builder]" {
		t.Errorf("the type is named %q", name)
	}
}

// Checkpoints hold these hashes. The value is FNV-1a's.
func TestHashNeverChanges(t *testing.T) {
	if h := Hash("a"); h != 0xaf63dc4c8601ec8c {
		t.Errorf("got %#x", h)
	}
}
