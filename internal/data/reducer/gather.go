package reducer

import (
	"cmp"
	"encoding/binary"
	"slices"
	"sync"

	"github.com/charmgo-hpc/charmgo/internal/data/codec"
)

var gathers sync.Map // *codec.Plan to *Op

// Gather returns the reducer that collects values of elem's type into a slice, ordered by key.
func Gather(elem, slice *codec.Plan) *Op {
	if op, ok := gathers.Load(slice); ok {
		return op.(*Op)
	}
	op := publish(&Op{
		spec: spec{Kind: kindGather, Type: elem.Type.String(), Hash: elem.Hash, Align: elem.FlatAlign()},
		err:  elem.Err(),
	})
	gathers.Store(slice, op)
	return op
}

// A gather's accumulator is a sequence of key, length and wire form, in order of arrival.
func addGathered(acc []byte, key uint64, wire []byte) []byte {
	acc = binary.AppendUvarint(acc, key)
	acc = binary.AppendUvarint(acc, uint64(len(wire)))
	return append(acc, wire...)
}

type gathered struct {
	key  uint64
	wire []byte
}

func splitGathered(acc []byte) (all []gathered, err error) {
	for len(acc) > 0 {
		key, n := binary.Uvarint(acc)
		if n <= 0 {
			return nil, errMalformed
		}
		size, m := binary.Uvarint(acc[n:])
		if m <= 0 || size > uint64(len(acc)-n-m) {
			return nil, errMalformed
		}
		acc = acc[n+m:]
		all, acc = append(all, gathered{key, acc[:size]}), acc[size:]
	}
	return all, nil
}

func finishGather(align int, acc []byte) ([]byte, error) {
	all, err := splitGathered(acc)
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(all, func(a, b gathered) int { return cmp.Compare(a.key, b.key) })
	wires := make([][]byte, len(all))
	for i, g := range all {
		wires[i] = g.wire
	}
	return codec.Join(align, wires), nil
}
