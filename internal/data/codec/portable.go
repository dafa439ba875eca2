package codec

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"reflect"
	"slices"
	"unsafe"

	"github.com/vmihailenco/msgpack/v5"
)

// A description is one entry of the type table. Types refer to each other by their place in it.
type description struct {
	Name   string             `msgpack:"name"`
	Nth    int                `msgpack:"nth,omitempty"` // from 1, if several registered types have the name
	Kind   string             `msgpack:"kind"`
	Raw    bool               `msgpack:"raw,omitempty"` // slices and arrays of it are blocks
	Size   int                `msgpack:"size,omitempty"`
	Len    int                `msgpack:"len,omitempty"`
	Key    int                `msgpack:"key,omitempty"`
	Elem   int                `msgpack:"elem,omitempty"`
	Fields []fieldDescription `msgpack:"fields,omitempty"`
}

type fieldDescription struct {
	Name   string `msgpack:"name"`
	Type   int    `msgpack:"type"`
	Offset int    `msgpack:"offset,omitempty"` // in a block
}

func (p *Plan) kindName() string {
	switch p.kind {
	case kindMarshaler:
		return p.form.name
	case kindPointer:
		return "pointer"
	case kindStruct:
		return "struct"
	}
	return p.Type.Kind().String()
}

// A Writer streams values in the portable form, which a rebuilt program can read.
type Writer struct {
	file    *bufio.Writer
	buffer  []byte
	table   []description
	places  map[*Plan]int
	gaps    map[*Plan][][2]int
	scratch []byte
}

// NewWriter returns a Writer to w, which the caller flushes. Large slices pass straight through.
func NewWriter(w *bufio.Writer) *Writer {
	return &Writer{file: w, table: []description{}, places: map[*Plan]int{}, gaps: map[*Plan][][2]int{}}
}

// State is [Writer.Value] for a chare's state: slices and pointers that overlap stay joined.
func (w *Writer) State(p *Plan, v unsafe.Pointer) error {
	if p.err != nil {
		return p.err
	}
	state := explored(p, v)
	defer state.release()
	return w.write(p, v, state)
}

// Value writes the value at v. After an error the stream is of no use.
func (w *Writer) Value(p *Plan, v unsafe.Pointer) error {
	if p.err != nil {
		return p.err
	}
	return w.write(p, v, nil)
}

func (w *Writer) write(p *Plan, v unsafe.Pointer, state *backings) error {
	e := encoder{output: output{b: w.buffer, file: w.file}, dialect: inFile, portable: w, cyclic: true}
	e.number(w.describe(p))
	if err := e.root(p, v, state); err != nil {
		return err
	}
	e.arrayOf(0) // no aliases
	e.spill()
	w.buffer = e.b
	return e.err
}

// Types returns the table of the types written so far, for [LoadTypes].
func (w *Writer) Types() ([]byte, error) { return msgpack.Marshal(w.table) }

func (w *Writer) describe(p *Plan) int {
	place, ok := w.places[p]
	if ok {
		return place
	}
	place = len(w.table)
	w.places[p], w.table = place, append(w.table, description{})
	d := description{Name: p.Name(), Kind: p.kindName(), Raw: p.Flat, Len: p.count}
	if namesakes := registered.Load().byName[d.Name]; len(namesakes) > 1 {
		d.Nth = slices.Index(namesakes, p) + 1
	}
	if p.Flat {
		d.Size = p.Size
	}
	if p.key != nil {
		d.Key = w.describe(p.key)
	}
	if p.elem != nil {
		d.Elem = w.describe(p.elem)
	}
	for _, f := range p.fields {
		fd := fieldDescription{Name: f.name, Type: w.describe(f.plan)}
		if p.Flat {
			fd.Offset = f.offset
		}
		d.Fields = append(d.Fields, fd)
	}
	w.table[place] = d
	return place
}

// zeroPadding passes the flat values in raw to write, without the stack garbage between fields.
func (w *Writer) zeroPadding(p *Plan, raw []byte, write func([]byte)) {
	gaps, ok := w.gaps[p]
	if !ok {
		end := 0
		for _, r := range append(runsOf(nil, p, 0), Run{Offset: p.Size}) {
			if r.Offset > end {
				gaps = append(gaps, [2]int{end, r.Offset})
			}
			end = r.Offset + r.Bytes()
		}
		w.gaps[p] = gaps
	}
	if len(gaps) == 0 {
		write(raw)
		return
	}
	for batch := max(1, scratchBytes/p.Size) * p.Size; len(raw) > 0; raw = raw[len(w.scratch):] {
		w.scratch = append(w.scratch[:0], raw[:min(batch, len(raw))]...)
		for at := 0; at < len(w.scratch); at += p.Size {
			for _, gap := range gaps {
				clear(w.scratch[at+gap[0] : at+gap[1]])
			}
		}
		write(w.scratch)
	}
}

// A Reader reads what a [Writer] wrote.
type Reader struct{ dec decoder }

// NewReader returns a Reader that has no input until [Reader.Reset].
func (t *Types) NewReader() *Reader {
	return &Reader{decoder{input: input{in: make([]byte, 0, windowBytes)}, dialect: inFile, portable: t}}
}

// Reset starts on whole values that take size bytes of src. That size bounds what is allocated.
func (r *Reader) Reset(src io.Reader, size int64) {
	r.dec.input = input{in: r.dec.in[:0], file: src, unread: size}
	r.dec.budget, r.dec.slab = size, slab{}
}

// Value fills the zero value at v. Fields that were not saved stay zero. A saved field that p's type
// lacks, or has with another type, is an error.
func (r *Reader) Value(p *Plan, v unsafe.Pointer) error {
	if p.err != nil {
		return p.err
	}
	place := r.dec.unsigned()
	if r.dec.err != nil {
		return decodeError(p, r.dec.err)
	}
	bound, err := r.dec.portable.bindRoot(place, p)
	if err != nil {
		return err
	}
	r.dec.root(bound, v, stateRoot)
	return decodeError(p, r.dec.err)
}

// End fails unless all of the input has been read.
func (r *Reader) End() error {
	if r.dec.left() > 0 {
		return errTrailing
	}
	return nil
}

// standalone is one value in the portable form, with its types.
type standalone struct {
	Types msgpack.RawMessage `msgpack:"types"`
	Value []byte             `msgpack:"value"`
}

// ToPortable turns a wire form into a portable one that needs nothing else to be read.
func ToPortable(p *Plan, wire []byte) ([]byte, error) {
	v := reflect.New(p.Type).UnsafePointer()
	if err := decode(p, wire, v, false); err != nil {
		return nil, err
	}
	var value bytes.Buffer
	out := bufio.NewWriterSize(&value, 64)
	w := NewWriter(out)
	err := errors.Join(w.Value(p, v), out.Flush())
	types, typesErr := w.Types()
	if err = errors.Join(err, typesErr); err != nil {
		return nil, err
	}
	return msgpack.Marshal(standalone{types, value.Bytes()})
}

// FromPortable is the inverse of [ToPortable].
func FromPortable(p *Plan, portable []byte) ([]byte, error) {
	var s standalone
	if err := Unmarshal(portable, &s); err != nil {
		return nil, err
	}
	types, err := LoadTypes(s.Types)
	if err != nil {
		return nil, err
	}
	r, v := types.NewReader(), reflect.New(p.Type)
	r.Reset(bytes.NewReader(s.Value), int64(len(s.Value)))
	if err := r.Value(p, v.UnsafePointer()); err != nil {
		return nil, err
	}
	return AppendValue(p, nil, v.Elem())
}
