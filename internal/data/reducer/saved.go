package reducer

import (
	"cmp"
	"fmt"
	"reflect"
	"runtime"
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/data/codec"
	"github.com/charmgo-hpc/charmgo/internal/data/registry"
)

// A Name identifies a reducer to a rebuilt program, given the type of its result. Checkpoints hold
// the names of this type and its fields.
type Name struct {
	Kind Kind
	Func string // of a custom reducer
}

// Name returns op's name.
func (op *Op) Name() Name { return Name{op.spec.Kind, op.spec.Func} }

// Contribution returns the plan of what is contributed, given that of the result.
func (n Name) Contribution(result *codec.Plan) *codec.Plan {
	if n.Kind == kindGather && result.Type.Kind() == reflect.Slice {
		return codec.Of(result.Type.Elem())
	}
	return result
}

// Resolve returns the reducer of this program that has the name.
func (n Name) Resolve(result *codec.Plan) (*Op, error) {
	switch {
	case n.Kind < builtinKinds:
		op := Builtin(n.Kind, result)
		return op, op.err
	case n.Kind == kindNothing:
		return nothing, nil
	case n.Kind == kindGather && result.Type.Kind() == reflect.Slice:
		return Gather(n.Contribution(result), result), nil
	case n.Kind != kindCustom:
		return nil, fmt.Errorf("a %v reduction cannot give a %v", n.Kind, result.Type)
	}
	customs.Lock()
	defer customs.Unlock()
	if op := customs.byName[n.Func]; op != nil && op.spec.Hash == result.Hash {
		return op, nil
	}
	return nil, fmt.Errorf("the program no longer calls NewReducer[%v] with %s", result.Type, n.Func)
}

// IsCustom reports whether Func is a name in the roster.
func (n Name) IsCustom() bool { return n.Kind == kindCustom }

// FromFormat1 returns today's name for one in a checkpoint of format 1, which has no roster. It
// counted namesakes among the reducers of one type, and left out type arguments.
func (n Name) FromFormat1(result *codec.Plan) Name {
	customs.Lock()
	defer customs.Unlock()
	alike, namesakes := customs.byType[result.Hash], map[string]int{}
	for _, c := range alike {
		name := runtime.FuncForPC(c.combine).Name()
		namesakes[name]++
		if len(alike) == 1 || registry.Nth(name, namesakes[name]) == n.Func {
			return c.op.Name()
		}
	}
	return n
}

// Stale returns a reducer without data that agrees with no other. It stands for a saved reduction
// whose result has nowhere to go, and what says so in messages.
func Stale(what string) *Op {
	return publish(&Op{spec: spec{Kind: kindNothing, Func: what}})
}

// Split takes an accumulator apart into the wire forms of values, which a checkpoint can save by
// field name, and words that go with them: a gather's keys, or ExactSum's registers.
func (op *Op) Split(acc []byte) (wires [][]byte, words []uint64, err error) {
	switch {
	case len(acc) == 0:
		return nil, nil, nil
	case op.spec.Kind == kindGather:
		all, err := splitGathered(acc)
		slices.SortStableFunc(all, func(a, b gathered) int { return cmp.Compare(a.key, b.key) })
		for _, g := range all {
			wires, words = append(wires, g.wire), append(words, g.key)
		}
		return wires, words, err
	case op.spec.Kind != ExactSum:
		return [][]byte{acc}, nil, nil
	}
	wire, registers, err := split(op.spec.Layout, acc)
	if err != nil {
		return nil, nil, err
	}
	// The bits of each float become the number of its register, from 1, and so follow its field.
	wire = slices.Clone(wire)
	var n uint32
	return [][]byte{wire}, registers, eachFloat(op.spec.Layout, wire, registers, func(_ reflect.Kind, b []byte, _ *register) {
		n++
		clear(b)
		numbers[uint32](b)[0] = n
	})
}

// Assemble is the inverse of [Op.Split].
func (op *Op) Assemble(wires [][]byte, words []uint64) (acc []byte, err error) {
	if op.spec.Kind == kindGather {
		if len(words) != len(wires) {
			return nil, errMalformed
		}
		for i, wire := range wires {
			acc = addGathered(acc, words[i], wire)
		}
		return acc, nil
	}
	if len(wires) == 0 {
		return nil, nil
	}
	if acc, err = op.Add(nil, 0, wires[0]); err != nil || op.spec.Kind != ExactSum {
		return acc, err
	}
	wire, registers, err := split(op.spec.Layout, acc)
	if err != nil {
		return nil, err
	}
	whole := true
	err = eachFloat(op.spec.Layout, wire, registers, func(_ reflect.Kind, b []byte, r *register) {
		if n := uint64(numbers[uint32](b)[0]); n*registerWords > uint64(len(words)) {
			whole = false
		} else if n > 0 {
			*r = register(words[(n-1)*registerWords:])
		}
	})
	if !whole {
		return nil, errMalformed
	}
	return acc, err
}
