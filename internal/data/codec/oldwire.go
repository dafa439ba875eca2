package codec

import (
	"reflect"
	"unsafe"
)

// A checkpoint has a channel's value in wire form if the process that saved it lacked the plan.
// Since format 1 the graph form has changed, and so have the types that have a form of their own.

// graphVersion is added to the hash of a type that is not direct. It was 0 in format 1.
const graphVersion = 1

// oldPlans are compiled as they were for format 1. They only decode.
type oldPlans struct {
	compiler
	byID map[uint64]*Plan // of the registered types
}

func (o oldPlans) plan(t reflect.Type) *Plan {
	if p := o.compiler[t]; p != nil {
		return p
	}
	p := &Plan{Type: t, Size: int(t.Size()), align: t.Align()}
	o.compiler[t] = p
	if marshals(t) {
		p.kind, p.form = kindMarshaler, binaryForm
	} else {
		p.link(o.plan)
	}
	return p
}

func compileOld(t reflect.Type) (root *Plan, all oldPlans) {
	all = oldPlans{compiler{}, map[uint64]*Plan{}}
	root = all.plan(t)
	var held []*Plan
	for t := range registered.Load().byType {
		held = append(held, all.plan(t))
	}
	all.finishAll()
	for _, p := range all.compiler {
		if !p.direct {
			p.Hash -= graphVersion
		}
		if f := standardForm(p.Type); f != nil && p.form == nil {
			p.mend = f.mend
		}
	}
	all.compileAll() // again, for the mends
	for _, p := range held {
		all.byID[p.Hash] = p
	}
	return root, all
}

// FromOldWire turns a wire form of format 1, and its type's hash, into today's. It reports false
// if that hash was not p's.
func FromOldWire(p *Plan, hash uint64, wire []byte) (_ []byte, ok bool, err error) {
	old, all := compileOld(p.Type)
	if old.Hash != hash || old.err != nil {
		return nil, false, nil
	}
	v := reflect.New(p.Type)
	if old.direct {
		err = decodeDirect(old, wire, v.UnsafePointer(), false)
	} else {
		err = decodeError(p, decodeOldGraph(old, all.byID, wire, v.UnsafePointer()))
	}
	if err != nil {
		return nil, true, err
	}
	wire, err = AppendValue(p, nil, v.Elem())
	return wire, true, err
}

func decodeOldGraph(p *Plan, types map[uint64]*Plan, wire []byte, v unsafe.Pointer) error {
	d := decoder{input: input{in: wire}, budget: int64(len(wire)), oldTypes: types}
	if d.root(p, v, stateRoot); d.err == nil && d.left() > 0 {
		return errTrailing
	}
	return d.err
}
