package reducer

import (
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/data/codec"
)

// Describe returns what a checkpoint keeps of op where nothing says what type it reduces. That
// holds the names of spec and of its fields.
func (op *Op) Describe() ([]byte, error) { return codec.ToPortable(codec.For[spec](), op.Spec()) }

// Described is the inverse of [Op.Describe]. name is that of the reducer in this program.
func Described(description []byte, name Name) (*Op, error) {
	plan := codec.For[spec]()
	wire, err := codec.FromPortable(plan, description)
	if err != nil {
		return nil, err
	}
	var s spec
	if err := codec.Decode(plan, wire, &s, false); err != nil {
		return nil, err
	}
	s.Func = name.Func
	return FromSpec((&Op{spec: s}).Spec())
}

// CheckWires fails unless wires, which no plan has read, are whole values for a builtin op.
func (op *Op) CheckWires(wires [][]byte) error {
	if op.spec.Kind >= ExactSum { // the others check as they go
		return nil
	}
	if len(wires) != 1 {
		return errMalformed
	}
	return combineLeaves(op.spec.Kind, op.spec.Layout, slices.Clone(wires[0]), slices.Clone(wires[0]))
}
