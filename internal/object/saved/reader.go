package saved

import (
	"errors"
	"reflect"

	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/data/checkpoint"
	"github.com/charmgo-hpc/charmgo/internal/data/codec"
	"github.com/charmgo-hpc/charmgo/internal/data/reducer"
	"github.com/charmgo-hpc/charmgo/internal/data/registry"
)

// ErrMalformed is the error of a record that no release has written.
var ErrMalformed = errors.New("a record is malformed")

// Reader reads the values of records. After its first error it reads zero values.
type Reader struct {
	Entries      Entries
	Succession   *Succession                  // once the Run has been read
	Next         func(checkpoint.Value) error // reads the next value of the current record
	CheckPartial func(*Partial)               // is shown each one that is read

	err error
}

// Err returns the first error.
func (r *Reader) Err() error { return r.err }

// Check notes err, which may be nil, and reports whether all is well so far.
func (r *Reader) Check(err error) bool {
	if r.err == nil {
		r.err = err
	}
	return r.err == nil
}

// Require is Check for a condition that every true record meets.
func (r *Reader) Require(ok bool) bool {
	if !ok {
		r.Check(ErrMalformed)
	}
	return r.err == nil
}

// Value reads the next value, and reports whether all is well so far.
func (r *Reader) Value(v checkpoint.Value) bool { return r.err == nil && r.Check(r.Next(v)) }

// Reducer returns the one that a record names, given the type of its result.
func (r *Reader) Reducer(name reducer.Name, result *codec.Plan) (*reducer.Op, error) {
	switch {
	case !name.IsCustom():
	case r.Succession.Format1():
		name = name.FromFormat1(result)
	default:
		now, err := r.Succession.Named(registry.Reducer, name.Func)
		if err != nil {
			return nil, err
		}
		name.Func = now.Name
	}
	return name.Resolve(result)
}

// DescribedReducer is Reducer for a record that describes its own.
func (r *Reader) DescribedReducer(p *Partial) (*reducer.Op, error) {
	name := p.Reducer
	if name.IsCustom() {
		now, err := r.Succession.Named(registry.Reducer, name.Func)
		if err != nil {
			return nil, err
		}
		name.Func = now.Name
	}
	op, err := reducer.Described(p.Op, name)
	if err != nil {
		return nil, err
	}
	return op, op.CheckWires(p.Wires)
}

// ReadHead reads the start of a record.
func ReadHead[H any](r *Reader) (head H) {
	r.Value(checkpoint.ValueOf(&head))
	var partials []Partial
	switch head := any(&head).(type) {
	case *Ledger:
		partials = head.Partials
	case *Chare:
		partials = head.Deferred
	}
	for i := range partials {
		r.CheckPartial(&partials[i])
	}
	return head
}

// Wire reads a value that is kept in wire form.
func (r *Reader) Wire(plan *codec.Plan) []byte {
	v := reflect.New(plan.Type)
	if !r.Value(checkpoint.Value{Plan: plan, At: raw.Pointer{At: v.UnsafePointer()}}) {
		return nil
	}
	const word = 8 // even a short wire form is aligned to that
	wire, err := codec.AppendValue(plan, make([]byte, 0, word), v.Elem())
	r.Check(err)
	return wire
}
