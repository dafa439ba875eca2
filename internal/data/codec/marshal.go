package codec

import (
	"bytes"
	"encoding"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"unsafe"
)

// A marshaling is a pair of the program's functions that turn a value into bytes and back. Each
// takes a pointer to the value.
type marshaling struct {
	marshal   func(ptr reflect.Value) ([]byte, error)
	unmarshal func(b []byte, ptr reflect.Value) error
}

var binaryMethods = marshaling{
	func(ptr reflect.Value) ([]byte, error) {
		return ptr.Interface().(encoding.BinaryMarshaler).MarshalBinary()
	},
	func(b []byte, ptr reflect.Value) error {
		return ptr.Interface().(encoding.BinaryUnmarshaler).UnmarshalBinary(b)
	},
}

var binaryForm = &form{name: "binary", write: writeBinary, read: readBinary}

var errPanicked = errors.New("a marshaler panicked")

// writeBinary lets a zero value travel as nil, if its methods did not expect one.
func writeBinary(e *encoder, p *Plan, v unsafe.Pointer) {
	if p.Size > 0 && valueAt(p, v).IsZero() && failsOnZero(p) {
		e.null()
		return
	}
	binaryMethods.write(e, p, v)
}

var zeroVerdicts sync.Map // reflect.Type to bool

// failsOnZero takes the word of a MarshalBinary that the program's author wrote and can change.
func failsOnZero(p *Plan) bool {
	if fails, ok := zeroVerdicts.Load(p.Type); ok {
		return fails.(bool)
	}
	b, err := binaryMethods.toBytes(p, reflect.New(p.Type).UnsafePointer())
	fails := errors.Is(err, errPanicked) || err != nil && isForeign(p.Type) || err == nil && binaryMethods.readBack(p, b) != nil
	zeroVerdicts.Store(p.Type, fails)
	return fails
}

// readBinary also accepts what the zero value marshals to. Format 1 saved that,
// although the type's UnmarshalBinary may refuse it.
func readBinary(d *decoder, p *Plan, v unsafe.Pointer) {
	if d.isNil() {
		return
	}
	b := d.bytes()
	if d.err != nil {
		return
	}
	err := binaryMethods.fromBytes(p, v, b)
	if err != nil && d.isSaved() {
		zero, zeroErr := binaryMethods.toBytes(p, reflect.New(p.Type).UnsafePointer())
		if zeroErr == nil && bytes.Equal(b, zero) {
			valueAt(p, v).SetZero()
			return
		}
	}
	d.check(err)
}

// write reads back what goes into a checkpoint, since at the restart it is too late to refuse it.
func (m marshaling) write(e *encoder, p *Plan, v unsafe.Pointer) {
	b, err := m.toBytes(p, v)
	if err == nil && e.portable != nil {
		err = m.readBack(p, b)
	}
	e.check(err)
	e.bytes(b)
}

func (m marshaling) readBack(p *Plan, b []byte) error {
	if err := m.fromBytes(p, reflect.New(p.Type).UnsafePointer(), bytes.Clone(b)); err != nil {
		return fmt.Errorf("a %v cannot be read back from what it marshals to: %w", p.Type, err)
	}
	return nil
}

func (e *encoder) bytes(b []byte) { e.block(bytePlan, unsafe.Pointer(unsafe.SliceData(b)), len(b)) }

func (m marshaling) read(d *decoder, p *Plan, v unsafe.Pointer) {
	if b := d.bytes(); d.err == nil {
		d.check(m.fromBytes(p, v, b))
	}
}

func (m marshaling) toBytes(p *Plan, v unsafe.Pointer) (_ []byte, err error) {
	defer catch(&err)
	return m.marshal(reflect.NewAt(p.Type, v))
}

func (m marshaling) fromBytes(p *Plan, v unsafe.Pointer, b []byte) (err error) {
	defer catch(&err)
	return m.unmarshal(b, reflect.NewAt(p.Type, v))
}

func catch(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("%w: %v", errPanicked, cause)
	}
}
