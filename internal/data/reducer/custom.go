package reducer

import (
	"errors"
	"fmt"
	"reflect"
	"sync"

	"github.com/charmgo-hpc/charmgo/internal/data/codec"
	"github.com/charmgo-hpc/charmgo/internal/data/registry"
)

var customs = struct {
	sync.Mutex
	byName map[string]*Op
	byType map[uint64][]custom // by its hash, in the order of registration
}{byName: map[string]*Op{}, byType: map[uint64][]custom{}}

type custom struct {
	op      *Op
	combine uintptr
}

// Custom returns a new reducer that calls combine. Every process must make the same calls.
func Custom[V any](combine func(a, b V) V) *Op {
	p := codec.For[V]()
	op := &Op{spec: spec{Kind: kindCustom, Type: p.Type.String(), Hash: p.Hash}, err: p.Err()}
	of := registry.Fieldless(p.Name())
	item := registry.Item{Kind: registry.Reducer, Name: "nil", Of: of}
	if combine == nil {
		op.err = errors.New("NewReducer was given a nil function")
	} else {
		item = registry.FuncItem(registry.Reducer, of, combine)
	}
	if item.Called != "" {
		item.Called += " for " + of
	}
	op.combine = func(acc, wire []byte) ([]byte, error) {
		var a, b V
		if err := codec.Decode(p, acc, &a, false); err != nil {
			return acc, err
		}
		if err := codec.Decode(p, wire, &b, false); err != nil {
			return acc, err
		}
		a = combine(a, b)
		return codec.Append(p, acc[:0], &a)
	}

	customs.Lock()
	defer customs.Unlock()
	op.spec.Func = registry.Enlist(item).Name
	customs.byName[op.spec.Func] = op
	customs.byType[p.Hash] = append(customs.byType[p.Hash], custom{op, reflect.ValueOf(combine).Pointer()})
	return publish(op)
}

// findCustom returns the registered reducer that like describes.
func findCustom(like *Op) (*Op, error) {
	customs.Lock()
	defer customs.Unlock()
	if op := customs.byName[like.spec.Func]; op != nil && op.spec.Hash == like.spec.Hash {
		return op, nil
	}
	return nil, fmt.Errorf("%v is unknown in this process: call chare.NewReducer before Main", like)
}

// Fingerprint sums up the custom reducers, for comparison between processes.
func Fingerprint() (sum uint64) {
	customs.Lock()
	defer customs.Unlock()
	for _, op := range customs.byName {
		sum += op.id
	}
	return sum
}
