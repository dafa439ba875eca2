package tasks

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/charmgo-hpc/charmgo/internal/data/codec"
	"github.com/charmgo-hpc/charmgo/internal/data/registry"
	"github.com/charmgo-hpc/charmgo/internal/object"
)

// Func is a registered function.
type Func struct {
	name string
	item registry.Item // in no roster, since no checkpoint holds a task
	run  runFunc

	// Not plans: those are made when a job starts, so that a later RegisterCodec counts.
	input, result reflect.Type
}

// runFunc returns a result in wire form, valid until the PE next encodes. If failed, it is a failure.
type runFunc func(c *object.Context, input []byte) (result []byte, failed bool)

// failure is the result of a task that returned an error.
type failure[R any] struct {
	Value R
	Err   error
}

var registered = struct {
	sync.Mutex
	byKey     map[registry.Key]*Func
	namesakes map[string]int
	all       Declared
}{byKey: map[registry.Key]*Func{}, namesakes: map[string]int{}}

// Register returns the Func of the program's own function, which f calls.
func Register[A, R, F any](own F, f func(*object.Context, A) (R, error)) *Func {
	registered.Lock()
	defer registered.Unlock()
	key := registry.KeyOf(own)
	if known := registered.byKey[key]; known != nil {
		return known
	}
	fn := &Func{
		name: registry.FuncName(reflect.ValueOf(own)), item: registry.FuncItem("task", "", own), run: onWire(f),
		input: reflect.TypeFor[A](), result: reflect.TypeFor[R](),
	}
	name := fmt.Sprint(fn.item.Name, " ", reflect.TypeFor[F]())
	registered.namesakes[name]++
	fn.item.Name = registry.Nth(name, registered.namesakes[name])
	fn.item.Mark = name
	registered.byKey[key] = fn
	registered.all = append(registered.all, fn)
	return fn
}

func onWire[A, R any](f func(*object.Context, A) (R, error)) runFunc {
	return func(c *object.Context, wire []byte) ([]byte, bool) {
		var input A
		object.Decode(c, codec.For[A](), wire, &input, false)
		result, err := f(c, input)
		if err != nil {
			return object.Encode(c, codec.For[failure[R]](), &failure[R]{result, err}), true
		}
		return object.Encode(c, codec.For[R](), &result), false
	}
}

// Declared is the functions of a job, in an order on which its processes agree.
type Declared []*Func

// Registered returns those that are registered so far.
func Registered() Declared {
	registered.Lock()
	defer registered.Unlock()
	return slices.SortedFunc(slices.Values(registered.all), func(a, b *Func) int { return cmp.Compare(a.item.Name, b.item.Name) })
}

// Check returns an error if the input or the result of some function cannot travel.
func (d Declared) Check() error {
	for _, f := range d {
		if err := codec.Of(f.input).Err(); err != nil {
			return fmt.Errorf("task.Register: the input of %s cannot travel: %w", f.name, err)
		}
		if err := codec.Of(f.result).Err(); err != nil {
			return fmt.Errorf("task.Register: the result of %s cannot travel: %w", f.name, err)
		}
	}
	return nil
}

// Fingerprint is the same in processes in which each number means the same function.
func (d Declared) Fingerprint() uint64 {
	var text strings.Builder
	var items registry.Roster
	for _, f := range d {
		fmt.Fprintln(&text, f.item.Name, codec.Of(f.input).Hash, codec.Of(f.result).Hash)
		items = append(items, f.item)
	}
	return registry.Hash(text.String()) + items.Fingerprint()
}
