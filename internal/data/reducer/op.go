// Package reducer combines the contributions to a reduction. It works on the wire forms of package
// codec, so a process can merge partial results of a type that it has never met.
package reducer

import (
	"cmp"
	"errors"
	"fmt"
	"hash/fnv"
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/charmgo-hpc/charmgo/internal/data/codec"
)

// Kind says how values are combined. Checkpoints hold these numbers.
type Kind uint8

// The kinds that [Builtin] takes. And and Or are logical on booleans and bitwise on integers.
const (
	Sum Kind = iota
	Min
	Max
	And
	Or
	ExactSum

	builtinKinds = iota
)

const (
	kindNothing Kind = 16 + iota
	kindGather
	kindCustom
	kindOverlay // no checkpoint has it
)

var kindNames = map[Kind]string{
	Sum: "Sum", Min: "Min", Max: "Max", And: "And", Or: "Or", ExactSum: "ExactSum",
	kindNothing: "Arrive", kindGather: "Gather", kindCustom: "NewReducer", kindOverlay: "Overlay",
}

func (k Kind) String() string { return kindNames[k] }

// An Op is one way of combining values of one type. It is immutable and safe for concurrent use.
//
// A partial result, or accumulator, is a byte slice that the caller owns; one of length 0 is empty.
// Add and Merge may change it in place, and keep no reference to their other argument.
type Op struct {
	id   uint64
	spec spec
	err  error

	specBytes atomic.Pointer[[]byte]

	// Adds is reflect.Float64 or reflect.Int64 if op only adds one such number, which a
	// caller in a hurry can do to a non-empty accumulator itself.
	Adds reflect.Kind

	kernel  kernel // combines two flat values that are one run of numbers; nil for any other type
	combine func(acc, wire []byte) ([]byte, error)
}

// spec is all that another process needs to rebuild an Op.
type spec struct {
	Kind   Kind
	Type   string
	Hash   uint64       // of the type
	Layout codec.Layout // for a builtin
	Align  int          // for a gather
	Func   string       // for a custom reducer, its name in the roster
}

var (
	byID   sync.Map // uint64 to *Op
	byPlan sync.Map // *codec.Plan to *[builtinKinds]*Op
)

// publish gives op its ID and returns the one Op that has it.
func publish(op *Op) *Op {
	h := fnv.New64a()
	fmt.Fprintln(h, uint8(op.spec.Kind), op.spec.Hash, op.spec.Func)
	op.id = h.Sum64()
	first, _ := byID.LoadOrStore(op.id, op)
	return first.(*Op)
}

// Builtin returns the reducer of a kind for p's type. Check its [Op.Err].
func Builtin(kind Kind, p *codec.Plan) *Op {
	if ops, ok := byPlan.Load(p); ok {
		return ops.(*[builtinKinds]*Op)[kind]
	}
	var ops [builtinKinds]*Op
	layout, err := p.Layout()
	for k := range ops {
		ops[k] = publish(newLeafwise(spec{Kind: Kind(k), Type: p.Type.String(), Hash: p.Hash, Layout: layout}, err))
	}
	byPlan.Store(p, &ops)
	return ops[kind]
}

var nothing = publish(&Op{spec: spec{Kind: kindNothing}})

// Nothing returns the reducer of a reduction without data. Its accumulator stays empty.
func Nothing() *Op { return nothing }

// Overlay returns the reducer that stands for values of p's type which are only moved. Its contributions have one
// length, and each byte is zero in all but one.
func Overlay(p *codec.Plan) *Op {
	return publish(&Op{spec: spec{Kind: kindOverlay, Type: p.Type.String(), Hash: p.Hash}, err: p.Err(), kernel: or})
}

// IsOverlay reports whether op is one, so that the order of merging cannot matter.
func (op *Op) IsOverlay() bool { return op.spec.Kind == kindOverlay }

// OfOneRun reports whether op combines one kind of number, with no padding. It then takes several values end to end too.
func (op *Op) OfOneRun() bool { return op.kernel != nil }

// Type names that of the values, or is "" if there are none.
func (op *Op) Type() string { return op.spec.Type }

// IsBuiltin reports whether op combines its values number by number.
func (op *Op) IsBuiltin() bool { return op.spec.Kind < builtinKinds }

// Collects reports whether op combines nothing: it is that of a gather, an Overlay, or without data.
func (op *Op) Collects() bool { return !op.IsBuiltin() && op.spec.Kind != kindCustom }

