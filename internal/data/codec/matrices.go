package codec

import (
	"reflect"
	"unsafe"
)

// A matrix locates the fields of gonum's mat.Dense or mat.VecDense. These are copied by their
// fields, because their marshalers cannot read an empty matrix back, and part a view from the
// matrix that it is a view of.
type matrix struct {
	data, rows, stride     uintptr
	cols, capRows, capCols uintptr // a vector has none of these
	vector                 bool
}

// matrixOf returns nil for any other type, or if a release of gonum has changed the fields.
func matrixOf(t reflect.Type) *matrix {
	if t.PkgPath() != "gonum.org/v1/gonum/mat" || t.Name() != "Dense" && t.Name() != "VecDense" {
		return nil
	}
	inner, ok := t.FieldByName("mat")
	if !ok || inner.Offset != 0 || inner.Type.Kind() != reflect.Struct {
		return nil
	}
	offset := func(in reflect.Type, name string, want reflect.Type) uintptr {
		f, found := in.FieldByName(name)
		ok = ok && found && f.Type == want
		return f.Offset
	}
	number := func(in reflect.Type, name string) uintptr { return offset(in, name, reflect.TypeFor[int]()) }
	m := &matrix{data: offset(inner.Type, "Data", reflect.TypeFor[[]float64]()), vector: t.Name() == "VecDense"}
	if m.vector {
		m.rows, m.stride = number(inner.Type, "N"), number(inner.Type, "Inc")
	} else {
		m.rows, m.cols, m.stride = number(inner.Type, "Rows"), number(inner.Type, "Cols"), number(inner.Type, "Stride")
		m.capRows, m.capCols = number(t, "capRows"), number(t, "capCols")
	}
	if !ok {
		return nil
	}
	return m
}

func intAt(v unsafe.Pointer, offset uintptr) *int { return (*int)(unsafe.Add(v, offset)) }

func (m *matrix) elements(v unsafe.Pointer) *[]float64 { return (*[]float64)(unsafe.Add(v, m.data)) }

// packed returns the matrix at v without the gaps between a view's rows, so that an argument that
// is one column does not carry all the others.
func (m *matrix) packed(p *Plan, v unsafe.Pointer) unsafe.Pointer {
	rows, cols, stride, data := *intAt(v, m.rows), 1, *intAt(v, m.stride), *m.elements(v)
	if !m.vector {
		cols = *intAt(v, m.cols)
	}
	if rows <= 0 || cols <= 0 || stride <= cols || len(data) < (rows-1)*stride+cols {
		return v
	}
	dense := make([]float64, 0, rows*cols)
	for row := range rows {
		dense = append(dense, data[row*stride:][:cols]...)
	}
	copied := reflect.New(p.Type).UnsafePointer()
	*m.elements(copied) = dense
	*intAt(copied, m.rows), *intAt(copied, m.stride) = rows, cols
	if !m.vector {
		*intAt(copied, m.cols), *intAt(copied, m.capRows), *intAt(copied, m.capCols) = cols, rows, cols
	}
	return copied
}

// mend stops a view from growing into elements that did not come with it.
func (m *matrix) mend(_ *Plan, v unsafe.Pointer) error {
	if m.vector {
		return nil
	}
	capRows, capCols := intAt(v, m.capRows), intAt(v, m.capCols)
	if cap(*m.elements(v)) < (*capRows-1)**intAt(v, m.stride)+*capCols {
		*capRows, *capCols = *intAt(v, m.rows), *intAt(v, m.cols)
	}
	return nil
}
