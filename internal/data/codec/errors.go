package codec

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
)

// A carriedError stands in for an error whose type is not registered. Checkpoints hold the names of
// the types in this file, and of their fields.
type carriedError struct {
	text    string
	wrapped []error
	is      []error // the sentinels that the original's Is method accepted, then its *origin
}

// carriedErrors stands in for one that wraps several.
type carriedErrors struct{ carried carriedError }

// An origin is what a stand-in knows of the original's type. errors.Is and errors.As bring the
// receiver's own value of that type, so it need not be registered.
type origin struct {
	typ   string
	parts map[string]any // by field; nil unless all are booleans, numbers, strings or errors
}

func (o *origin) Error() string { return o.typ }

func (c *carriedError) origin() *origin {
	if len(c.is) == 0 {
		return nil
	}
	o, _ := c.is[len(c.is)-1].(*origin) //nolint:errorlint // it is never wrapped
	return o
}

func (c *carriedError) Error() string { return c.text }

// Is knows a sentinel that is not registered by its type and text. A registered one would have
// travelled as itself.
func (c *carriedError) Is(target error) bool {
	if target == nil || !canBeKey(target) {
		return false
	}
	if _, ok := registered.Load().keys[target]; ok {
		return slices.Contains(c.is, target)
	}
	o := c.origin()
	return o != nil && o.typ == typeName(reflect.TypeOf(target)) && textOf(target) == c.text
}

// As rebuilds the original, if target points at its type.
func (c *carriedError) As(target any) bool {
	o, slot := c.origin(), reflect.ValueOf(target).Elem()
	if o == nil || o.parts == nil || o.typ != typeName(slot.Type()) {
		return false
	}
	rebuilt := reflect.New(slot.Type()).Elem()
	if rebuilt.Kind() == reflect.Pointer {
		rebuilt.Set(reflect.New(rebuilt.Type().Elem()))
	}
	fields := fieldsOf(reflect.Indirect(rebuilt))
	for name, part := range o.parts {
		field, value := fields[name], reflect.ValueOf(part)
		switch {
		case part == nil:
		case !field.IsValid() || field.Kind() != reflect.Interface && field.Kind() != value.Kind() || !value.CanConvert(field.Type()):
			return false // the type has changed since a checkpoint
		default:
			field.Set(value.Convert(field.Type()))
		}
	}
	slot.Set(rebuilt)
	return true
}

func (c *carriedError) Unwrap() error {
	if len(c.wrapped) == 0 {
		return nil
	}
	return c.wrapped[0]
}

func (c *carriedErrors) Error() string        { return c.carried.text }
func (c *carriedErrors) Is(target error) bool { return c.carried.Is(target) }
func (c *carriedErrors) As(target any) bool   { return c.carried.As(target) }
func (c *carriedErrors) Unwrap() []error      { return c.carried.wrapped }

// carry returns err's stand-in; the same one each time, so that shared errors stay equal.
func (e *encoder) carry(r *registry, err error) error {
	x := e.more()
	if !canBeKey(err) {
		x.standIns = append(x.standIns, r.standIn(err))
		return x.standIns[len(x.standIns)-1]
	}
	if x.carried == nil {
		x.carried = map[error]error{}
	}
	standIn := x.carried[err]
	if standIn == nil {
		standIn = r.standIn(err)
		x.carried[err] = standIn
	}
	return standIn
}

func (r *registry) standIn(err error) error {
	c := carriedError{text: textOf(err)}
	if isNilPointer(err) {
		return &c
	}
	if matcher, ok := err.(interface{ Is(error) bool }); ok {
		for _, key := range slices.Sorted(maps.Keys(r.sentinels)) {
			if matcher.Is(r.sentinels[key]) {
				c.is = append(c.is, r.sentinels[key])
			}
		}
	}
	many, wrapsMany := err.(interface{ Unwrap() []error })
	if one, ok := err.(interface{ Unwrap() error }); ok {
		c.wrapped = []error{one.Unwrap()}
	} else if wrapsMany {
		c.wrapped = many.Unwrap()
	}
	c.is = append(c.is, &origin{typeName(reflect.TypeOf(err)), partsOf(err, c.wrapped)})
	return withAnswers(c, wrapsMany, err)
}

func isNilPointer(err error) bool {
	v := reflect.ValueOf(err)
	return v.Kind() == reflect.Pointer && v.IsNil()
}

func textOf(err error) string {
	if isNilPointer(err) {
		return fmt.Sprint(err) // survives an Error method that does not expect nil
	}
	return err.Error()
}

// partsOf takes no error but those that err wraps, which travel anyway: another might be refused.
func partsOf(err error, wrapped []error) map[string]any {
	v := reflect.Indirect(reflect.ValueOf(err))
	if pkg := v.Type().PkgPath(); pkg == "errors" || pkg == "fmt" { // nobody can name their types
		return nil
	}
	if !v.CanAddr() {
		addressable := reflect.New(v.Type()).Elem()
		addressable.Set(v)
		v = addressable
	}
	parts := map[string]any{}
	for name, field := range fieldsOf(v) {
		if basic := basicTypes[field.Kind()]; basic != nil {
			parts[name] = field.Convert(basic).Interface()
			continue
		}
		if field.Type() != errorType {
			return nil
		}
		inner, _ := field.Interface().(error)
		if inner != nil && (!canBeKey(inner) || !slices.Contains(wrapped, inner)) {
			return nil
		}
		parts[name] = inner
	}
	return parts
}

// fieldsOf returns the settable fields of an addressable struct, or any other value as its one field.
func fieldsOf(v reflect.Value) map[string]reflect.Value {
	if v.Kind() != reflect.Struct {
		return map[string]reflect.Value{"": v}
	}
	fields := map[string]reflect.Value{}
	for f, value := range v.Fields() {
		if f.Name != "_" && !skipped(f) {
			fields[f.Name] = reflect.NewAt(f.Type, value.Addr().UnsafePointer()).Elem()
		}
	}
	return fields
}
