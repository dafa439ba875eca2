package reducer

import (
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"sync"

	"github.com/charmgo-hpc/charmgo/internal/data/codec"
)

var customs struct {
	sync.Mutex
	all []*Op
}

// Custom returns a new reducer that calls combine. Every process must make the same calls.
func Custom[V any](combine func(a, b V) V) *Op {
	p := codec.For[V]()
	op := &Op{spec: spec{Kind: kindCustom, Type: p.Type.String(), Hash: p.Hash}, err: p.Err()}
	name := "nil"
	if combine == nil {
		op.err = errors.New("NewReducer was given a nil function")
	} else {
		name = runtime.FuncForPC(reflect.ValueOf(combine).Pointer()).Name()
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
	// Closures share a name, so they are told apart by their order.
	op.spec.Func = name
	for n := 2; publish(op) != op; n++ {
		op.spec.Func = fmt.Sprintf("%s#%d", name, n)
	}
	customs.all = append(customs.all, op)
	return op
}

// findCustom returns the registered reducer that like describes.
func findCustom(like *Op) (*Op, error) {
	customs.Lock()
	defer customs.Unlock()
	for _, op := range customs.all {
		if op.spec.Hash == like.spec.Hash && op.spec.Func == like.spec.Func {
			return op, nil
		}
	}
	return nil, fmt.Errorf("%v is unknown in this process: call chare.NewReducer before Main", like)
}

// Fingerprint sums up the custom reducers, for comparison between processes.
func Fingerprint() (sum uint64) {
	customs.Lock()
	defer customs.Unlock()
	for _, op := range customs.all {
		sum += op.id
	}
	return sum
}
