package reducer

import (
	"cmp"
	"fmt"
	"math"
	"reflect"
	"runtime"
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/raw"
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
	wire, words, err := toRegisters(op.spec.Layout, acc)
	return [][]byte{wire}, words, err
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
	return fromRegisters(op.spec.Layout, acc, words)
}

// toRegisters returns the wire form in an accumulator of ExactSum, and a register for each of its floats. The
// bits of each float become the number of its register, from 1, and so follow its field.
func toRegisters(layout codec.Layout, acc []byte) (wire []byte, registers []uint64, err error) {
	_, s, err := openExact(acc)
	if err != nil {
		return nil, nil, err
	}
	s.terms = slices.Clone(s.terms)
	s.sortTerms()
	wire = slices.Clone(s.highs)
	err = eachFloat(layout, wire, func(kind reflect.Kind, at int) {
		r := s.register(kind, at)
		registers = append(registers, r[:]...)
		clear(wire[at:][:leaves[kind].size])
		numbers[uint32](wire[at:])[0] = uint32(len(registers) / registerWords)
	})
	return wire, registers, err
}

// fromRegisters is the inverse of toRegisters, given an accumulator with only that wire form.
func fromRegisters(layout codec.Layout, acc []byte, registers []uint64) ([]byte, error) {
	acc = withLows(acc)
	_, s, _ := openExact(acc)
	whole := true
	err := eachFloat(layout, s.highs, func(kind reflect.Kind, at int) {
		switch n := uint64(numbers[uint32](s.highs[at:])[0]); {
		case n*registerWords > uint64(len(registers)):
			whole = false
		case n > 0:
			r, zero := register(registers[(n-1)*registerWords:]), 0.0
			if r[valueWords] == 0 {
				zero = math.Copysign(0, -1)
			}
			setFloat(kind, s.highs[at:], zero)
			s.terms = r.appendTerms(s.terms, at)
		}
	})
	if !whole {
		return nil, errMalformed
	}
	return append(acc, raw.Bytes(s.terms)...), err
}

func eachFloat(layout codec.Layout, wire []byte, visit func(kind reflect.Kind, at int)) error {
	return eachRun(layout, wire, wire, func(kind reflect.Kind, lo, hi int) {
		for ; isFloat(kind) && lo < hi; lo += leaves[kind].size {
			visit(kind, lo)
		}
	})
}