// ID is the same in every process of a job.
func (op *Op) ID() uint64 { return op.id }

// Err reports why the reducer does not apply to its type.
func (op *Op) Err() error { return op.err }

func (op *Op) String() string {
	switch op.spec.Kind {
	case kindNothing:
		return cmp.Or(op.spec.Func, "Arrive")
	case kindCustom:
		return fmt.Sprintf("NewReducer[%s](%s)", op.spec.Type, op.spec.Func)
	}
	return fmt.Sprintf("%v[%s]", op.spec.Kind, op.spec.Type)
}

// Lookup returns the Op with an ID, or nil if this process has not built it.
func Lookup(id uint64) *Op {
	found, _ := byID.Load(id)
	op, _ := found.(*Op)
	return op
}

// Spec describes op for [FromSpec] in another process.
// The caller must not change the result.
func (op *Op) Spec() []byte {
	if b := op.specBytes.Load(); b != nil {
		return *b
	}
	b, err := codec.Append(codec.For[spec](), nil, &op.spec)
	if err != nil {
		panic(err) // a spec holds nothing that can fail
	}
	op.specBytes.Store(&b)
	return b
}

// FromSpec returns the Op that [Op.Spec] described. [Lookup] finds it from then on.
func FromSpec(b []byte) (*Op, error) {
	op := new(Op)
	if err := codec.Decode(codec.For[spec](), b, &op.spec, false); err != nil {
		return nil, err
	}
	switch s := op.spec; {
	case s.Kind < builtinKinds:
		if err := s.Layout.Check(); err != nil {
			return nil, fmt.Errorf("%v: %w", op, err)
		}
		op = newLeafwise(s, nil)
	case s.Kind == kindCustom:
		return findCustom(op)
	case s.Kind == kindOverlay:
		op.kernel = or
	case s.Kind != kindNothing && s.Kind != kindGather || s.Align < 0 || s.Align > 8:
		return nil, errors.New("malformed reducer")
	}
	if op.err != nil {
		return nil, op.err
	}
	return publish(op), nil
}

// KeepsForm reports whether the accumulator of one contribution is that contribution's wire form.
func (op *Op) KeepsForm() bool {
	return op.err == nil && (op.spec.Kind < ExactSum || op.spec.Kind == kindCustom || op.IsOverlay())
}

// Add folds one contribution, in wire form, into acc. key gives its place in a gather.
func (op *Op) Add(acc []byte, key uint64, wire []byte) ([]byte, error) {
	if op.kernel != nil && len(acc) == len(wire) {
		op.kernel(acc, wire)
		return acc, nil
	}
	switch {
	case op.err != nil:
		return acc, op.err
	case op.spec.Kind == kindGather:
		return addGathered(acc, key, wire), nil
	case op.spec.Kind == ExactSum:
		return op.named(addExact(op.spec.Layout, acc, wire))
	}
	return op.Merge(acc, wire)
}

// Merge folds another accumulator into acc.
func (op *Op) Merge(acc, other []byte) ([]byte, error) {
	switch {
	case op.kernel != nil && len(acc) == len(other):
		op.kernel(acc, other)
		return acc, nil
	case op.err != nil || op.spec.Kind == kindNothing || len(other) == 0:
		return acc, op.err
	case len(acc) == 0 || op.spec.Kind == kindGather:
		return append(acc, other...), nil
	case op.spec.Kind == ExactSum:
		return op.named(mergeExact(op.spec.Layout, acc, other))
	case op.spec.Kind == kindOverlay:
		return op.named(acc, errMalformed)
	case op.spec.Kind == kindCustom:
		return op.named(op.combine(acc, other))
	}
	return op.named(acc, combineLeaves(op.spec.Kind, op.spec.Layout, acc, other))
}

// Finish returns the wire form of the result, which may share memory with acc.
func (op *Op) Finish(acc []byte) ([]byte, error) {
	switch {
	case op.err != nil:
		return nil, op.err
	case op.spec.Kind == kindGather:
		return op.named(finishGather(op.spec.Align, acc))
	case op.spec.Kind == ExactSum && len(acc) > 0:
		return op.named(finishExact(op.spec.Layout, acc))
	}
	return acc, nil
}

func (op *Op) named(b []byte, err error) ([]byte, error) {
	if err != nil {
		err = fmt.Errorf("%v: %w", op, err)
	}
	return b, err
}
