package codec

import (
	"reflect"
	"slices"
	"strings"
	"unsafe"
)

// A form is how a type travels when a copy of its fields would not do. Such a type's plan has
// kindMarshaler, and no parts.
type form struct {
	name  string // the type's kind in a table of types
	write func(e *encoder, p *Plan, v unsafe.Pointer)
	read  func(d *decoder, p *Plan, v unsafe.Pointer)

	// mend corrects a value that was saved field by field, as format 1 did. It may be nil.
	mend func(p *Plan, v unsafe.Pointer) error
}

// formOf returns nil for a type that is copied part by part.
func formOf(t reflect.Type) *form {
	if c := codecFor(t); c != nil {
		return c.form(t)
	}
	switch name := typeName(t); {
	case name == "time.Time":
		return timeForm
	case name == "math/rand/v2.ChaCha8": // its zero value unmarshals as another generator
		return keepingZero(binaryForm)
	case marshalsPoorly(t) || matrixOf(t) != nil:
		return nil
	case marshals(t):
		return binaryForm
	}
	return standardForm(t)
}

// marshalsPoorly reports whether t's methods lose something that its fields keep: a URL that does
// not parse back to itself, or which of the SHA-3 functions a hash is.
func marshalsPoorly(t reflect.Type) bool {
	isSHA3 := strings.HasPrefix(t.PkgPath(), "crypto/") && strings.HasSuffix(t.PkgPath(), "/sha3")
	return isSHA3 || typeName(t) == "net/url.URL"
}

// standardForm knows the standard library's types by their structure, so that it also covers
// the types that are defined over them.
func standardForm(t reflect.Type) *form {
	switch {
	case definedOver(t, timeType):
		return timeForm
	case t.Kind() == reflect.Pointer && definedOver(t.Elem(), locationType):
		return zoneForm
	case definedOver(t, addrType):
		return addrForm
	case definedOver(t, builderType):
		return builderForm
	case isHandle(t):
		return handleForm(t)
	}
	return localForm(t)
}

func definedOver(t, standard reflect.Type) bool {
	return t.Kind() == reflect.Struct && t.ConvertibleTo(standard)
}

// hasField reports whether t is a struct with an unexported field that package pkg declares.
func hasField(t reflect.Type, pkg, name string) bool {
	if t.Kind() != reflect.Struct {
		return false
	}
	for f := range t.Fields() {
		if f.PkgPath == pkg && f.Name == name {
			return true
		}
	}
	return false
}

// keepingZero is f, but for the zero value, which is written as nil.
func keepingZero(f *form) *form {
	kept := *f
	kept.write = func(e *encoder, p *Plan, v unsafe.Pointer) {
		if valueAt(p, v).IsZero() {
			e.null()
			return
		}
		f.write(e, p, v)
	}
	kept.read = func(d *decoder, p *Plan, v unsafe.Pointer) {
		if !d.isNil() {
			f.read(d, p, v)
		}
	}
	return &kept
}

// savedAs returns the plan that reads p's type from a checkpoint in which it has the given kind.
// That differs from p's own if the file is of format 1, or if the type has since gained a codec.
func (p *Plan) savedAs(kind string) *Plan {
	if kind == p.kindName() {
		return p
	}
	old := &Plan{Type: p.Type, Size: p.Size, inWord: p.inWord, kind: kindMarshaler}
	standard := standardForm(p.Type)
	switch {
	case kind == binaryForm.name && marshals(p.Type):
		old.form = binaryForm
	case standard != nil && kind == standard.name:
		old.form = standard
	case p.form == nil:
		return p
	default:
		old.link(Of)
		old.Flat = old.kind == kindScalar
		if standard != nil {
			old.mend = standard.mend
		}
		if kind != old.kindName() {
			return p
		}
	}
	return old
}

// A mending waits until the whole value has been read, since it may follow pointers and slices.
type mending struct {
	plan *Plan
	at   unsafe.Pointer
}

// mendAll goes backwards, so that a value's parts are mended before it is.
func (d *decoder) mendAll() {
	for _, m := range slices.Backward(d.lists.mendings) {
		if d.err == nil {
			d.check(m.plan.mend(m.plan, m.at))
		}
	}
}
